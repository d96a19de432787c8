//! Schemas, column changes, partition specs and sort orders as text, and table metadata as JSON.

#![no_main]

use growler_format::{
    ColumnChange, PartitionSpec, PartitionTerm, Schema, SortOrder, TableMetadata,
};
use growler_fuzz::{SPEC, TABLE, limits, seed};
use growler_plan::{Filter, Planner};

libfuzzer_sys::fuzz_target!(init: seed(seeds()), |input: &[u8]| {
    if let Ok(table) = TableMetadata::from_bytes(input, &limits()) {
        return metadata(table);
    }
    let (Ok(text), columns) = (str::from_utf8(input), TABLE.schema()) else { return };
    if let Ok(schema) = text.parse::<Schema>() {
        let again: Schema = schema.to_string().parse().unwrap();
        assert_eq!(again.to_string(), schema.to_string());
    }
    if let Ok(spec) = PartitionSpec::parse(text, columns) {
        PartitionTerm::parse_list(&spec.describe(columns)).unwrap();
        TABLE.change_partitioning(&PartitionTerm::parse_list(text).unwrap()).unwrap();
    }
    if let Ok(order) = SortOrder::parse(text, columns) {
        assert_eq!(SortOrder::parse(&order.describe(columns), columns).unwrap(), order);
    }
    let _ = ColumnChange::add(text).and_then(|change| TABLE.change_columns(&[change], None));
});

fn metadata(table: TableMetadata) {
    TableMetadata::from_bytes(&table.to_bytes().unwrap(), &limits()).unwrap();
    let schema = table.schema().clone();
    let _ = (schema.to_string(), table.sort_order().describe(&schema), table.statistics_files());
    for spec in table.specs() {
        let _ = (spec.describe(&schema), table.partition_types(spec));
    }
    for snapshot in table.snapshots() {
        let _ = table.snapshot_as_of(snapshot.timestamp_ms);
    }
    let _ = table.change_columns(&[ColumnChange::add("n struct<a int>").unwrap()], None);
    let _ = table.change_columns(&[ColumnChange::Drop("a".into())], None);
    let _ = table.change_partitioning(&PartitionTerm::parse_list("bucket(2, a)").unwrap());
    let filter = Filter::from("a > 1 OR a = 0 OR t < '2026-01-01' OR s LIKE 'abc%'");
    let _ = Planner::new(table.into(), schema, &filter, limits());
}

fn seeds() -> [String; 7] {
    let v1 = r#"{"format-version":1,"location":"/t","last-updated-ms":5,"last-column-id":3,
"schema":{"type":"struct","fields":[{"id":1,"name":"a","required":true,"type":"int"},
{"id":2,"name":"t","required":false,"type":"timestamp"},
{"id":3,"name":"s","required":false,"type":"string"}]},
"partition-spec":[{"name":"p","transform":"truncate[4]","source-id":1},
{"name":"q","transform":"hour","source-id":2},{"name":"r","transform":"bucket[2]","source-id":3}],
"properties":{"schema.name-mapping.default":"[{\"field-id\":1,\"names\":[\"a\"]}]"},
"current-snapshot-id":2,"snapshot-log":[{"timestamp-ms":4,"snapshot-id":2}],
"snapshots":[{"snapshot-id":2,"parent-snapshot-id":1,"timestamp-ms":4,"manifests":["m"]}]}"#;
    [
        v1.to_owned(),
        String::from_utf8(TABLE.to_bytes().unwrap()).unwrap(),
        SPEC.to_owned(),
        "days(ts) as d1, bucket[8](at.zip), truncate(at.\"a b\", 3), void(y)".to_owned(),
        "i desc nulls last, month(dt) asc nulls first".to_owned(),
        "a decimal(9, 2) not null default -1.5 comment 'it''s', `b c` map<date, list<fixed(2)>>"
            .to_owned(),
        "at.since struct<on timestamptz default '2026-01-01', id: uuid>".to_owned(),
    ]
}
