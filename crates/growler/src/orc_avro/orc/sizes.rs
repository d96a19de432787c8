//! Estimating the memory that the columns of an ORC stripe take once decoded.

use orc_rust::proto::Type;
use orc_rust::proto::r#type::Kind;

use super::lengths::Lengths;
use crate::batch::ColumnSize;

/// The approximate size of a decoded value, not counting its text.
const VALUE_BYTES: u64 = 8;

/// Estimates the decoded size of each of `columns`. Each is given as its position in `types`, the
/// totals of its stream of lengths, and whether it is dictionary-encoded, in which case the lengths
/// are those of the dictionary's entries. A parent must come before its children.
pub(super) fn column_sizes(
    types: &[Type],
    columns: impl Iterator<Item = (usize, Lengths, bool)>,
    rows: u64,
) -> Vec<ColumnSize> {
    let mut counts = vec![rows; types.len()];
    let size = |(column, lengths, is_dictionary): (usize, Lengths, bool)| {
        let values = counts[column];
        let is_repeated = matches!(types[column].kind(), Kind::List | Kind::Map);
        for child in &types[column].subtypes {
            counts[*child as usize] = if is_repeated { lengths.sum } else { values };
        }
        let texts = if is_repeated { Lengths::default() } else { lengths };
        let (text, most_text) = match is_dictionary {
            true => (values.saturating_mul(texts.sum / texts.count.max(1)), None),
            false if values > rows => (texts.sum, Some(texts.sum)),
            false => (texts.sum, Some(texts.densest)),
        };
        let bytes = values.saturating_mul(VALUE_BYTES).saturating_add(text);
        ColumnSize { values, bytes, most_text, longest: texts.longest }
    };
    columns.map(size).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dictionarys_text_counts_for_each_element_of_a_list() {
        let ty = |kind: Kind, subtypes: &[u32]| Type {
            kind: Some(kind.into()),
            subtypes: subtypes.to_vec(),
            ..Type::default()
        };
        let types = [ty(Kind::Struct, &[1]), ty(Kind::List, &[2]), ty(Kind::String, &[])];
        let lists = Lengths { count: 10, sum: 500, longest: 50, densest: 500 };
        let texts = Lengths { count: 2, sum: 4000, longest: 3000, densest: 4000 };
        let sizes = column_sizes(&types, [(1, lists, false), (2, texts, true)].into_iter(), 10);
        let found = Vec::from_iter(sizes.iter().map(|it| (it.values, it.bytes, it.longest)));
        assert_eq!(found, [(10, 80, 0), (500, 500 * 2008, 3000)]);
    }
}
