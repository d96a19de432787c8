//! A scheduler and two executors, each a process on loopback.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use arrow_flight::Empty;
use arrow_flight::flight_service_client::FlightServiceClient;
use tempfile::TempDir;
use tonic::Code;
use tonic::transport::Endpoint;

use crate::support::{Server, events, free_address, growler_sql, stdout_of};

const SECRET_VARIABLE: &str = "GROWLER_CLUSTER_SECRET";
const SECRET: &str = "hunter2-hunter2-hunter2";

struct Cluster {
    folder: TempDir,
    warehouse: String,
    scheduler: String,
    executors: Vec<String>,
    secret: Option<&'static str>,
    /// For the client and the executors. The scheduler gets none.
    store: Vec<(String, String)>,
    servers: Vec<(&'static str, Server)>,
}

impl Cluster {
    fn in_a_folder() -> Self {
        Self::start(None, Vec::new(), None)
    }

    fn with_a_secret() -> Self {
        Self::start(None, Vec::new(), Some(SECRET))
    }

    fn on_s3() -> Self {
        let variable = |name: &str| {
            (name.to_owned(), std::env::var(name).expect("run this under `tests/services run`"))
        };
        let names =
            ["AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
        let store = names.map(variable).to_vec();
        assert!(store[0].1.starts_with("http://127.0.0.1:"));
        Self::start(Some(format!("s3://warehouse/sql-{}", fastrand::u64(..))), store, Some(SECRET))
    }

    fn start(
        warehouse: Option<String>,
        store: Vec<(String, String)>,
        secret: Option<&'static str>,
    ) -> Self {
        let (folder, scheduler) = (tempfile::tempdir().unwrap(), free_address());
        let warehouse = warehouse.unwrap_or_else(|| folder.path().display().to_string());
        let executors = vec![free_address(), free_address()];
        let mut cluster =
            Self { folder, warehouse, scheduler, executors, secret, store, servers: Vec::new() };

        let mut command = growler_sql();
        command.envs(secret.map(|secret| (SECRET_VARIABLE, secret)));
        command.args(["scheduler", "--executor-timeout", "10", "--listen", &cluster.scheduler]);
        cluster.serve("scheduler", command);
        for (name, address) in ["first", "second"].into_iter().zip(cluster.executors.clone()) {
            let mut command = cluster.command();
            command.args(["executor", "--cores", "2", "--listen", &address]);
            command.args(["--scheduler", &cluster.scheduler, "--work-folder"]);
            command.arg(cluster.folder.path().join(name));
            cluster.serve(name, command);
        }
        for name in ["first", "second"] {
            cluster.wait_for(name, "admitted to the cluster");
        }
        cluster
    }

    fn command(&self) -> Command {
        let mut command = growler_sql();
        command.envs(self.store.clone()).envs(self.secret.map(|secret| (SECRET_VARIABLE, secret)));
        command
    }

    fn serve(&mut self, name: &'static str, mut command: Command) {
        let log = File::create(self.folder.path().join(format!("{name}.log"))).unwrap();
        self.servers.push((name, Server(command.arg("-v").stderr(log).spawn().unwrap())));
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(format!("{name}.log"))).unwrap()
    }

    fn wait_for(&self, name: &str, text: &str) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self.log(name).contains(text) {
            assert!(Instant::now() < deadline, "no `{text}` from {name}:\n{}", self.log(name));
            thread::sleep(Duration::from_millis(2));
        }
    }

    fn client(&self, scheduler: Option<&str>, sql: &str) -> Command {
        let mut command = self.command();
        command.args(["--csv", "--warehouse", &self.warehouse]);
        command.args(scheduler.map(|it| format!("--cluster={it}")));
        command.arg(format!("SET datafusion.execution.target_partitions = 4; {sql}"));
        command
    }

    fn alone(&self, sql: &str) -> String {
        stdout_of(self.client(None, sql).output().unwrap())
    }

    fn try_together(&self, sql: &str) -> Output {
        self.client(Some(&self.scheduler), sql).output().unwrap()
    }

    fn together(&self, sql: &str) -> String {
        stdout_of(self.try_together(sql))
    }

