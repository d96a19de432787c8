//! The 22 queries, from `tpchgen`'s templates and the parameters with which TPC-H validates them.

use serde_json::{Value, json};
use tpchgen::q_and_a::{answers_sf1, queries};

use crate::Result;

/// Each query's parameters, and the rows that it is limited to.
const PARAMETERS: [(&str, Option<usize>); 22] = [
    ("90", None),
    ("15,BRASS,EUROPE", Some(100)),
    ("BUILDING,1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA,1994-01-01", None),
    ("1994-01-01,0.06,24", None),
    ("FRANCE,GERMANY", None),
    ("BRAZIL,AMERICA,ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY,0.0001", None),
    ("MAIL,SHIP,1994-01-01", None),
    ("special,requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9", None),
    ("Brand#23,MED BOX", None),
    ("300", Some(100)),
    ("Brand#12,Brand#23,Brand#34,1,10,20", None),
    ("forest,1994-01-01,CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13,31,23,29,30,18,17", None),
];

/// Each query's `sql`, and the `rows` of TPC-H's own answer at scale factor 1.
pub(crate) fn all() -> Result<Vec<Value>> {
    let query = |(number, (parameters, limit)): (i32, (&str, Option<usize>))| {
        let mut sql = as_one_statement(queries::query(number).ok_or("no such query")?);
        // From the last, since `:10` starts with `:1`.
        for (index, value) in Vec::from_iter(parameters.split(',')).iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), value);
        }
        sql.extend(limit.map(|rows| format!(" limit {rows}")));
        let answer = answers_sf1::answer(number).ok_or("no such answer")?;
        Ok(json!({"sql": sql, "rows": answer.trim().lines().count() - 1}))
    };
    (1..).zip(PARAMETERS).map(query).collect()
}

/// Makes a common table of Q15's view, and drops the precision of Q1's interval.
fn as_one_statement(template: &str) -> String {
    let template = template.replace(":s", "").replace("day (3)", "day");
    match Vec::from_iter(template.trim().split(';'))[..] {
        [view, query, _drop, _] => {
            let view = view.replacen("create view", "with", 1).replacen(") as", ") as (", 1);
            format!("{view}) {query}")
        }
        _ => template.replace(';', ""),
    }
}
