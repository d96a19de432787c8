//! The charts in the HTML report of `Table::doctor`: partition sizes, file sizes and column bounds.
//!
//! Each chart is an SVG that stretches to fit the page. Axis labels are HTML, so they do not
//! stretch.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use growler_format::words::{count, size};
use growler_format::{PartitionField, PrimitiveType, Value};

use super::inventory::{ColumnInfo, FileInfo, Inventory};
use super::page::Escaped;

const MAX_BARS: usize = 250;
const MAX_MAPS: usize = 100;
const MAX_LABEL_CHARACTERS: usize = 16;

struct Bar {
    height: u64,
    label: String,
    amount: String,
    is_small: bool,
}

pub(super) fn partition_sizes(f: &mut Formatter<'_>, inventory: &Inventory) -> fmt::Result {
    let mut by_time: BTreeMap<(i32, Option<&Value>), (String, u64)> = BTreeMap::new();
    let mut is_by_time = false;
    for file in &inventory.files {
        let (name, value) = match leading_field(inventory, file) {
            Some((field, ty, value)) => {
                is_by_time |= field.transform.is_temporal() || ty == PrimitiveType::Date;
                (field.display(&ty, value.map(Value::as_ref)), value)
            }
            None => ("not partitioned".to_owned(), None),
        };
        let (_, bytes) = by_time.entry((file.spec_id, value)).or_insert((name, 0));
        *bytes += file.bytes;
    }
    let sizes: Vec<(String, u64)> = by_time.into_values().collect();
    let per_bar = sizes.len().div_ceil(MAX_BARS);
    let bars = sizes.chunks(per_bar).map(|group| {
        let height = group.iter().map(|(_, bytes)| bytes).sum::<u64>() / group.len() as u64;
        let (first_name, _) = &group[0];
        Bar { height, label: first_name.clone(), amount: size(height), is_small: false }
    });
    let note = match per_bar {
        1 => "A bar for each value that has rows".to_owned(),
        _ => format!("A bar for the mean of each {per_bar} values that have rows"),
    };
    let title = if is_by_time { "Partition sizes over time" } else { "Partition sizes" };
    bar_chart(f, title, &note, &bars.collect::<Vec<_>>())
}

/// Returns the partition field to chart `file` by, with the field's type and the file's value. That
/// is the spec's first date or time field, or its first field if it has no such field.
fn leading_field<'a>(
    inventory: &'a Inventory,
    file: &'a FileInfo,
) -> Option<(&'a PartitionField, PrimitiveType, Option<&'a Value>)> {
    let spec =
        inventory.metadata.spec_by_id(file.spec_id).ok().filter(|it| !it.is_unpartitioned())?;
    let fields =
        spec.fields.iter().zip(inventory.metadata.partition_types(spec)).zip(&file.partition);
    let fields = fields.map(|((field, ty), value)| (field, ty, value.as_ref()));
    fields.min_by_key(|(field, ty, _)| !field.transform.is_temporal() && *ty != PrimitiveType::Date)
}

pub(super) fn file_sizes(f: &mut Formatter<'_>, inventory: &Inventory) -> fmt::Result {
    let class = |bytes: u64| bytes.max(1024).ilog2();
    let mut files = BTreeMap::from([(class(0), 0), (class(inventory.target_bytes), 0)]);
    inventory.files.iter().for_each(|file| *files.entry(class(file.bytes)).or_default() += 1);
    let classes = class(0)..=files.keys().copied().max().unwrap_or(0);
    let bars = classes.map(|class| {
        let height = files.get(&class).copied().unwrap_or(0);
        let is_small = 1 << class < inventory.small_bytes();
        Bar { height, label: size(1 << class), amount: count(height, "file"), is_small }
    });
    let note =
        format!("Each bar spans a doubling, and orange is under {}", size(inventory.small_bytes()));
    bar_chart(f, "File sizes", &note, &bars.collect::<Vec<_>>())
}

fn bar_chart(f: &mut Formatter<'_>, title: &str, note: &str, bars: &[Bar]) -> fmt::Result {
    let Some(tallest) = bars.iter().max_by_key(|bar| bar.height) else { return Ok(()) };
    writeln!(f, "<h2>{title}</h2>\n<p class=note>{note}. The tallest is {}.</p>", tallest.amount)?;
    open_svg(f, title, bars.len().max(8), 100)?;
    let visible = bars.iter().enumerate().filter(|(_, bar)| bar.height > 0);
    for (x, Bar { height, label, amount, is_small }) in visible {
        let height = (96.0 * *height as f64 / tallest.height as f64).max(1.5);
        writeln!(
            f,
            r#"<rect x="{x}.1" y="{:.1}" width=".8" height="{height:.1}"{}><title>{}: {amount}</title></rect>"#,
            100.0 - height,
            if *is_small { " class=small" } else { "" },
            Escaped(label)
        )?;
    }
    let labels = [0, bars.len() / 2, bars.len() - 1].map(|position| bars[position].label.as_str());
    close_svg(f, if bars.len() < 8 { &labels[..1] } else { &labels })
}

