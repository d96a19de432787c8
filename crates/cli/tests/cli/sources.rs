//! Files, folders, stdin and gzip.

use crate::support::{Sandbox, gzip};

const CSV: &str = "id,name\n1,a\n2,b\n";
const JSON_LINES: &str = "{\"id\":1,\"name\":\"a\"}\n{\"id\":2,\"name\":\"b\"}\n";

#[test]
fn stdin_takes_each_format_gzipped_or_not() {
    let sandbox = Sandbox::with_table(CSV, "");
    sandbox.run("scan t --output t.parquet").succeeds();
    let parquet = std::fs::read(sandbox.path("t.parquet")).unwrap();
    let plain = [CSV.into(), JSON_LINES.into(), parquet];
    for (index, bytes) in plain.iter().flat_map(|it| [it.clone(), gzip(it)]).enumerate() {
        sandbox.run_with_stdin(&format!("append t{index} - --create"), &bytes).succeeds_quietly();
        assert_eq!(sandbox.csv(&format!("t{index}")), CSV);
    }
    sandbox.run_with_stdin("append t -", b"id\nx\n").fails(&["stdin", "line 2"]);
}

#[test]
fn gzip_is_read_to_its_last_member_and_refused_if_cut_short() {
    let sandbox = Sandbox::new();
    let members = [gzip("id,name\n1,a\n"), gzip("2,b\n")].concat();
    sandbox.write("cut.csv.gz", &members[..members.len() - 4]);
    sandbox.run("append t cut.csv.gz --create").fails(&["cut.csv.gz", "cut short"]);
    sandbox.write("whole.csv.gz", members);
    sandbox.run("append t whole.csv.gz --create").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), CSV);
}

#[test]
fn a_folder_gives_its_data_files_in_order_of_name() {
    let sandbox = Sandbox::new();
    sandbox.write("in/b/3.JSONL.gz", gzip(r#"{"id":3,"name":"c"}"#));
    sandbox.write("in/a.csv", CSV);
    for other in ["_SUCCESS", ".a.csv.crc", "README.md"] {
        sandbox.write(&format!("in/{other}"), "words");
    }
    sandbox.run("append t in --create").succeeds().says(&["README.md: skipped"]);
    assert_eq!(sandbox.csv("t"), format!("{CSV}3,c\n"));
}

#[test]
fn a_file_of_a_folder_that_may_hold_rows_is_loaded_or_refused() {
    let parquet = {
        let other = Sandbox::with_table("id,name\n3,c\n", "");
        other.run("scan t -o rows.parquet").succeeds();
        std::fs::read(other.path("rows.parquet")).unwrap()
    };
    let with_extra = |name: &str, bytes: &[u8]| {
        let sandbox = Sandbox::new();
        sandbox.write("in/a.csv", CSV);
        sandbox.write("in/done", "");
        sandbox.write(&format!("in/{name}"), bytes);
        sandbox
    };
    for (name, bytes) in [("e", parquet.clone()), ("e.gz", gzip(&parquet))] {
        let sandbox = with_extra(name, &bytes);
        sandbox.run("append t in --create").succeeds();
        assert_eq!(sandbox.csv("t"), format!("{CSV}3,c\n"));
    }
    let text = b"id,name\n3,c\n";
    for (name, bytes) in [("e", text.to_vec()), ("e.txt", text.to_vec()), ("e.gz", gzip(text))] {
        let sandbox = with_extra(name, &bytes);
        sandbox.run("append t in --create").fails(&[&format!("in/{name}:"), "--input-format"]);
        sandbox.run("append t in --create --input-format csv").succeeds();
        assert_eq!(sandbox.csv("t"), format!("{CSV}3,c\n"));
    }
    for name in ["a.csv.bak", "e.csv.xz", "e.xlsx", "_e.csv"] {
        let sandbox = with_extra(name, text);
        sandbox.run("append t in --create --input-format csv").fails(&[name, "may hold rows"]);
    }
}

#[test]
fn a_folder_whose_files_are_not_the_whole_truth_is_refused() {
    let sandbox = Sandbox::with_table(CSV, "");
    sandbox.run("append u t --create").fails(&["holds a table"]);
    sandbox.write("other/notes.md", "words");
    sandbox.run("append t other").fails(&["other", "no Parquet"]);
    sandbox.run("append t missing.csv").fails(&["missing.csv"]);
}

#[test]
fn of_several_files_the_one_with_an_unknown_column_is_named() {
    let sandbox = Sandbox::with_table(CSV, "");
    sandbox.write("extra.csv", "id,colour\n");
    sandbox.write("last.csv", CSV);
    sandbox.run("append t first.csv extra.csv last.csv").fails(&["extra.csv", "`colour`"]);
}

#[test]
fn a_part_of_any_kind_of_table_is_refused() {
    for (sign, folder) in [
        ("t/metadata/00000-1f.metadata.json", "t/data"),
        ("t/_delta_log/0.json", "t/data"),
        ("t/.hoodie/hoodie.properties", "t"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("t/data/part.csv", CSV);
        sandbox.write(sign, "{}");
        sandbox.run(&format!("append u {folder} --create")).fails(&["holds a table"]);
    }
}

#[cfg(unix)]
#[test]
fn links_add_no_row_twice() {
    let sandbox = Sandbox::new();
    sandbox.write("in/march/a.csv", CSV);
    for (target, name) in [("march", "in/latest"), (".", "in/self"), ("march/a.csv", "in/z.csv")] {
        std::os::unix::fs::symlink(target, sandbox.path(name)).unwrap();
    }
    sandbox.run("append t in --create").succeeds().says(&["z.csv: skipped"]);
    assert_eq!(sandbox.csv("t"), CSV);
}