    /// `source` holds 20 days of events, and `target` is empty.
    fn with_tables(self, rows: u64) -> Self {
        self.alone(&format!(
            "CREATE TABLE source PARTITIONED BY (day(ts)) AS {}; \
             CREATE TABLE target (id long, ts timestamptz, kind string) \
                PARTITIONED BY (bucket(8, id), kind)",
            events(rows, rows / 20)
        ));
        self
    }
}

const INSERT: &str = "INSERT INTO target SELECT * FROM source";

fn queries_and_inserts_agree_with_one_machine(cluster: Cluster) {
    let cluster = cluster.with_tables(2000);
    let pruned = "SELECT kind, count(*), sum(id) FROM source WHERE ts >= '2026-03-13' AND id % 2 = 0 \
        GROUP BY kind ORDER BY kind";
    assert_eq!(cluster.together(pruned), cluster.alone(pruned));
    // Eight of the twenty days, in four shares.
    let logs = cluster.log("first") + &cluster.log("second");
    assert_eq!(logs.matches("reading files tasks=2\n").count(), 4, "{logs}");

    assert_eq!(cluster.together(INSERT), "count\n2000\n");
    let all = |table| cluster.alone(&format!("SELECT * FROM {table} ORDER BY id"));
    assert_eq!(all("target"), all("source"));
    let shape =
        "SELECT count(*) AS n FROM target$snapshots; SELECT count(*) AS n FROM target$files";
    assert_eq!(cluster.alone(shape), "n\n1\nn\n24\n");
    assert!((cluster.log("first") + &cluster.log("second")).contains("wrote files"));

    assert_eq!(cluster.together("DELETE FROM target WHERE id % 7 = 0"), "count\n286\n");
    for query in [
        "SELECT count(*) FROM target",
        "SELECT date_part('hour', ts AT TIME ZONE 'Europe/Oslo'), count(*) FROM target GROUP BY 1 ORDER BY 1",
        "SELECT count(*) FROM (SELECT id FROM target LIMIT 1500)",
        "SELECT id FROM target ORDER BY id DESC LIMIT 3",
        "SELECT count(*), sum(id) FROM source LEFT JOIN target t USING (id) WHERE t.ts IS NULL",
        "SELECT count(*) FROM source WHERE id > (SELECT avg(id) FROM target)",
        "SELECT sum(id) FROM (SELECT id FROM source UNION ALL SELECT id FROM target)",
        "SELECT sum(id) FROM (SELECT id FROM source UNION SELECT count(*) FROM source UNION ALL SELECT 1)",
    ] {
        assert_eq!(cluster.together(query), cluster.alone(query), "{query}");
    }

    // One executor may take all the tasks of a short query, but not of them all.
    for executor in ["first", "second"] {
        assert!(cluster.log(executor).contains("reading files"), "{executor}");
    }

    let broken = "INSERT OVERWRITE target SELECT id / (id - 1999), ts, kind FROM source";
    assert!(!cluster.try_together(broken).status.success());
    assert_eq!(cluster.alone("SELECT count(*) AS n FROM target"), "n\n1714\n");
}

/// `moment` is what the executor has just logged when it is killed.
fn an_executor_dies(cluster: Cluster, moment: &str) {
    let mut cluster = cluster.with_tables(200_000);
    let mut client = cluster.client(Some(&cluster.scheduler), INSERT);
    let insert = client.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    cluster.wait_for("first", moment);
    cluster.servers.retain(|(name, _)| *name != "first");

    let has_succeeded = insert.wait_with_output().unwrap().status.success();
    let rows = cluster.alone("SELECT count(*) AS n, count(DISTINCT id) AS ids FROM target");
    assert_eq!(rows, if has_succeeded { "n,ids\n200000,200000\n" } else { "n,ids\n0,0\n" });
}

#[test]
fn a_cluster_agrees_with_one_machine() {
    queries_and_inserts_agree_with_one_machine(Cluster::with_a_secret());
}

#[test]
fn growlers_own_functions_run_on_a_cluster_and_in_its_shuffles() {
    let cluster = Cluster::in_a_folder().with_tables(20);
    let json = r#"parse_json('{"n":' || id || '}')"#;
    let total = format!("SELECT sum(CAST(variant_text({json}, 'n') AS BIGINT)) AS n FROM source");
    assert_eq!(cluster.together(&total), "n\n190\n");
    let shifted = "SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0; \
        SET datafusion.optimizer.hash_join_single_partition_threshold = 0; \
        INSERT INTO target SELECT a.* FROM source a JOIN source b ON a.id = b.id + 1";
    assert_eq!(cluster.together(shifted), "count\n19\n");
}

