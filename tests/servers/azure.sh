# Azurite's blob service, in memory, with the container `warehouse`.

azure_port=$((port + 16))
azurite_version=3.37.0
azurite=$cache/azurite-$azurite_version
azure_account=growler
azure_key=$(printf %s "$secret" | base64)
azure_endpoint=http://127.0.0.1:$azure_port/$azure_account

install_azure() {
  once "$azurite" npm install --prefix "$azurite" --loglevel=error --no-audit --no-fund \
    --no-update-notifier --ignore-scripts "azurite@$azurite_version"
}

environment_azure() {
  local account="AccountName=$azure_account;AccountKey=$azure_key"
  exports GROWLER_AZURE_CONNECTION_STRING \
    "DefaultEndpointsProtocol=http;$account;BlobEndpoint=$azure_endpoint"
}

# curl cannot sign with a shared key, so this signs the one request that is needed.
create_container() {
  local date version=x-ms-version:2023-11-03 signature
  date=x-ms-date:$(LC_ALL=C date -u '+%a, %d %b %Y %T GMT')
  signature=$(
    printf 'PUT\n\n\n\n\n\n\n\n\n\n\n\n%s\n%s\n%s\nrestype:container' \
      "$date" "$version" "/$azure_account/$azure_account/warehouse" |
      openssl dgst -sha256 -hmac "$secret" -binary | base64
  )
  http --request PUT --header "$date" --header "$version" \
    --header "Authorization: SharedKey $azure_account:$signature" \
    "$azure_endpoint/warehouse?restype=container"
}

start_azure() {
  # In memory it refuses `--location`, so its title is what names the state folder.
  launch azure env AZURITE_ACCOUNTS="$azure_account:$azure_key" \
    node --title="azurite $state" --max-old-space-size=256 \
    "$azurite/node_modules/.bin/azurite-blob" --blobHost 127.0.0.1 --blobPort "$azure_port" \
    --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent
  await azure create_container
}
