# Iceberg Java's REST adapter, with its pointers in PostgreSQL and its warehouse in S3.

rest_port=$((port + 2))
rest_jars=$cache/rest-server-$(digest <"$servers/rest/pom.xml")

install_rest() {
  once "$rest_jars" maven copy-dependencies --file "$servers/rest/pom.xml" \
    -DoutputDirectory="$rest_jars"
}

environment_rest() {
  local jars=("$rest_jars"/iceberg-aws-bundle-*.jar "$rest_jars"/postgresql-*.jar)
  exports \
    GROWLER_REST_URI "http://127.0.0.1:$rest_port" \
    GROWLER_SERVICE_JARS "${jars[0]}:${jars[1]}"
}

start_rest() {
  local database="jdbc:postgresql://127.0.0.1:$postgres_port/rest?user=growler&password=$password"
  "$programs/bin/psql" --quiet --dbname="$GROWLER_POSTGRES_URI" --command='CREATE DATABASE rest'
  launch rest java -Xmx512m "${jvm_options[@]}" -cp "$rest_jars/*" \
    "$servers/rest/RestServer.java" "$rest_port" "$database" "$AWS_ENDPOINT_URL"
  await rest http "$GROWLER_REST_URI/v1/config"
}
