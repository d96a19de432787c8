//! Each size limit, tried under a cap on memory and CPU time.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};

use crate::support::Sandbox;

/// In MiB. The threads' stacks count too.
const MEMORY: usize = 512;
const MIB: usize = 1 << 20;
const ROWS: &str = "id,s\n1,a\n2,b\n3,c\n";

#[test]
fn filter_bytes() {
    let sandbox = Sandbox::with_table(ROWS, "");
    sandbox.write("long.sql", format!("id = 1 /*{}*/", "x".repeat(16 * MIB)));
    let advise = "advise t --queries long.sql";
    sandbox.run_capped(MEMORY, advise).fails(&["limit of 16777216", "--max filter-bytes=N"]);
    sandbox.run_capped(MEMORY, &format!("{advise} --max filter-bytes=17MiB")).succeeds();
}

#[test]
fn filter_depth() {
    let sandbox = Sandbox::with_table(ROWS, "");
    let count = |depth: usize, option: &str| {
        let filter = format!("{}id = 1{}", "(".repeat(depth), ")".repeat(depth));
        sandbox.run_capped(MEMORY, &format!("scan t --count --where \"{filter}\" {option}"))
    };
    assert_eq!(count(256, "").succeeds().stdout, "1\n");
    for depth in [257, 50_000] {
        count(depth, "").fails(&["limit of 256", "--max filter-depth=N"]);
    }
    assert_eq!(count(1000, "--max filter-depth=1000").succeeds().stdout, "1\n");
}

#[test]
fn schema_depth() {
    let sandbox = Sandbox::new();
    let run = |line: &str| sandbox.run_capped(MEMORY, line);
    let nested =
        |levels: usize| format!("{}int{}", "struct<a ".repeat(levels - 1), ">".repeat(levels - 1));
    let create =
        |table: &str, levels| format!("create {table} --schema \"id long, a {}\"", nested(levels));
    let refusal = ["limit of 100", "--max schema-depth=N"];

    run(&create("t", 101)).fails(&refusal);
    run(&create("t", 10_000)).fails(&["250 levels", "--max schema-depth=N"]);
    run(&create("t", 100)).succeeds();
    let add = format!("alter t --add \"b {}\"", nested(101));
    run(&add).fails(&refusal);
    run(&format!("{add} --max schema-depth=101")).succeeds();
    run("scan t").fails(&refusal).says(&["v2.metadata.json"]);

    sandbox.write("rows.csv", "id\n7\n");
    for line in [&create("deepest", 250), "append deepest rows.csv"] {
        run(&format!("{line} --max schema-depth=250")).succeeds();
    }
    assert_eq!(run("scan deepest --max schema-depth=250").succeeds().stdout, "id,a\n7,\n");

    sandbox.write("t/metadata/v2.metadata.json", format!("{{\"schemas\":{}", "[".repeat(MIB)));
    run("scan t").fails(&["v2.metadata.json", "--max schema-depth=N"]);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn metadata_bytes() {
    let (sandbox, file) = (Sandbox::with_table(ROWS, ""), "t/metadata/v1.metadata.json");
    let count = |option: &str| sandbox.run_capped(MEMORY, &format!("scan {file} --count {option}"));
    let (json, spaces) = (gzip(sandbox.read(file).as_bytes()), gzip(&vec![b' '; MIB]));

    sandbox.write(file, [spaces.repeat(8 << 10), json.clone()].concat());
    count("").fails(&[file, "limit of 1073741824", "--max metadata-bytes=N"]);
    sandbox.write(file, [spaces.repeat(2), json].concat());
    count("--max metadata-bytes=2MiB").fails(&[file, "--max metadata-bytes=N"]);
    count("--max metadata-bytes=3MiB").succeeds();
}

fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// A block of `codec` that inflates to 2 GiB, or says so.
fn bomb(codec: &str) -> Vec<u8> {
    match codec {
        "gzip" => {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&vec![0; MIB]).unwrap();
            encoder.flush().unwrap();
            [encoder.get_ref().repeat(2 << 10), vec![3, 0]].concat()
        }
        // A frame's header, then blocks that each repeat one byte 128 Ki times.
        "zstd" => {
            [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x58], &[2, 0, 0x10, 0].repeat(16 << 10)[..], &[1, 0, 0]]
                .concat()
        }
        _ => [varint(2 << 30), vec![0; 8]].concat(),
    }
}

#[test]
fn avro_block_bytes() {
    for codec in ["gzip", "zstd", "snappy"] {
        let sandbox =
            Sandbox::with_table(ROWS, &format!("--set write.manifest.compression-codec={codec}"));
        let scan = |option: &str| sandbox.run_capped(MEMORY, &format!("scan t --count {option}"));
        scan("--max avro-block-bytes=10").fails(&[".avro", "--max avro-block-bytes=N"]);
        assert_eq!(scan("--max avro-block-bytes=1000").succeeds().stdout, "3\n");

        let files = sandbox.files("t/metadata");
        let list = files.iter().find(|it| it.to_str().unwrap().contains("/snap-")).unwrap();
        let (file, block) = (fs::read(list).unwrap(), bomb(codec));
        let marker = &file[file.len() - 16..];
        fs::write(list, [&file, &[2][..], &varint(block.len() * 2), &block, marker].concat())
            .unwrap();
        scan("").fails(&["snap-", "limit of 268435456", "--max avro-block-bytes=N"]);
    }
}

#[test]
fn partitions() {
    let sandbox = Sandbox::new();
    let run = |line: &str| sandbox.run_capped(MEMORY, line);
    run("create t --schema \"id long, s string\" --partition-by id").succeeds();
    let before = sandbox.files("t");
    sandbox.write(
        "many.csv",
        (0..=100_000).fold("id".to_owned(), |text, id| text + &format!("\n{id}")),
    );
    run("append t many.csv").fails(&["limit of 100000", "--max partitions=N"]);
    assert_eq!(sandbox.files("t"), before);

    sandbox.write("few.csv", ROWS);
    run("append t few.csv --max partitions=2").fails(&["limit of 2"]);
    run("append t few.csv --max partitions=3").succeeds();
    assert_eq!(sandbox.files("t/data").len(), 3);
}

/// Some 20 MB of rows, whose 300 partitions take turns.
fn shuffled_rows() -> Sandbox {
    let (sandbox, text) = (Sandbox::new(), "x".repeat(2000));
    let rows = (0..9000).map(|row| format!("{},{text}\n", row % 300));
    sandbox.write("in.csv", format!("p,s\n{}", String::from_iter(rows)));
    sandbox
}

const SPILLING: &str =
    r#"append t in.csv --create --schema "p int, s string" --partition-by p --memory 8MiB"#;

#[test]
fn more_partitions_than_open_files() {
    let sandbox = shuffled_rows();
    let commit =
        sandbox.run_after("ulimit -n 256", &format!("{SPILLING} --json")).succeeds().json();
    assert_eq!([&commit["added-records"], &commit["added-data-files"]], [9000, 300]);
}

#[test]
fn no_room_to_spill() {
    let sandbox = shuffled_rows();
    let caps = "mkdir spill && export TMPDIR=spill && trap '' XFSZ && ulimit -f 1024";
    sandbox.run_after(caps, SPILLING).fails(&["spill", "free some space", "--memory"]);
    assert!(sandbox.files("spill").is_empty() && sandbox.files("t").is_empty());
}
