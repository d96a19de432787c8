//! The commands in the README and in docs/. The SQL crate's tests run those of `growler sql`.

mod pages;

use std::fs;

use pages::{CONFIG, Page, Runner, ShellCommand, pages, shell};

use crate::support::{GROWLER, Outcome, Sandbox, gzip, in_repository};

/// The starts of the commands that no test of the manual runs, each with what does check it.
const NOT_RUN: [(&str, &str); 6] = [
    ("pip install .", "tests/wheel builds and installs the package"),
    ("cargo install --locked --path crates/cli", "tests/release installs the command"),
    ("cargo install --locked --path crates/datafusion", "the SQL tests build the command"),
    ("cargo run ", ".ci/run runs the example"),
    ("cargo test ", "it is these tests"),
    ("benches/run", "the benchmarks take hours"),
];

/// The languages of the blocks that hold output or settings, and so nothing to run.
const NOT_CODE: [&str; 4] = ["", "text", "toml", "json"];

/// Makes the files that `commands` name, and the tables that they do not make themselves.
fn prepare(commands: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let trips = (0..60).map(|n| {
        let time = format!("2024-01-{:02}T{:02}:30:00", 14 + n % 3, n % 24);
        format!(r#"{{"pickup_ts": "{time}", "pickup_zone": {n}, "fare_amount": {n}.5, "payment": {{"kind": "card"}}}}{}"#, '\n')
    });
    let orders = "id,order_ts,total,status\n1,2026-03-14T09:30Z,250.5,paid\n";
    let sources = [
        ("flights", "time_hour,tailnum\n2013-07-04T10:00Z,N14228\n".to_owned()),
        ("trips", trips.collect()),
        ("orders", orders.to_owned()),
        ("events", "id\n1\n".to_owned()),
    ];
    for (name, rows) in sources.iter().filter(|(name, _)| commands.contains(name)) {
        let is_made_there = commands.lines().any(|line| {
            line.contains(&format!("create {name} "))
                || line.contains(&format!("/{name} {name}"))
                || (line.contains(&format!("append {name} ")) && line.contains("--create"))
        });
        let table = if is_made_there { format!("source-{name}") } else { name.to_string() };
        sandbox.run_with_stdin(&format!("append {table} - --create"), rows.as_bytes()).succeeds();
        sandbox.write(&format!("lake/{name}/_SUCCESS"), "");
        for file in [format!("{name}.parquet"), format!("lake/{name}/0.parquet")] {
            sandbox.run(&format!("scan {table} -o {file}")).succeeds();
        }
    }
    sandbox.write("march.csv", orders);
    sandbox.write("exports/may.csv", orders);
    sandbox.write("april.jsonl.gz", gzip(r#"{"id": 2, "total": 5}"#));
    sandbox.write("days.sql", "date(pickup_ts) = '2024-01-15'\n");
    sandbox.write("config.toml", CONFIG);
    sandbox
}

fn growler_commands(page: &Page) -> Vec<ShellCommand> {
    page.commands().into_iter().filter(|command| command.runner == Runner::Growler).collect()
}

/// The blocks and commands of a page that no test runs, and that are not listed above.
fn unchecked(page: &Page) -> Vec<String> {
    let doc_tests = ["growler", "files", "datafusion"]
        .map(|name| fs::read_to_string(in_repository(&format!("crates/{name}/src/lib.rs"))));
    let included = if page.name == "README.md" { "CARGO_PKG_README" } else { &page.name };
    let is_doc_test = doc_tests.into_iter().any(|lib| lib.unwrap().contains(included));
    let blocks = page.blocks.iter().filter(|block| match block.language.as_str() {
        // tests/python runs every page's Python.
        "python" | "sh" | "sql" => false,
        "rust" | "rust,no_run" => !is_doc_test,
        other => {
            let is_command = ["growler ", "$ "].iter().any(|it| block.text.starts_with(it));
            is_command || !NOT_CODE.contains(&other)
        }
    });
    let commands = page.commands().into_iter().filter(|command| {
        command.runner == Runner::Nobody
            && !NOT_RUN.iter().any(|(start, _)| command.text.starts_with(start))
    });
    blocks.map(|block| block.text.clone()).chain(commands.map(|command| command.text)).collect()
}

#[test]
fn every_block_in_the_manual_is_run_or_listed() {
    for page in pages() {
        assert_eq!(unchecked(&page), [""; 0], "{}", page.name);
    }
}

#[test]
fn a_block_that_nothing_runs_is_noticed() {
    let text = "```bash\ngrowler list\n```\n```\ngrowler drop\n```\n```rust\nlet a = 1;\n```\n\
        ```sh\ngrowler scan t \\\n  --where 'a || b # c' # | sort\ngrowler scan t | sort\n```\n";
    let expected = ["growler list\n", "growler drop\n", "let a = 1;\n", "growler scan t | sort"];
    assert_eq!(unchecked(&Page::parse("docs/new.md", text)), expected);
}

#[test]
fn every_command_in_the_manual_succeeds() {
    let mut total = 0;
    for page in pages() {
        let sandbox = prepare(&page.code("sh").replace("\\\n", " "));
        for command in growler_commands(&page) {
            let output = command.shell(&sandbox.path(""), GROWLER).output().unwrap();
            Outcome::of(&format!("{}: {}", page.name, command.text), output).succeeds();
            total += 1;
        }
    }
    assert!(total >= 25, "only {total} commands were found");
}

#[test]
fn the_page_on_mirroring_leaves_the_rows_that_it_says() {
    let page = pages().into_iter().find(|page| page.name == "docs/mirroring.md").unwrap();
    let sandbox = Sandbox::new();
    let run = |script: &str| {
        let output = shell(script, r#""$PROGRAM" "$@""#, &sandbox.path(""), GROWLER).output();
        Outcome::of(script, output.unwrap()).succeeds();
        let saved = fs::read_to_string(sandbox.path("cities.csv")).unwrap();
        let mut rows: Vec<&str> = saved.lines().collect();
        rows.sort_unstable();
        assert_eq!(rows, ["1,York", "3,Lima", "id,city"]);
    };
    run(&page.code("sh"));
    // The follower's last block runs again, with nothing new to apply.
    run(&page.blocks.last().unwrap().text);
}

/// Other tests only parse these commands. Here each runs alone, on tables made for it.
#[test]
#[ignore = "needs `tests/services run`"]
fn the_commands_with_s3_or_a_rest_catalog_succeed_on_loopback() {
    let variable = |name: &str| std::env::var(name).expect("run this under `tests/services run`");
    let rest = variable("GROWLER_REST_URI");
    let store = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
        .map(|name| (name, variable(name)));
    assert!([&rest, &store[0].1].iter().all(|url| url.starts_with("http://127.0.0.1:")));

    let mut total = 0;
    for command in pages().iter().flat_map(growler_commands).filter(ShellCommand::has_url) {
        let root = format!("s3://warehouse/manual-{}-{total}/", std::process::id());
        let text = command.text.replace("s3://", &root).replace("http://localhost:8181", &rest);
        if text.replace(&root, "").replace(&rest, "").contains("://") {
            continue;
        }
        let sandbox = prepare(&format!("{text} orders").replace("--create", ""));
        let run = |text: &str| {
            let mut shell = shell(text, r#""$PROGRAM" "$@""#, &sandbox.path(""), GROWLER);
            Outcome::of(text, shell.envs(store.clone()).output().unwrap()).succeeds();
        };
        let words: Vec<&str> = text.split_whitespace().collect();
        let url = words.iter().find(|word| word.contains(&root));
        let mut text = text.clone();
        match url {
            Some(folder) if words.contains(&"adopt") => {
                run(&format!("growler scan orders --output {folder}/0.parquet"));
            }
            Some(source) if source.contains("/landing/") => {
                let folder = source.trim_matches('\'').split('*').next().unwrap();
                run(&format!("growler scan orders --output {folder}0.csv"));
            }
            Some(url) if words.windows(2).any(|pair| pair == ["--output", url]) => {}
            _ if words.iter().any(|word| ["create", "--create", "list"].contains(word)) => {}
            Some(url) => {
                let (table, file) =
                    url.split_once("/metadata/").unwrap_or((url, "v1.metadata.json"));
                run(&format!("growler append {table} orders.parquet --create"));
                text = text.replace(file, "v1.metadata.json");
            }
            None => {
                let table = words[2];
                run(&format!("growler append {table} orders.parquet --create --catalog {rest}"));
            }
        }
        run(&text);
        total += 1;
    }
    assert!(total >= 4, "only {total} commands were found");
}
