//! A damaged table, as the command reports it.

use std::fs;

use crate::support::Sandbox;

#[test]
fn a_panic_of_the_parquet_decoder_is_one_line_that_names_the_file() {
    let rows = (0..50).fold("s".to_owned(), |text, id| text + &format!("\nname {}", id % 3));
    let sandbox = Sandbox::with_table(&rows, "--set write.parquet.compression-codec=uncompressed");
    let path = &sandbox.files("t/data")[0];
    let (file, name) = (fs::read(path).unwrap(), path.file_name().unwrap().to_str().unwrap());
    let panics = (4..file.len()).any(|at| {
        let mut changed = file.clone();
        changed[at] = 0x7f;
        fs::write(path, changed).unwrap();
        let outcome = sandbox.run("scan t");
        let is_panic = outcome.stderr.contains("could not be processed");
        if !outcome.stderr.is_empty() {
            assert_eq!(outcome.exits(1).says(&[name]).stderr.lines().count(), 1, "byte {at}");
        }
        is_panic
    });
    assert!(panics, "no damage made the decoder panic, so this test needs another kind");
}
