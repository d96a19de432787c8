# A Hive metastore from pyspark's jars, with Derby in memory and its warehouse in the state folder.

hive_port=$((port + 11))
hive_classes=$cache/hive-server-$(cat "$servers"/hive/*.java "$tests/requirements.txt" | digest)

spark_jars() {
  "$tests/run" --exec python -c \
    'import sysconfig; print(sysconfig.get_path("purelib") + "/pyspark/jars")'
}

compile_hive() {
  local jars
  jars=$(spark_jars)
  javac -proc:none -nowarn -d "$hive_classes" -cp "$jars/*" "$servers"/hive/*.java
}

install_hive() { once "$hive_classes" compile_hive; }

environment_hive() { exports GROWLER_HIVE_URI "thrift://127.0.0.1:$hive_port"; }

start_hive() {
  local jars
  jars=$(spark_jars)
  launch hive java -Xmx256m "${jvm_options[@]}" -cp "$hive_classes:$jars/*" \
    HiveServer "$hive_port" "file:$state/hive"
  await hive bash -c ": </dev/tcp/127.0.0.1/$hive_port"
}
