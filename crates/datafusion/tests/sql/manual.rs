//! The SQL and the `growler sql` commands in the README and in docs/.

#[path = "../../../cli/tests/cli/manual/pages.rs"]
mod pages;

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use pages::{CONFIG, Runner, pages};

use crate::support::{Server, free_address, growler_sql, stdout_of};

const GROWLER_SQL: &str = env!("CARGO_BIN_EXE_growler-sql");
/// Writes and reads a table, so that on a cluster it needs an executor.
const NIGHTLY: &str = "INSERT INTO sales.orders VALUES (2, 5); SELECT sum(total) FROM sales.orders";

/// Makes the files and tables that the commands name.
fn prepare(folder: &Path) {
    fs::write(folder.join("config.toml"), CONFIG).unwrap();
    fs::write(folder.join("nightly.sql"), NIGHTLY).unwrap();
    fs::write(folder.join("cluster.secret"), "0123456789abcdef\n").unwrap();
    let orders = "CREATE TABLE sales.orders AS SELECT 1 AS id, 250 AS total";
    for arguments in [
        &["CREATE TABLE flights AS SELECT 'UA' AS carrier"][..],
        &["--catalog", "prod", &format!("CREATE SCHEMA sales; {orders}")],
    ] {
        let mut command = growler_sql();
        command.args(arguments).current_dir(folder).env("GROWLER_CONFIG", "config.toml");
        stdout_of(command.output().unwrap());
    }
}

/// Replaces each address of a cluster's machine with one on loopback, the same one each time.
fn on_loopback(command: &str, addresses: &mut HashMap<String, String>) -> String {
    let mut words: Vec<String> = command.split(' ').map(str::to_owned).collect();
    let mut is_address = false;
    for word in words.iter_mut().filter(|word| !word.is_empty()) {
        let flags = ["--listen", "--scheduler", "--cluster"];
        assert!(!flags.iter().any(|flag| word.starts_with(&format!("{flag}="))), "{command}");
        assert!(!word.starts_with("--host"), "a host's name has no place on loopback: {command}");
        if is_address {
            *word = addresses.entry(word.clone()).or_insert_with(free_address).clone();
        }
        is_address = flags.contains(&word.as_str());
    }
    words.join(" ")
}

fn wait_until_serving(log: &Path) {
    let deadline = Instant::now() + Duration::from_secs(120);
    let text = || fs::read_to_string(log).unwrap();
    while !["listening", "admitted to the cluster"].iter().any(|event| text().contains(event)) {
        assert!(Instant::now() < deadline && !text().contains("error:"), "{}", text());
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn every_sql_command_in_the_manual_succeeds() {
    let mut total = 0;
    for page in pages() {
        let mut commands = page.commands();
        commands.retain(|command| command.runner == Runner::GrowlerSql);
        if commands.is_empty() {
            continue;
        }
        let folder = tempfile::tempdir().unwrap();
        prepare(folder.path());
        let mut addresses = HashMap::new();
        let mut servers = Vec::new();
        for mut command in commands {
            command.text = on_loopback(&command.text, &mut addresses);
            println!("{}: {}", page.name, command.text);
            let mut shell = command.shell(folder.path(), GROWLER_SQL);
            let mut words = command.text.split_whitespace();
            if words.any(|word| ["scheduler", "executor"].contains(&word)) && !command.has_url() {
                let log = folder.path().join(format!("{total}.log"));
                servers.push(Server(shell.stderr(File::create(&log).unwrap()).spawn().unwrap()));
                wait_until_serving(&log);
            } else {
                stdout_of(shell.output().unwrap());
            }
            total += 1;
        }
    }
    assert!(total >= 6, "only {total} commands were found");
}

#[test]
fn every_statement_in_the_manual_succeeds() {
    let mut printed = String::new();
    for page in pages().iter().filter(|page| !page.code("sql").is_empty()) {
        let statements = page.code("sql");
        assert!(!statements.contains("://"), "{}: a statement would leave this machine", page.name);
        let folder = tempfile::tempdir().unwrap();
        let mut command = growler_sql();
        command.args(["--csv", "--", &statements]).current_dir(folder.path());
        printed += &stdout_of(command.output().unwrap());
    }
    assert!(printed.contains("IcebergScanExec"), "{printed}");
}
