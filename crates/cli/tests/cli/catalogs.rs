//! Commands on tables in a catalog, and where a catalog's settings come from.

mod connections;

use serde_json::json;

use crate::support::Sandbox;

const CATALOG: &str = "--catalog sqlite:catalog.db --warehouse lake";

#[test]
fn commands_take_a_name_in_place_of_a_folder() {
    let sandbox = Sandbox::with_table("id\n1\n2\n", "");
    let run = |line: &str| sandbox.run(&format!("{line} {CATALOG}"));
    run("list").succeeds().says(&["empty"]);
    run("append a.t first.csv").fails(&["no table a.t", "--create"]);
    run("append a.t first.csv --create --dry-run").succeeds();
    assert_eq!(
        run("list --json").json(),
        json!({"namespaces": [], "tables": [], "views": [], "denied": []})
    );

    run("append a.t first.csv --create").succeeds();
    run("delete a.t --where id=1").succeeds();
    run("rename a.t a.u").succeeds();
    assert_eq!(run("scan a.u").succeeds().stdout, "id\n2\n");
    assert_eq!(sandbox.files("lake/a/t/data").len(), 2);

    run("register a.b.old t").succeeds();
    sandbox.run("append t first.csv").fails(&["registered in a catalog as a.b.old"]);
    assert_eq!(run("scan ./t --count").succeeds().stdout, "2\n");
    run("drop a.b.old --dry-run").succeeds().prints(&["would drop"]);
    run("drop a.b --namespace --dry-run").fails(&["not empty"]);
    assert_eq!(run("list").succeeds().stdout, "a.b.old\na.u\n");
    run("drop a.b.old").succeeds().prints(&["v2.metadata.json"]);
    assert_eq!(run("list a").succeeds().stdout, "a.b (empty namespace)\na.u\n");
    run("drop a.b --namespace").succeeds();
    assert_eq!(
        run("list --json").json(),
        json!({"namespaces": ["a"], "tables": ["a.u"], "views": [], "denied": []})
    );
}

#[test]
fn catalog_commands_need_a_catalog() {
    let sandbox = Sandbox::new();
    sandbox.run("list").exits(2).says(&["--catalog"]);
    sandbox.run("scan t --warehouse lake").exits(2).says(&["--catalog"]);
    sandbox.run("create a.t --schema \"id int\" --catalog sqlite:db").fails(&["warehouse"]);
}

#[test]
fn the_command_line_overrides_the_environment_which_overrides_the_file() {
    let sandbox = Sandbox::new();
    sandbox
        .write("growler/config.toml", "[catalog.my-lake]\nuri = 'sqlite:db'\nwarehouse = 'file'");
    let create = |table: &str, variable: &str, more: &str| {
        let line = format!("create a.{table} --schema \"id int\" --catalog my-lake {more}");
        let mut command = sandbox.command(&line);
        command.env("XDG_CONFIG_HOME", sandbox.path("")).env_remove("GROWLER_CONFIG");
        assert!(command.env(variable, "variable").output().unwrap().status.success());
    };
    create("t", "GROWLER_CATALOG__OTHER__WAREHOUSE", "");
    create("u", "GROWLER_CATALOG__MY_LAKE__WAREHOUSE", "");
    create("v", "GROWLER_CATALOG__MY_LAKE__WAREHOUSE", "--warehouse flag");

    for folder in ["file/a/t", "variable/a/u", "flag/a/v"] {
        assert_eq!(sandbox.files(folder).len(), 1, "{folder}");
    }
    sandbox.run("list a --catalog sqlite:db").fails(&["`my-lake`", "catalog-name"]);
    sandbox.run("list --catalog sqlite:db").succeeds().says(&["`my-lake`", "catalog-name"]);
}

#[test]
fn a_bad_config_file_is_named_but_not_quoted() {
    let sandbox = Sandbox::new();
    for (text, expected) in [
        ("[catalog.prod]\ntoken = hunter2", "line 2"),
        ("token = 'hunter2'", "[catalog.NAME]"),
        ("[catalog.prod]\ntoken = 'hunter2'", "no `uri`"),
        ("[catalog.dev]\ntoken = 'hunter2'", "they name dev"),
    ] {
        sandbox.write("config.toml", text);
        let mut command = sandbox.command("list --catalog prod");
        let stderr = command.env("GROWLER_CONFIG", "config.toml").output().unwrap().stderr;
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(stderr.contains(expected) && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[test]
fn a_table_gets_no_second_name() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let run = |line: &str| sandbox.run(&format!("{line} {CATALOG}"));
    run("register a.t t").succeeds();
    run("append a.t first.csv").succeeds();
    let current = run("drop a.t --dry-run --json").json()["metadata-location"].clone();

    for file in [current.as_str().unwrap(), "t/metadata/v2.metadata.json"] {
        run(&format!("register a.u {file}")).fails(&["already has a name, a.t"]);
    }
    assert_eq!(run("list").succeeds().stdout, "a.t\n");
}

#[test]
fn a_folder_takes_its_table_back_until_the_catalog_has_committed() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let run = |line: &str| sandbox.run(&format!("{line} {CATALOG}"));
    let take_back = "alter t --unset growler.registered-as";
    run("register a.t t").succeeds();
    run("drop a.t").succeeds();
    sandbox.run(&format!("{take_back} --set k=1")).fails(&["read-only"]);
    sandbox.run(take_back).succeeds();
    sandbox.run("append t first.csv").succeeds();

    run("register a.t t").succeeds();
    run("append a.t first.csv").succeeds();
    sandbox.run(take_back).fails(&["its catalog has committed"]);
    assert_eq!(run("scan a.t --count").succeeds().stdout, "3\n");
}

#[test]
fn a_url_with_a_password_is_refused_and_the_password_not_shown() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    for (line, expected) in [
        ("append t URL", "no password"),
        ("scan t -o URL", "no password"),
        ("doctor t --html URL", "no password"),
        ("advise t --queries URL", "no password"),
        ("scan URL", "no password"),
        ("append URL first.csv --create", "no password"),
    ] {
        let line = line.replace("URL", "s3://key:hunter2@bucket/x.csv");
        let output = sandbox.command(&line).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success(), "{line}");
        assert!(stderr.contains(expected) && !stderr.contains("hunter2"), "{line}: {stderr}");
    }
}
