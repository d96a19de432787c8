# Mocks of hosted catalogs, in front of moto and the REST server. They run in moto's Python.

hosted_port=$((port + 17))

environment_hosted() {
  exports GROWLER_GLUE_ENDPOINT "http://127.0.0.1:$hosted_port" \
    GROWLER_S3_TABLES_ENDPOINT "http://127.0.0.1:$((hosted_port + 1))" \
    GROWLER_GLUE_REST_URI "http://127.0.0.1:$((hosted_port + 2))/iceberg" \
    GROWLER_SIGNING_REST_URI "http://127.0.0.1:$((hosted_port + 2))"
}

start_hosted() {
  launch hosted env PYTHONPATH="$tests" "$moto/bin/python" -B "$servers/hosted.py" "$hosted_port" "$state"
  await hosted curl --silent "$GROWLER_GLUE_REST_URI/v1/config"
}