#[test]
fn updates_merges_and_changes_agree_with_one_machine() {
    let cluster = Cluster::in_a_folder().with_tables(2000);
    let key = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    let outcomes = [("one", None), ("many", Some(&*cluster.scheduler))].map(|(name, scheduler)| {
        let run = |sql: &str| stdout_of(cluster.client(scheduler, &sql.replace("$t", name)).output().unwrap());
        run("CREATE TABLE $t PARTITIONED BY (bucket(4, id)) TBLPROPERTIES ('format-version' = '3')
             AS SELECT * FROM source WHERE id < 1000; ALTER TABLE $t ADD COLUMN key uuid");
        let since = run("SELECT snapshot_id FROM $t$snapshots");
        let since = since.lines().last().unwrap();
        let twice = format!("MERGE INTO {name} t USING source s ON t.id = s.id % 500 WHEN MATCHED THEN UPDATE SET id = s.id");
        let refusal = cluster.client(scheduler, &twice).output().unwrap().stderr;
        assert!(String::from_utf8_lossy(&refusal).contains("two source rows"));
        run(&format!(
            "UPDATE $t SET kind = upper(kind), key = CASE WHEN id > 0 THEN '{key}' END WHERE id % 10 = 0;
             MERGE INTO $t t USING (SELECT * FROM source WHERE id % 3 = 0) s ON t.id = s.id
               WHEN MATCHED AND s.id % 2 = 0 THEN DELETE
               WHEN MATCHED THEN UPDATE SET id = -t.id
               WHEN NOT MATCHED THEN INSERT (id, kind) VALUES (s.id, 'new')
               WHEN NOT MATCHED BY SOURCE AND t.id < 9 THEN UPDATE SET kind = NULL;
             SELECT _change_type, count(*) FROM changes($t, {since}) c
               LEFT JOIN source USING (id) GROUP BY 1 ORDER BY 1;
             SELECT * FROM $t ORDER BY id"
        ))
    });
    assert_eq!(outcomes[0], outcomes[1]);
    assert!(
        outcomes[0].contains("UPDATE_AFTER,273\n") && outcomes[0].contains(key),
        "{}",
        outcomes[0]
    );
}

#[test]
fn every_kind_of_join_agrees_with_one_machine() {
    let cluster = Cluster::in_a_folder();
    cluster.alone(
        "CREATE TABLE few AS SELECT value * 30 AS id FROM range(4); \
         CREATE TABLE many PARTITIONED BY (truncate(10, id)) AS SELECT value AS id FROM range(1, 81)",
    );
    let mut queries = "SELECT id, count(*) FROM few JOIN few b USING (id) GROUP BY 1 ORDER BY 1; \
        SELECT count(*) FROM few JOIN few b USING (id) JOIN many ON few.id = many.id + 1;"
        .to_owned();
    for (left, right) in [("few", "many"), ("many", "few")] {
        for on in ["a.id = b.id", "a.id > b.id + 20"] {
            let exists = format!("EXISTS (SELECT 1 FROM {right} b WHERE {on})");
            let joins = ["LEFT", "RIGHT", "FULL"].map(|it| format!("{it} JOIN {right} b ON {on}"));
            let tests = ["", "NOT", "a.id = 0 OR"].map(|it| format!("WHERE {it} {exists}"));
            for rest in joins.iter().chain(&tests) {
                queries += &format!("SELECT count(*), sum(a.id) FROM {left} a {rest};");
            }
        }
        for listed in ["id", "nullif(id, 30)"] {
            let others = format!("nullif(id, 0) NOT IN (SELECT {listed} FROM {right})");
            queries += &format!("SELECT count(*), sum(id) FROM {left} WHERE {others};");
        }
    }
    assert_eq!(cluster.together(&queries), cluster.alone(&queries));
}

#[test]
#[ignore = "needs tests/services"]
fn a_cluster_agrees_with_one_machine_on_s3() {
    queries_and_inserts_agree_with_one_machine(Cluster::on_s3());
}

#[test]
#[ignore = "needs tests/services"]
fn an_executor_killed_while_it_reads_leaves_all_rows_once_or_none() {
    an_executor_dies(Cluster::on_s3(), "reading files");
}

#[test]
#[ignore = "needs tests/services"]
fn an_executor_killed_once_it_has_written_files_leaves_all_rows_once_or_none() {
    an_executor_dies(Cluster::on_s3(), "wrote files");
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains(words), "{stderr}");
    assert!(!stderr.contains("hunter2"), "{stderr}");
}

