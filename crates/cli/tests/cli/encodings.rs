//! Text is decoded as its byte-order mark says, else as `--encoding`, else as UTF-8.

use crate::support::Sandbox;

/// A word, the name of an encoding, and the word's bytes in it.
const WORDS: [(&str, &str, &[u8]); 3] = [
    ("Мир", "windows-1251", b"\xcc\xe8\xf0"),
    ("東京", "shift_jis", b"\x93\x8c\x8b\x9e"),
    ("Zoë", "windows-1252", b"Zo\xeb"),
];

#[test]
fn text_that_is_not_utf_8_needs_its_encoding() {
    let files = [
        ("a.csv", "id,s\n1,a\n2,", "\n"),
        ("b.csv", "id,s\r1,a\r2,", ""),
        ("c.jsonl", "{\"id\":1,\"s\":\"a\"}\n\n{\"id\":2,\"s\":\"", "\"}"),
    ];
    for ((word, encoding, bytes), (name, before, after)) in WORDS.into_iter().zip(files) {
        let sandbox = Sandbox::new();
        sandbox.write(name, [before.as_bytes(), bytes, after.as_bytes()].concat());
        sandbox.run(&format!("append t {name} --create")).fails(&[name, "line 3", "--encoding"]);
        sandbox.run(&format!("append t {name} --create --encoding {encoding}")).succeeds_quietly();
        assert_eq!(sandbox.csv("t"), format!("id,s\n1,a\n2,{word}\n"));
    }
}

#[test]
fn a_bad_byte_is_placed_wherever_it_is() {
    let sandbox = Sandbox::with_table("s\na\n", "");
    let late = [b"s\n".to_vec(), b"abc\n".repeat(50_000), b"\xe9\n".to_vec()].concat();
    let cases: [(&[u8], &str); 4] = [
        (&late, "line 50002:"),
        (b"\xe9\na\n", "line 1:"),
        (b"s\ra\r\xe9\r", "line 3:"),
        (b"s\na\n\xe2\x82", "line 3:"),
    ];
    for (bytes, line) in cases {
        sandbox.write("in.csv", bytes);
        sandbox.run("append t in.csv").fails(&[line, "not valid UTF-8", "--encoding"]);
    }
    assert_eq!(sandbox.csv("t"), "s\na\n");
}

#[test]
fn utf_16_without_a_byte_order_mark_is_not_guessed() {
    let sandbox = Sandbox::new();
    for (name, text) in [("a.csv", "\"id\",\"s\"\n1,a\n"), ("a.jsonl", "{\"id\":1}\n")] {
        sandbox.write(name, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
        sandbox.run(&format!("append t {name} --create")).fails(&["line 1", "--encoding"]);
    }
}

#[test]
fn a_binary_file_is_not_text_in_any_encoding() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.orc", b"ORC\n\x06\n\x04\0\x01\n\xff\x02");
    sandbox.write("rows.bin", b"MAGIC\n\x06\n\x04\0\x01\n\xff\x02");
    for option in ["", "--encoding windows-1252"] {
        sandbox
            .run(&format!("append t rows.orc --create {option}"))
            .fails(&["cannot be read as ORC"]);
        sandbox.run(&format!("append t rows.bin --create {option}")).fails(&["line 3", "binary"]);
    }
    sandbox.write("cut.csv", "s\na\n\0\0\0\0");
    sandbox.run("append t cut.csv --create").fails(&["line 3", "damaged"]);
    let padded = Sandbox::with_table("ORC,name\na\0\0,1\n", "");
    assert_eq!(padded.rows("t")[0]["ORC"], "a\0\0");
}

#[test]
fn a_file_of_filters_is_decoded_by_the_same_rule() {
    for (word, encoding, bytes) in WORDS {
        let sandbox = Sandbox::with_table(&format!("id,{word}\n1,a\n2,b\n"), "");
        sandbox.write("q.sql", [b"id = 1\n\"", bytes, b"\" = 'a'\n"].concat());
        sandbox.run("advise t --queries q.sql").fails(&["q.sql", "line 2", "--encoding"]);
        sandbox.run(&format!("advise t --queries q.sql --encoding {encoding}")).succeeds();
    }
}
