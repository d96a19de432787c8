# PostgreSQL, for SQL catalogs and for the REST adapter.

postgres_port=$((port + 1))

environment_postgres() {
  echo "unset PGSSLMODE PGSSLROOTCERT"
  exports GROWLER_POSTGRES_URI "postgresql://growler:$password@127.0.0.1:$postgres_port/postgres"
}

start_postgres() {
  local data=$state/postgres/data as=(env)
  mkdir "$state/postgres"
  echo "$password" >"$state/postgres/password"
  if [ "$(id -u)" = 0 ]; then
    as=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
    chown -R nobody "$state/postgres"
  fi
  "${as[@]}" "$programs/bin/initdb" --pgdata="$data" --username=growler --auth=scram-sha-256 \
    --pwfile="$state/postgres/password" --encoding=UTF8 --no-locale --no-sync >/dev/null
  launch postgres "${as[@]}" "$programs/bin/postgres" -D "$data" -p "$postgres_port" \
    -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off
  await postgres "$programs/bin/pg_isready" --dbname="$GROWLER_POSTGRES_URI"
}
