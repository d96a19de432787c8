# Nessie's Iceberg REST endpoint, in memory, which signs requests for its warehouse in S3.

nessie_port=$((port + 12)) nessie_management_port=$((port + 13))
nessie_version=0.99.0
nessie=$cache/nessie-$nessie_version
nessie_jdk=$cache/openjdk-21

# Prints the path of a Java of version 21 or later, if there is one.
modern_java() {
  local home
  for home in "${JAVA_HOME:-}" /usr/lib/jvm/* "$nessie_jdk/lib/jvm"; do
    if grep -Eqs '^JAVA_VERSION="(2[1-9]|[3-9][0-9])' "$home/release"; then
      echo "$home/bin/java"
      return
    fi
  done
  return 1
}

install_nessie() {
  modern_java >/dev/null || once "$nessie_jdk" conda "$nessie_jdk" openjdk=21
  once "$nessie" maven copy -DoutputDirectory="$nessie" \
    -Dartifact="org.projectnessie.nessie:nessie-quarkus:$nessie_version:jar:runner"
}

environment_nessie() { exports GROWLER_NESSIE_URI "http://127.0.0.1:$nessie_port/iceberg"; }

start_nessie() {
  local s3=nessie.catalog.service.s3.default-options
  cat >"$state/nessie.properties" <<PROPERTIES
quarkus.http.host=127.0.0.1
quarkus.http.port=$nessie_port
quarkus.management.host=127.0.0.1
quarkus.management.port=$nessie_management_port
quarkus.otel.sdk.disabled=true
nessie.version.store.type=IN_MEMORY
nessie.version.store.persist.cache-capacity-mb=0
nessie.catalog.default-warehouse=warehouse
nessie.catalog.warehouses.warehouse.location=s3://warehouse/nessie
$s3.endpoint=$AWS_ENDPOINT_URL
$s3.region=$AWS_REGION
$s3.path-style-access=true
$s3.request-signing-enabled=true
$s3.auth-type=STATIC
$s3.access-key=urn:nessie-secret:quarkus:growler.s3
growler.s3.name=$key
growler.s3.secret=$secret
PROPERTIES
  # Nessie holds Google's client too, which must not look for a metadata server.
  launch nessie env NO_GCE_CHECK=true "$(modern_java)" -Xmx384m "${jvm_options[@]}" \
    -Dquarkus.config.locations="$state/nessie.properties" -jar "$nessie"/nessie-quarkus-*.jar
  await nessie http "$GROWLER_NESSIE_URI/v1/config"
}
