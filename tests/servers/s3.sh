# SeaweedFS as S3, with the bucket `warehouse`.

s3_port=$port

# With these set, no AWS client looks for real credentials or a real endpoint.
environment_s3() {
  echo "unset AWS_SESSION_TOKEN AWS_PROFILE AWS_ENDPOINT_URL_S3"
  exports \
    AWS_ACCESS_KEY_ID "$key" \
    AWS_SECRET_ACCESS_KEY "$secret" \
    AWS_REGION us-east-1 \
    AWS_ENDPOINT_URL "http://127.0.0.1:$s3_port" \
    AWS_EC2_METADATA_DISABLED true
}

s3() {
  curl --silent --fail --max-time 20 --aws-sigv4 aws:amz:us-east-1:s3 --user "$key:$secret" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "${@:2}" "$AWS_ENDPOINT_URL/$1"
}

start_s3() {
  mkdir "$state/s3"
  cat >"$state/s3.json" <<JSON
{"identities": [{"name": "growler", "actions": ["Admin", "Read", "Write", "List", "Tagging"],
  "credentials": [{"accessKey": "$key", "secretKey": "$secret"}]}]}
JSON
  launch s3 "$programs/bin/weed" -logtostderr server -dir="$state/s3" \
    -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.volumeSizeLimitMB=1024 -volume.max=32 -volume.minFreeSpace=100MiB \
    -s3 -s3.ip.bind=127.0.0.1 -s3.config="$state/s3.json" -s3.port.iceberg=0 \
    -s3.localSocket="$state/s3.sock" -filer.localSocket="$state/filer.sock" \
    -s3.port="$s3_port" -s3.port.grpc=$((port + 3)) \
    -master.port=$((port + 4)) -master.port.grpc=$((port + 5)) \
    -volume.port=$((port + 6)) -volume.port.grpc=$((port + 7)) \
    -filer.port=$((port + 8)) -filer.port.grpc=$((port + 9))
  await s3 s3 warehouse --request PUT
  await s3 s3 warehouse/ready --upload-file "$state/s3.pid"
}
