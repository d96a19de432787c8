//! Schemas, partition specs and sort orders given as text.

use growler_format::{ErrorKind, NameMapping, PartitionSpec, Schema, SortOrder, Value};
use serde_json::{json, to_value};

use crate::support::{ty, value};

fn orders() -> Schema {
    r#"id long not null, ts timestamptz, total double, "p#" string, address struct<zip string>, tags list<string>"#.parse().unwrap()
}

#[test]
fn a_name_in_backticks_after_a_quoted_one_is_not_dropped() {
    assert!("\"a\" `b` int".parse::<growler_format::Schema>().is_err());
}

#[test]
fn a_schema_is_numbered_level_by_level_and_has_the_specs_json() {
    let schema: Schema =
        "a list<int not null>, m map<string, struct<x decimal(9,2)>> not null".parse().unwrap();
    let x = json!({"id": 6, "name": "x", "required": false, "type": "decimal(9, 2)"});
    let list = json!({"type": "list", "element-id": 3, "element": "int", "element-required": true});
    let map = json!({"type": "map", "key-id": 4, "key": "string", "value-id": 5,
        "value": {"type": "struct", "fields": [x]}, "value-required": false});
    let expected = json!({"type": "struct", "schema-id": 0, "fields": [
        {"id": 1, "name": "a", "required": false, "type": list},
        {"id": 2, "name": "m", "required": true, "type": map},
    ]});
    assert_eq!(to_value(&schema).unwrap(), expected);
    assert_eq!(serde_json::from_value::<Schema>(expected).unwrap(), schema);
}

#[test]
fn a_schema_prints_in_one_spelling() {
    let schema: Schema =
        r#"a BIGINT NOT NULL, `b "c` array<bool>, d: numeric(5), "1x" fixed(3)"#.parse().unwrap();
    let text = r#"a long not null, "b ""c" list<boolean>, d decimal(5, 0), "1x" fixed[3]"#;
    assert_eq!(schema.to_string(), text);
    assert_eq!(text.parse::<Schema>().unwrap(), schema);
}

