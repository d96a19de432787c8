//! Filter text: parsed, bound, projected onto partitions, evaluated and printed.

#![no_main]

use std::sync::LazyLock;

use growler_format::manifest::DataFile;
use growler_format::{PrimitiveType, Value};
use growler_fuzz::{COLUMNS, TABLE, entry, limits, seed, values};
use growler_plan::{BoundColumn, Filter, Planner, Projection, Statistics, Summary, Verdict};

static FILE: LazyLock<DataFile> = LazyLock::new(|| entry().file);
static ROW: LazyLock<Row> = LazyLock::new(|| Row(values()));

struct Row(Vec<(PrimitiveType, Value)>);

impl Statistics for Row {
    fn summary(&self, column: &BoundColumn) -> Summary<'_> {
        Summary::constant(self.0.get(column.id as usize - 1).map(|(_, value)| value.as_ref()))
    }
}

libfuzzer_sys::fuzz_target!(init: seed(seeds()), |input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    let filter = Filter::from(text).at(1_780_000_000_000);
    let Ok(planner) = Planner::new(TABLE.clone(), TABLE.schema().clone(), &filter, limits()) else {
        return;
    };
    let projection = Projection::new(planner.filter(), TABLE.spec());
    let _ = (planner.filter().to_string(), projection.inclusive().to_string());
    let is_kept = planner.may_match(&FILE);
    assert!(is_kept || planner.filter().evaluate(&*ROW) != Verdict::All, "a match was pruned");
});

fn seeds() -> impl Iterator<Item = String> {
    let compared = COLUMNS.iter().map(|(name, _, value)| format!("{name} >= '{value}'"));
    let others = [
        "NOT (i IN (1, -7, NULL) OR l BETWEEN 1 AND 9e9) AND b IS NOT TRUE",
        "s LIKE 'gr_%' ESCAPE '!' OR s NOT ILIKE '%E' OR starts_with(s, 'g')",
        "isnan(f) OR d != -0.0 OR m IS DISTINCT FROM w OR i < l",
        "at.zip IS NULL AND at.\"a b\" = 'x' AND tags IS NOT NULL",
        "year(ts) = 2026 AND month(dt) IN (3, 4) AND extract(hour FROM tz) < 12",
        "date_trunc('week', tz) <= TIMESTAMP '2026-03-01 00:00:00' AND date(ns) = DATE '2026-03-01'",
        "tz > now() - INTERVAL '7 days' AND dt + INTERVAL 1 MONTH < current_date",
        "CAST(tz AT TIME ZONE 'Europe/Oslo' AS date) = '2026-03-01' OR i::double > 1.5",
        "i * 3 + 1 < 10 AND l / 7 > 2 AND -m <= 5 - w AND i % 2 = -1",
        "lower(s) = 'a' OR upper(s) > 'G' OR substring(s, 1, 2) = 'gr' OR length(s) = 5",
        "abs(i) = 7 AND floor(d) < 0 AND round(m) = 12 AND coalesce(l, 0) > 0",
        "y = X'0102ff' AND bucket(4, l) = 1 AND truncate(10, i) = -10",
    ];
    compared.chain(others.map(str::to_owned))
}
