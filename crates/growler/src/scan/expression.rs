//! Filters in the REST protocol's JSON form.

use growler_format::{Error, PrimitiveType as T, Result, Schema, Value};
use growler_plan::{ColumnFilter, Comparison, Filter, Literal, Predicate, Test};
use serde_json::{Value as Json, json};

/// Replaces every value in a reported filter, since values can be personal data.
const MASK: &str = "(masked)";
/// The most operands that are listed for one AND or OR, and the most values for one IN.
const MAX_PARTS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The JSON describes the filter in a scan report, with its values masked.
    Report,
    /// The JSON lets a server skip files. It must match at least the rows that the filter does.
    Pruning,
}

pub(super) fn to_json(predicate: &Predicate, purpose: Purpose) -> Json {
    let condition = match predicate {
        Predicate::And(parts) => {
            return joined("and", &parts[..parts.len().min(MAX_PARTS)], purpose);
        }
        Predicate::Or(parts) if parts.len() <= MAX_PARTS => return joined("or", parts, purpose),
        Predicate::Condition(condition) => condition,
        other => return json!(*other != Predicate::False),
    };
    let term = &condition.column.name;
    let ty = &condition.column.ty;
    let prunes = purpose == Purpose::Pruning;
    // Send no test of floats or UUIDs. Iceberg Java orders them differently from Growler, and would
    // skip files that match.
    if prunes && (ty.is_floating() || *ty == T::Uuid) {
        return json!(true);
    }
    let shown = |value: &Value| if prunes { value.as_ref().to_json(ty) } else { MASK.into() };
    let unary = |kind| json!({"type": kind, "term": term});
    let binary = |kind, value: &Value| json!({"type": kind, "term": term, "value": shown(value)});
    let set = |kind, values: &[Value]| match prunes && values.len() > MAX_PARTS {
        true => json!(true),
        false => {
            let values = Vec::from_iter(values.iter().take(MAX_PARTS).map(shown));
            json!({"type": kind, "term": term, "values": values})
        }
    };
    let prefix = |kind, prefix: &[u8]| binary(kind, &Value::Bytes(prefix.into()));
    match &condition.test {
        Test::IsNull => unary("is-null"),
        Test::NotNull => unary("not-null"),
        Test::IsNan => unary("is-nan"),
        Test::NotNan => unary("not-nan"),
        Test::Compare(Comparison::Less, value) => binary("lt", value),
        Test::Compare(Comparison::LessOrEqual, value) => binary("lt-eq", value),
        Test::Compare(Comparison::Greater, value) => binary("gt", value),
        Test::Compare(Comparison::GreaterOrEqual, value) => binary("gt-eq", value),
        Test::In(values) if values.len() == 1 => binary("eq", &values[0]),
        Test::NotIn(values) if values.len() == 1 => binary("not-eq", &values[0]),
        Test::In(values) => set("in", values),
        Test::NotIn(values) => set("not-in", values),
        Test::Like(pattern) if !pattern.prefix().is_empty() => {
            prefix("starts-with", pattern.prefix().as_ref())
        }
        Test::NotLike(pattern) if pattern.is_prefix_only() => {
            prefix("not-starts-with", pattern.prefix().as_ref())
        }
        // The REST protocol has no expression for the other tests, so they count as always true.
        _ => json!(true),
    }
}

fn joined(kind: &str, parts: &[Predicate], purpose: Purpose) -> Json {
    match parts {
        [] => json!(kind == "and"),
        [only] => to_json(only, purpose),
        _ => {
            let (left, right) = parts.split_at(parts.len() / 2);
            let [left, right] = [left, right].map(|half| joined(kind, half, purpose));
            json!({"type": kind, "left": left, "right": right})
        }
    }
}