#[test]
fn a_mistake_in_a_schema_is_named() {
    for (text, message) in [
        ("", "at least one column"),
        ("a", "column `a`: expected a type at the end"),
        ("a strng", "did you mean `string`?"),
        ("a int, a long", "column `a`: the name is used twice"),
        ("a int b int", "expected a comma or the end at character 7"),
        ("a list<int", "expected `>`"),
        ("a decimal(39, 0)", "a precision of 1 to 38"),
        ("s struct<x flaot>", "column `s.x`"),
        ("\"a int", "a closed quote"),
    ] {
        let error = text.parse::<Schema>().unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn a_schema_past_what_any_limit_allows_is_refused_by_name() {
    for depth in [250, 100_000] {
        let error = format!("a {}int{}", "list<".repeat(depth), ">".repeat(depth))
            .parse::<Schema>()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        assert!(error.message().contains("250 levels"), "{error}");
    }
}

#[test]
fn names_match_exactly_else_ignoring_case_if_unambiguous() {
    let schema: Schema = r#"ab int, AB int, Cd int, "e.f" int, g struct<h int>"#.parse().unwrap();
    let ids = ["ab", "AB", "cD", "e.f", "G.h", r#""g"."h""#]
        .map(|name| schema.column(name).unwrap().field.id);
    assert_eq!(ids, [1, 2, 3, 4, 6, 6]);
    assert_eq!(schema.column("Ab").unwrap_err().message(), "it could mean `ab` or `AB`");
}

#[test]
fn a_spec_has_javas_names_and_the_specs_json() {
    let spec = PartitionSpec::parse(
        "month(ts), bucket(16, id), truncate(2, address.zip), total as t",
        &orders(),
    )
    .unwrap();
    let expected = json!({"spec-id": 0, "fields": [
        {"name": "ts_month", "transform": "month", "source-id": 2, "field-id": 1000},
        {"name": "id_bucket", "transform": "bucket[16]", "source-id": 1, "field-id": 1001},
        {"name": "address.zip_trunc", "transform": "truncate[2]", "source-id": 7, "field-id": 1002},
        {"name": "t", "transform": "identity", "source-id": 3, "field-id": 1003},
    ]});
    assert_eq!(to_value(&spec).unwrap(), expected);
}

#[test]
fn a_spec_takes_the_spellings_of_spark_trino_and_the_spec() {
    for text in ["days(ts), bucket(16, id)", "DAY(TS),bucket(id,16)", "date(ts), bucket[16](`id`)"]
    {
        assert_eq!(
            PartitionSpec::parse(text, &orders()).unwrap().describe(&orders()),
            "day(ts), bucket(16, id)"
        );
    }
}

#[test]
fn a_mistake_in_a_spec_is_named() {
    for (text, message) in [
        ("mnth(ts)", "did you mean `month`?"),
        ("day(tss)", "did you mean `ts`?"),
        ("day(id)", "column `id`: day needs a date or timestamp column, but this one is long"),
        ("bucket(id)", "as in bucket(16, id)"),
        ("bucket(0, id)", "a number from 1 to 2147483647"),
        ("bucket(2147483648, id)", "a number from 1 to 2147483647"),
        ("day(3, ts)", "takes a column and no number"),
        ("day(ts), hour(ts)", "hour(ts) is redundant beside day(ts)"),
        ("day(ts) as id", "the name `id` is taken"),
        ("address", "not a single value"),
        ("tags.element", "inside a list or map"),
        ("day(ts", "expected `)`"),
    ] {
        let error = PartitionSpec::parse(text, &orders()).unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn folder_names_are_escaped_once() {
    let spec = PartitionSpec::parse(r#""p#""#, &orders()).unwrap();
    let folder = |text: Option<&str>| spec.folder(&[ty("string")], &[text.map(Value::from)]);
    assert_eq!(folder(Some("a/b c")), "p%23=a%2Fb+c");
    assert_eq!(folder(Some("%é")), "p%23=%25%C3%A9");
    assert_eq!(folder(None), "p%23=null");
}

#[test]
fn folders_show_times_as_people_write_them() {
    for (term, stored, expected) in [
        ("year", "int", "1969"),
        ("month", "int", "1969-12"),
        ("day", "date", "1969-12-31"),
        ("hour", "int", "1969-12-31-23"),
    ] {
        let spec = PartitionSpec::parse(&format!("{term}(ts)"), &orders()).unwrap();
        assert_eq!(
            spec.folder(&[ty(stored)], &[Some(value("int", "-1"))]),
            format!("ts_{term}={expected}")
        );
    }
}

#[test]
fn nulls_sort_lowest_unless_told_otherwise() {
    let text = "id, total desc, day(ts) nulls last, address.zip desc nulls first";
    let order = SortOrder::parse(text, &orders()).unwrap();
    let expected = json!({"order-id": 1, "fields": [
        {"transform": "identity", "source-id": 1, "direction": "asc", "null-order": "nulls-first"},
        {"transform": "identity", "source-id": 3, "direction": "desc", "null-order": "nulls-last"},
        {"transform": "day", "source-id": 2, "direction": "asc", "null-order": "nulls-last"},
        {"transform": "identity", "source-id": 7, "direction": "desc", "null-order": "nulls-first"},
    ]});
    assert_eq!(to_value(&order).unwrap(), expected);
    assert_eq!(order.describe(&orders()), text);
    assert_eq!(SortOrder::parse(" ", &orders()).unwrap().order_id, 0);
}

#[test]
fn a_mistake_in_a_sort_order_is_named() {
    for (text, message) in [
        ("id down", "but found `down`"),
        ("id nulls", "at character 4"),
        ("totl", "did you mean `total`?"),
    ] {
        let error = SortOrder::parse(text, &orders()).unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn a_name_mapping_finds_fields_by_any_of_their_names() {
    let mapping: NameMapping = serde_json::from_value(json!([
        {"field-id": 1, "names": ["id", "record_id"]},
        {"names": ["at"], "fields": [{"field-id": 4, "names": ["x"]}]},
    ]))
    .unwrap();
    assert_eq!(mapping.get("record_id").unwrap().field_id, Some(1));
    assert_eq!(
        mapping.get("at").unwrap().fields.as_ref().unwrap().get("x").unwrap().field_id,
        Some(4)
    );
    assert_eq!(mapping.get("ID"), None);
}
