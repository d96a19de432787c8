//! A catalog that is set once, and `check` on local places.

use crate::support::Sandbox;

#[test]
fn the_default_catalog_serves_names_with_a_namespace() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.run("append a.folder first.csv --create").succeeds();
    let catalog = "[catalog.lake]\nuri = 'sqlite:catalog.db?timeout=30'\nwarehouse = 'lake'\n";
    sandbox.write(".config/growler/config.toml", format!("default-catalog = 'lake'\n{catalog}"));

    assert_eq!(sandbox.run("scan t --count").stdout, "1\n");
    assert!(!sandbox.path("catalog.db").exists());
    sandbox.run("append sales.orders first.csv --create").succeeds();
    assert!(sandbox.path("catalog.db").exists() && sandbox.path("lake/sales/orders").exists());
    sandbox.run("list").succeeds().prints(&["sales.orders"]);
    sandbox.run("scan a.folder").fails(&["./a.folder"]);
    assert_eq!(sandbox.run("scan ./a.folder --count").stdout, "1\n");
    sandbox.run("check").succeeds().prints(&["catalog  sign in", "conditional put  ok"]);
    sandbox.run("list --catalog sqlite:c.db?mode=ro").fails(&["`mode`"]);
}
