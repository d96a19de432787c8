# moto, as Glue, and as an S3 that keeps keys with `//`.

moto_port=$((port + 10))
# The `server` extra would bring the packages of every other AWS service too.
moto_packages=('moto[glue,s3,sts]==5.2.5' flask flask-cors)
moto=$cache/moto-$(digest <<<"${moto_packages[*]}")

fetch_moto() {
  python3 -m venv "$moto"
  "$moto/bin/pip" install --quiet --no-compile --disable-pip-version-check "${moto_packages[@]}"
}

install_moto() { once "$moto" fetch_moto; }

environment_moto() { exports GROWLER_MOTO_URI "http://127.0.0.1:$moto_port"; }

start_moto() {
  # moto has no option that takes a folder, and Python ignores an `-X` that it does not know.
  launch moto "$moto/bin/python" -X "state=$state" -m moto.server -H 127.0.0.1 -p "$moto_port"
  await moto http --aws-sigv4 aws:amz:us-east-1:glue --user "$key:$secret" --data '{}' \
    --header 'Content-Type: application/x-amz-json-1.1' \
    --header 'X-Amz-Target: AWSGlue.GetDatabases' "$GROWLER_MOTO_URI/"
}
