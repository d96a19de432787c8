//! The commands in the README and in docs/.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{GROWLER, Outcome, Sandbox, files_below, gzip, in_repository};

/// Stands for `growler` in the shell. A command with a URL is stopped once its arguments are
/// parsed, by an option that is refused before anything is reached. SQL is another program's.
const WRAPPER: &str = r#"case " $* " in
  *" sql "*) ;;
  *://*) "$GROWLER" --option parse-only "$@" 2>&1 | tee /dev/stderr | grep -q 'takes KEY=VALUE' ;;
  *) exec "$GROWLER" "$@" ;;
esac"#;

/// The lines of a page's `sh` blocks that run `growler`, each with those that continue it.
fn commands(page: &str) -> Vec<String> {
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let joined = blocks.collect::<String>().replace("\\\n", " ");
    let runs_growler = |line: &&str| {
        line.split(['|', '&', '(']).any(|part| part.trim_start().starts_with("growler "))
    };
    joined.lines().filter(runs_growler).map(str::to_owned).collect()
}

/// Makes the files that `commands` name, and the tables that they do not make themselves.
fn prepare(sandbox: &Sandbox, commands: &str) {
    let trips = (0..60).map(|n| {
        let time = format!("2024-01-{:02}T{:02}:30:00", 14 + n % 3, n % 24);
        format!(r#"{{"pickup_ts": "{time}", "pickup_zone": {n}, "fare_amount": {n}.5, "payment": {{"kind": "card"}}}}{}"#, '\n')
    });
    let orders = "id,order_ts,total\n1,2026-03-14T09:30Z,250.5\n";
    let sources = [
        ("flights", "time_hour,tailnum\n2013-07-04T10:00Z,N14228\n".to_owned()),
        ("trips", trips.collect()),
        ("orders", orders.to_owned()),
        ("events", "id\n1\n".to_owned()),
    ];
    for (name, rows) in sources.iter().filter(|(name, _)| commands.contains(name)) {
        let is_made_there = [format!("append {name} "), format!("/{name} {name}")]
            .iter()
            .any(|it| commands.contains(it));
        let table = if is_made_there { format!("source-{name}") } else { name.to_string() };
        sandbox.run_with_stdin(&format!("append {table} - --create"), rows.as_bytes()).succeeds();
        sandbox.write(&format!("lake/{name}/_SUCCESS"), "");
        sandbox.run(&format!("scan {table} -o {name}.parquet")).succeeds();
        fs::copy(
            sandbox.path(&format!("{name}.parquet")),
            sandbox.path(&format!("lake/{name}/0.parquet")),
        )
        .unwrap();
    }
    sandbox.write("march.csv", orders);
    sandbox.write("exports/may.csv", orders);
    sandbox.write("april.jsonl.gz", gzip(r#"{"id": 2, "total": 5}"#));
    sandbox.write("days.sql", "date(pickup_ts) = '2024-01-15'\n");
    let prod = "uri = 'sqlite:catalog.db'\nwarehouse = 'lake'\ncatalog-name = 'default'";
    sandbox.write("config.toml", format!("[catalog.prod]\n{prod}"));
    sandbox.write_script("bin/growler", WRAPPER);
}

fn run_page(page: &Path) -> usize {
    let (sandbox, commands) = (Sandbox::new(), commands(&fs::read_to_string(page).unwrap()));
    prepare(&sandbox, &commands.join("\n"));
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    for command in &commands {
        let mut shell = Command::new("sh");
        shell.args(["-ec", command]).current_dir(sandbox.path("")).stdin(Stdio::null()).env_clear();
        shell.env("HOME", sandbox.path("")).env("PATH", &path).envs([
            ("GROWLER", GROWLER),
            ("GROWLER_CONFIG", "config.toml"),
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ]);
        Outcome::of(&format!("{}: {command}", page.display()), shell.output().unwrap()).succeeds();
    }
    commands.len()
}

#[test]
fn every_command_in_the_manual_succeeds() {
    let mut pages = files_below(&in_repository("docs"));
    pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
    pages.push(in_repository("README.md"));
    let commands: usize = pages.iter().map(|page| run_page(page)).sum();
    assert!(commands >= 25, "only {commands} commands were found");
}
