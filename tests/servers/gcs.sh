# fake-gcs-server, in memory, with the bucket `warehouse`, behind a shim for the XML API.

gcs_port=$((port + 14)) gcs_emulator_port=$((port + 15))
gcs_version=v1.56.1
gcs=$cache/fake-gcs-server-$gcs_version

install_gcs() {
  # Most of the build goes on Google's client libraries, so it leaves out optimisation.
  once "$gcs" env GOBIN="$gcs" CGO_ENABLED=0 go install -gcflags='all=-N -l -dwarf=false' \
    -ldflags='-s -w' "github.com/fsouza/fake-gcs-server@$gcs_version"
}

environment_gcs() { exports GROWLER_GCS_ENDPOINT "http://127.0.0.1:$gcs_port"; }

start_gcs() {
  # The emulator makes a bucket of each folder that it finds.
  mkdir -p "$state/gcs/warehouse"
  launch gcs-emulator "$gcs/fake-gcs-server" -scheme http -host 127.0.0.1 \
    -port "$gcs_emulator_port" -public-host "127.0.0.1:$gcs_emulator_port" \
    -backend memory -data "$state/gcs" -log-level error
  launch gcs python3 -X "state=$state" "$servers/gcs_xml.py" "$gcs_port" "$gcs_emulator_port"
  await gcs-emulator http "http://127.0.0.1:$gcs_emulator_port/storage/v1/b/warehouse"
  await gcs http "$GROWLER_GCS_ENDPOINT/warehouse?list-type=2"
}