/// Pairs of expressions, each of which is Iceberg's negation of the other.
const OPPOSITES: [[&str; 2]; 9] = [
    ["true", "false"],
    ["and", "or"],
    ["is-null", "not-null"],
    ["is-nan", "not-nan"],
    ["lt", "gt-eq"],
    ["gt", "lt-eq"],
    ["eq", "not-eq"],
    ["in", "not-in"],
    ["starts-with", "not-starts-with"],
];

/// Parses a server's expression, and negates it if `is_negated`. An expression that is not
/// understood is an error, since the server may rely on it to hide rows from this reader.
pub(super) fn from_json(json: &Json, schema: &Schema, is_negated: bool) -> Result<Filter> {
    let given = json.as_bool().map(|it| OPPOSITES[0][usize::from(!it)]).or(json["type"].as_str());
    let given = given.ok_or_else(not_understood)?;
    if given == "not" {
        return from_json(&json["child"], schema, !is_negated);
    }
    let pair = OPPOSITES.iter().find(|pair| pair.contains(&given)).ok_or_else(not_understood)?;
    let kind = pair[usize::from((given == pair[1]) != is_negated)];
    let side = |name| from_json(&json[name], schema, is_negated);
    match kind {
        "true" => Ok(Filter::default()),
        "false" => Ok(!Filter::default()),
        "and" => Ok(side("left")?.and(side("right")?)),
        "or" => Ok(side("left")?.or(side("right")?)),
        _ => condition(kind, json, schema),
    }
}

fn condition(kind: &str, json: &Json, schema: &Schema) -> Result<Filter> {
    let first_of = |names: &[&str]| names.iter().find_map(|name| json.get(name));
    let term = first_of(&["term", "child", "left"]).ok_or_else(not_understood)?;
    let name = term.as_str().or(term["name"].as_str());
    let name = name.or(term["term"].as_str().filter(|_| term["type"] == "reference"));
    let column = match (term["id"].as_i64().and_then(|id| id.try_into().ok()), name) {
        (Some(id), _) => schema.column_by_id(id),
        (None, name) => schema.columns().into_iter().find(|it| Some(&*it.name()) == name),
    };
    let column = column.ok_or_else(not_understood)?;
    let ty = column.field.ty.as_primitive().ok_or_else(not_understood)?;
    let literal = |json: &Json| match json.get("value").unwrap_or(json) {
        Json::Null | Json::Object(_) | Json::Array(_) => Err(not_understood()),
        plain => Ok(Literal::stored(ty, Value::from_json(ty, plain)?.as_ref())),
    };
    let operand = first_of(&["value", "right"]).unwrap_or(&Json::Null);
    let value = || literal(operand);
    let prefix = || operand.get("value").unwrap_or(operand).as_str().ok_or_else(not_understood);
    let values = || {
        let list = json["values"].get("values").unwrap_or(&json["values"]).as_array();
        list.ok_or_else(not_understood)?.iter().map(literal).collect::<Result<Vec<_>>>()
    };
    let path = column.parents.iter().chain([&column.field]).map(|field| field.name.clone());
    let path = Vec::from_iter(path);
    let col = || ColumnFilter::from_path(path.clone());
    // Iceberg's negative tests match null, unlike SQL's.
    let unless = |filter: Filter| (!filter).or(col().is_null());
    Ok(match kind {
        "is-null" => col().is_null(),
        "not-null" => col().is_not_null(),
        "is-nan" => col().is_nan(),
        "not-nan" => unless(col().is_nan()),
        "lt" => col().lt(value()?),
        "lt-eq" => col().le(value()?),
        "gt" => col().gt(value()?),
        "gt-eq" => col().ge(value()?),
        "eq" => col().eq(value()?),
        "not-eq" => unless(col().eq(value()?)),
        "in" => col().is_in(values()?),
        "not-in" => unless(col().is_in(values()?)),
        "starts-with" => col().starts_with(prefix()?),
        _ => unless(col().starts_with(prefix()?)),
    })
}

fn not_understood() -> Error {
    Error::unsupported("the catalog's plan has a filter that Growler does not understand")
}
