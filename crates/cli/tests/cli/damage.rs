//! Damaged Parquet, as the command reports it.

use std::fs;

use crate::support::Sandbox;

/// A table of one uncompressed file, and that file's name and bytes.
fn table_and_file() -> (Sandbox, String, Vec<u8>) {
    let rows = (0..50).fold("s".to_owned(), |text, id| text + &format!("\nname {}", id % 3));
    let sandbox = Sandbox::with_table(&rows, "--set write.parquet.compression-codec=uncompressed");
    let path = &sandbox.files("t/data")[0];
    let name = path.file_name().unwrap().to_str().unwrap().to_owned();
    let bytes = fs::read(path).unwrap();
    (sandbox, name, bytes)
}

/// Runs `command` with each byte of the file at `path` changed in turn.
fn change_each_byte(sandbox: &Sandbox, path: &str, sound: &[u8], command: &str) {
    let mut refusals = 0;
    for at in 0..sound.len() {
        let mut changed = sound.to_vec();
        changed[at] = 0x7f;
        sandbox.write(path, changed);
        let outcome = sandbox.run(command);
        assert!(!outcome.stderr.contains("panic"), "byte {at}: {}", outcome.stderr);
        if !outcome.stderr.is_empty() {
            assert_eq!(outcome.exits(1).says(&[path]).stderr.lines().count(), 1, "byte {at}");
            refusals += 1;
        }
    }
    assert!(refusals > sound.len() / 4, "only {refusals} changes were noticed");
}

#[test]
fn damage_to_a_data_file_is_one_line_that_names_it_and_never_a_panic() {
    let (sandbox, name, bytes) = table_and_file();
    change_each_byte(&sandbox, &format!("t/data/{name}"), &bytes, "scan t");
}

#[test]
fn damage_to_an_input_file_is_one_line_that_names_it_and_never_a_panic() {
    let (sandbox, _, bytes) = table_and_file();
    let command = "overwrite t in.parquet --where true --input-format parquet --dry-run";
    change_each_byte(&sandbox, "in.parquet", &bytes, command);
}
