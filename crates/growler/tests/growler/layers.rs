//! Imports point one way within every crate, and in `growler` they follow ARCHITECTURE.md's layers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

/// The names that `source` takes from the crate's root, which is `depth` modules above it.
fn names_from_root(source: &str, depth: usize) -> BTreeSet<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = source.lines().map(|line| line.split("//").next().unwrap()).collect();
    let code = code.replace(&format!(" {}", "super::".repeat(depth)), " crate::");
    let word = |text: &str| -> String {
        text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()
    };
    let mut names = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        names.insert(word(path));
        let mut level = 0;
        for (at, c) in path.char_indices() {
            level += i32::from(c == '{') - i32::from(c == '}');
            match (level, c) {
                (..=0, _) => break,
                (1, '{' | ',') => drop(names.insert(word(&path[at + 1..]))),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

fn imports(source_folder: &Path) -> Imports {
    let mut imports = Imports::new();
    for file in rust_files(source_folder.to_owned()) {
        let path = file.strip_prefix(source_folder).unwrap().with_extension("");
        let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).collect();
        if ["lib", "main", "bin", "simulation"].contains(&parts[0]) || parts.ends_with(&["tests"]) {
            continue;
        }
        let depth = parts.len() - usize::from(parts.ends_with(&["mod"]));
        let mut names = names_from_root(&fs::read_to_string(&file).unwrap(), depth);
        names.retain(|name| ![parts[0], "Error", "ErrorKind", "Result"].contains(&name.as_str()));
        imports.entry(parts[0].to_owned()).or_default().extend(names);
    }
    imports
}

/// The modules that lie on a circle of imports, or import from one.
fn in_circles(mut imports: Imports) -> Imports {
    while let Some(leaf) = imports.iter().find(|(_, used)| used.is_empty()).map(|it| it.0.clone()) {
        imports.remove(&leaf);
        imports.values_mut().for_each(|used| _ = used.remove(&leaf));
    }
    imports
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    for folder in fs::read_dir(CRATES).unwrap() {
        let folder = folder.unwrap().path().join("src");
        let imports = imports(&folder);
        for (module, used) in &imports {
            // A name that the root re-exports would hide which module it is from.
            let hidden: Vec<_> = used.iter().filter(|name| !imports.contains_key(*name)).collect();
            assert!(hidden.is_empty(), "{folder:?}: `{module}` must name the module of {hidden:?}");
        }
        assert_eq!(in_circles(imports), Imports::new(), "{folder:?}");
    }
}

#[test]
fn no_module_of_growler_imports_from_a_higher_layer() {
    let architecture = fs::read_to_string(format!("{CRATES}/../ARCHITECTURE.md")).unwrap();
    let rows = architecture.lines().filter_map(|row| {
        let mut cells = row.split('|').skip(1).map(str::trim);
        let layer: u8 = cells.next()?.parse().ok()?;
        Some((cells.next()?.trim_matches('`'), layer))
    });
    let layers: BTreeMap<&str, u8> = rows.collect();
    let imports = imports(&Path::new(CRATES).join("growler/src"));
    assert_eq!(Vec::from_iter(layers.keys().copied()), Vec::from_iter(imports.keys()));
    for (module, used) in &imports {
        for other in used {
            assert!(
                layers[other.as_str()] <= layers[module.as_str()],
                "`{module}` imports `{other}`"
            );
        }
    }
}

#[test]
fn the_checks_see_every_form_of_import_and_a_circle() {
    let source = "use crate::{a::{x, y}, b};\nuse super::super::c;\nuse super::d;\n// crate::e\nfn f() { crate::g::h() }";
    assert_eq!(Vec::from_iter(names_from_root(source, 2)), ["a", "b", "c", "g"]);

    let edge =
        |from: &str, to: &[&str]| (from.to_owned(), to.iter().map(|it| it.to_string()).collect());
    let circle = in_circles([edge("a", &["b", "c"]), edge("b", &["a"]), edge("c", &[])].into());
    assert_eq!(Vec::from_iter(circle.keys()), ["a", "b"]);
}