#[tokio::test]
async fn every_port_refuses_a_request_without_the_secret() {
    let cluster = Cluster::with_a_secret().with_tables(20);
    for wrong in ["", "hunter2-hunter2-hunter3", "hunter2-hunter2-hunter22"] {
        let mut client = cluster.client(Some(&cluster.scheduler), INSERT);
        assert_refused(client.env(SECRET_VARIABLE, wrong).output().unwrap(), SECRET_VARIABLE);

        let mut executor = growler_sql();
        executor.args(["executor", "--listen", &free_address(), "--scheduler", &cluster.scheduler]);
        assert_refused(executor.env(SECRET_VARIABLE, wrong).output().unwrap(), SECRET_VARIABLE);
    }
    assert_eq!(cluster.together("SELECT count(id) AS n FROM target"), "n\n0\n");

    for address in cluster.executors.iter().chain([&cluster.scheduler]) {
        let endpoint = Endpoint::from_shared(format!("http://{address}")).unwrap();
        let mut flight = FlightServiceClient::new(endpoint.connect().await.unwrap());
        assert_eq!(flight.list_actions(Empty {}).await.unwrap_err().code(), Code::Unauthenticated);
    }
    for (name, server) in &cluster.servers {
        assert!(!cluster.log(name).contains(SECRET), "{name}");
        assert!(!cfg!(target_os = "linux") || listening_sockets(server) == 1, "{name}");
    }
}

/// Works only on Linux.
fn listening_sockets(server: &Server) -> usize {
    const LISTEN: &str = "0A";
    let files = fs::read_dir(format!("/proc/{}/fd", server.0.id())).unwrap();
    let open = Vec::from_iter(files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()));
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = sockets.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    rows.filter(|row| row[3] == LISTEN && open.contains(&format!("socket:[{}]", row[9]).into()))
        .count()
}

/// With no `--host` these addresses are refused in any case, so none of them is ever bound.
#[test]
fn listening_off_loopback_needs_a_secret() {
    for server in ["scheduler", "executor"] {
        for address in ["0.0.0.0:50050", "[::]:50050"] {
            let run = |secret| {
                let mut command = growler_sql();
                command.args([server, "--listen", address]).env(SECRET_VARIABLE, secret);
                command.output().unwrap()
            };
            assert_refused(run(""), SECRET_VARIABLE);
            assert_refused(run("hunter2"), "16 or more");
            assert_refused(run(SECRET), "needs a host");
        }
    }
}

/// Passes connections on to `server`, and keeps all that their clients send.
fn recorder(server: String) -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, sent) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let found = (listener.local_addr().unwrap().to_string(), sent.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, sent) = (TcpStream::connect(&server).unwrap(), sent.clone());
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    sent.lock().unwrap().extend(&buffer[..length]);
                    server.write_all(&buffer[..length]).unwrap();
                }
            });
        }
    });
    found
}

#[test]
fn no_credential_travels_in_a_plan() {
    let cluster = Cluster::in_a_folder();
    let (address, sent) = recorder(cluster.scheduler.clone());
    let sql = "CREATE TABLE t (marker int) TBLPROPERTIES ('s3.secret-access-key' = 'hush-1'); \
        INSERT INTO t VALUES (1); SELECT marker FROM t";
    let mut client = cluster.client(Some(&address), sql);
    client.args(["--option", "s3.secret-access-key=hush-2", "--option", "s3.access-key-id=hush-3"]);
    client.env("AWS_SESSION_TOKEN", "hush-4");
    assert_eq!(stdout_of(client.output().unwrap()), "count\n1\nmarker\n1\n");

    let sent = String::from_utf8_lossy(&sent.lock().unwrap()).into_owned();
    assert!(sent.contains("\"name\":\"marker\""), "the plans were not recorded");
    assert!(!sent.contains("hush"));
}
