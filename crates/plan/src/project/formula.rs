//! Projecting a test of a function, such as `hour(ts) >= 9`, onto a partition spec. Each column in
//! the test is replaced by a partition field derived from that column.

use growler_format::{PartitionSpec, Transform};

use crate::condition::BoundColumn;
use crate::formula::{Computed, Formula, Node, Unit};
use crate::predicate::Predicate;

/// Projects `computed` onto `spec`. Returns `None` if no partition field constrains its columns.
pub(super) fn project(computed: &Computed, spec: &PartitionSpec) -> Option<Predicate> {
    let formula = substitute(&computed.formula, spec);
    (!formula.columns().is_empty()).then(|| Predicate::computed(formula, computed.test.clone()))
}

fn substitute(formula: &Formula, spec: &PartitionSpec) -> Formula {
    let node = match &formula.node {
        Node::Column(column) => finest_field(spec, column),
        Node::Call(function, arguments) => {
            Node::Call(function.clone(), arguments.iter().map(|it| substitute(it, spec)).collect())
        }
        other => other.clone(),
    };
    Formula { ty: formula.ty.clone(), node }
}

/// The field of `spec` that narrows down the value of `source` the most.
fn finest_field(spec: &PartitionSpec, source: &BoundColumn) -> Node {
    let fields = spec.fields.iter().filter(|field| field.source_id == Some(source.id));
    let usable = fields.filter_map(|field| {
        let unit = match field.transform {
            Transform::Identity => None,
            Transform::Hour => Some(Unit::Hour),
            Transform::Day => Some(Unit::Day),
            Transform::Month => Some(Unit::Month),
            Transform::Year => Some(Unit::Year),
            _ => return None,
        };
        Some((unit, source.as_partition_field(field)?))
    });
    match usable.min_by_key(|(unit, _)| *unit) {
        Some((None, field)) => Node::Column(field),
        Some((Some(unit), field)) => Node::Within(unit, field),
        None => Node::Any(source.name.clone()),
    }
}