pub(super) fn bounds(f: &mut Formatter<'_>, inventory: &Inventory) -> fmt::Result {
    let files: Vec<&FileInfo> = inventory.files.iter().filter(|file| file.is_mapped).collect();
    let which = match files.len() == inventory.files.len() {
        true => "each file".to_owned(),
        false => format!("each of {} files, picked evenly,", files.len()),
    };
    writeln!(
        f,
        "<h2>Bounds of files</h2>\n<p class=note>A line for {which} in order of partition. A filter \
            skips the files whose line it misses: a staircase prunes well, and a solid block not at \
            all. The scale leaves out the outer 1% of rows.</p>\n<div class=maps>"
    )?;
    for column in inventory.columns.iter().take(MAX_MAPS) {
        writeln!(f, "<figure><figcaption>{}</figcaption>", Escaped(&column.name))?;
        bounds_map(f, inventory, column, &files)?;
        writeln!(f, "</figure>")?;
    }
    writeln!(f, "</div>")
}

fn bounds_map(
    f: &mut Formatter<'_>,
    inventory: &Inventory,
    column: &ColumnInfo,
    files: &[&FileInfo],
) -> fmt::Result {
    let bounded =
        || files.iter().filter_map(|file| Some((file.bounds.get(&column.id)?, file.rows)));
    let mut lowers: Vec<_> = bounded().map(|([lower, _], rows)| (lower, rows)).collect();
    let mut uppers: Vec<_> = bounded().map(|([_, upper], rows)| (upper, rows)).collect();
    lowers.sort_unstable();
    uppers.sort_unstable_by(|a, b| b.cmp(a));
    open_svg(f, &column.name, 100, files.len())?;
    let Some((lowest, highest)) = past_outliers(&lowers).zip(past_outliers(&uppers)) else {
        return close_svg(f, &["no bounds"]);
    };
    // A lower bound of zero is stored as -0.0. Adding 0.0 makes it print without the sign.
    let text = |value: &Value| match value {
        Value::Float(number) => Value::Float(number + 0.0).as_ref().to_text(&column.ty),
        _ => value.as_ref().to_text(&column.ty),
    };
    for (y, file) in files.iter().enumerate() {
        let Some(ends) = file.bounds.get(&column.id) else { continue };
        let place =
            |end: &Value| 100.0 * end.as_ref().place_between(lowest.as_ref(), highest.as_ref());
        let [from, to] = if lowest == highest { [0.0, 100.0] } else { ends.each_ref().map(place) };
        writeln!(
            f,
            r#"<rect x="{:.1}" y="{y}" width="{:.1}" height=".9"><title>{} to {} {}</title></rect>"#,
            from.min(99.0),
            (to - from).max(1.0),
            Escaped(&text(&ends[0])),
            Escaped(&text(&ends[1])),
            Escaped(&inventory.partition_name(file))
        )?;
    }
    let length =
        if column.ty.ticks_per_microsecond().is_some() { 10 } else { MAX_LABEL_CHARACTERS };
    let [from, to] =
        [lowest, highest].map(|end| text(end).chars().take(length).collect::<String>());
    close_svg(f, &[&from, &to])
}

/// Returns the first of the sorted `bounds` that is not an outlier. Each bound is paired with its
/// file's row count. The outliers are the leading bounds whose files together hold at most 1% of
/// the rows.
fn past_outliers<'a>(bounds: &[(&'a Value, u64)]) -> Option<&'a Value> {
    let few = bounds.iter().map(|(_, rows)| rows).sum::<u64>() / 100;
    let mut seen = 0;
    let found = bounds.iter().find(|(_, rows)| {
        seen += rows;
        seen > few
    });
    found.or(bounds.first()).map(|(bound, _)| *bound)
}

fn open_svg(f: &mut Formatter<'_>, label: &str, width: usize, height: usize) -> fmt::Result {
    writeln!(
        f,
        r#"<svg viewBox="0 0 {width} {height}" preserveAspectRatio="none" role="img" aria-label="{}">"#,
        Escaped(label)
    )
}

fn close_svg(f: &mut Formatter<'_>, axis: &[&str]) -> fmt::Result {
    write!(f, "</svg>\n<div class=axis>")?;
    axis.iter().try_for_each(|label| write!(f, "<span>{}</span>", Escaped(label)))?;
    writeln!(f, "</div>")
}
