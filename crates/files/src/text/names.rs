//! Matching the names in a text file to a table's columns.

use growler::{Error, Field, PrimitiveType, Result, Schema};
use growler_format::words::count;

use super::layout::{HeaderDoubt, Layout};
use super::lines::on_line;
use super::row::shortened;
use crate::source::Source;

/// Returns a name for each of a CSV file's columns, to be looked up in `known`. The names come from
/// the file's header. If it has none, they come from `known`, by position.
pub(super) fn names_among(
    layout: &Layout,
    source: &Source,
    known: &[Field],
) -> Result<Vec<String>> {
    let options = &source.context.options;
    if options.no_header && !known.is_empty() {
        return names_by_position(layout.names.len(), source, known);
    }
    let is_known = |name: &String| !matches!(Schema::position(known, name.trim()), Ok(None));
    // If any name in the row is a known column, accept the row as the header despite the doubt.
    match layout.doubt {
        Some(doubt)
            if !(options.header || options.no_header || layout.names.iter().any(is_known)) =>
        {
            Err(doubtful_header(layout, doubt, source))
        }
        _ => Ok(layout.names.to_vec()),
    }
}

/// Gives the columns of a headerless file the names of the `known` columns, in order. `fields` is
/// the file's number of columns. If `known` has more, the names that `name=value` folders supply
/// are left out first.
fn names_by_position(fields: usize, source: &Source, known: &[Field]) -> Result<Vec<String>> {
    let mut names: Vec<String> = known.iter().map(|field| field.name.clone()).collect();
    if names.len() > fields {
        names.retain(|name| !source.folder_columns.iter().any(|it| it.is_named(name)));
    }
    if names.len() > fields {
        return Err(Error::invalid(format!(
            "it has no header and {}, which does not tell which of the {} columns it lacks",
            count(fields as u64, "field"),
            names.len()
        )));
    }
    names.resize(fields, String::new());
    Ok(names)
}

fn doubtful_header(layout: &Layout, doubt: HeaderDoubt, source: &Source) -> Error {
    let wording = source.context.options.wording;
    let [header, no_header] = ["header", "no_header"].map(|name| wording.of(name));
    match doubt {
        HeaderDoubt::LooksLikeData { column } => {
            let value = match layout.names.get(column).map_or("", |name| name.trim()) {
                "" => format!("the empty field {}", column + 1),
                name => format!("`{}`", shortened(name)),
            };
            let above = layout.lines_above_header;
            let skip = match above > layout.lines_skipped {
                true => format!(" with {}", wording.set("skip_lines", above)),
                false => String::new(),
            };
            let cause = format!(
                "{value} looks like a value and not a column's name; give {no_header}{skip} if this \
                 line is a row, or {header} if it names the columns"
            );
            on_line(above + 1, Error::invalid(cause))
        }
        HeaderDoubt::UnmarkedTitle => {
            let above = layout.lines_above_header;
            let [start_here, start_above] =
                [above, layout.lines_skipped].map(|it| wording.set("skip_lines", it));
            let cause = format!(
                "it has more fields than the lines above it; give {start_here} if it names the \
                 columns, or {start_above} if the first line does"
            );
            on_line(above + 1, Error::invalid(cause))
        }
        HeaderDoubt::SecondHeader { line } => {
            let [start_here, start_below] =
                [line - 1, line].map(|it| wording.set("skip_lines", it));
            let cause = format!(
                "it looks like a second line of the header; give {start_here} if it names the \
                 columns, {start_below} with {no_header} to leave it out, or {header} to store it"
            );
            on_line(line, Error::invalid(cause))
        }
    }
}

/// Finds the field in `fields` for the file's column called `name`, which is at position `index` in
/// the file.
pub(super) fn find<'a>(fields: &'a [Field], name: &str, index: usize) -> Result<Option<&'a Field>> {
    if let Some(field) = fields.get(index).filter(|field| field.name == name) {
        return Ok(Some(field));
    }
    let position = match Schema::position(fields, name)? {
        None => Schema::position(fields, &tidy(name, index))?,
        found => found,
    };
    Ok(position.map(|position| &fields[position]))
}

/// Returns the indexes in `names` of the columns whose type in `fields` is `string`.
pub(super) fn text_columns(fields: &[Field], names: &[String]) -> Vec<usize> {
    let is_text = |index: &usize| {
        let field = find(fields, &names[*index], *index).ok().flatten();
        field.is_some_and(|field| field.ty.as_primitive() == Some(&PrimitiveType::String))
    };
    (0..names.len()).filter(is_text).collect()
}

/// Returns the name that a new table gives the file's column at `index`.
pub(super) fn tidy(name: &str, index: usize) -> String {
    match name.trim() {
        "" => format!("column_{}", index + 1),
        trimmed => trimmed.to_owned(),
    }
}
