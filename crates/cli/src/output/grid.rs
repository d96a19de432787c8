//! Printing rows of text as a grid of aligned columns.

use std::fmt;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

use super::printable;

const PAGE_ROWS: usize = 1000;

pub(crate) struct Grid {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    pub(crate) fn new(
        header: impl IntoIterator<Item: ToString>,
        rows: impl Iterator<Item: Into<Vec<String>>>,
    ) -> Self {
        let header = header.into_iter().map(|name| name.to_string()).collect();
        Self { header, rows: rows.map(Into::into).collect() }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        let rows = [&self.header].into_iter().chain(&self.rows);
        table.add_rows(rows.map(|row| row.iter().map(|cell| printable(cell))));
        for (index, column) in table.column_iter_mut().enumerate() {
            let is_amount = |cell: &String| {
                cell.is_empty()
                    || cell == "null"
                    || cell.split(' ').next().is_some_and(|it| it.parse::<f64>().is_ok())
            };
            column.set_padding((0, 2));
            if self.rows.iter().filter_map(|row| row.get(index)).all(is_amount) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        f.write_str(&table.trim_fmt())
    }
}

/// Prints rows as a series of grids of up to `PAGE_ROWS` rows. This bounds memory, since a grid
/// must hold all its rows to find the column widths.
pub(crate) struct Pages<W> {
    out: W,
    page: Grid,
}

impl<W: Write> Pages<W> {
    pub(super) fn new(out: W, header: Vec<String>) -> Self {
        Self { out, page: Grid { header, rows: Vec::new() } }
    }

    pub(super) fn push(&mut self, row: Vec<String>) -> io::Result<()> {
        if self.page.rows.len() == PAGE_ROWS {
            writeln!(self.out, "{}", self.page)?;
            self.page.rows.clear();
        }
        self.page.rows.push(row);
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        writeln!(self.out, "{}", self.page)?;
        self.out.flush()
    }
}

/// Builds a grid whose rows each hold a measure's name, its value before and its value after.
pub(crate) fn before_and_after(rows: impl IntoIterator<Item = [String; 3]>) -> Grid {
    Grid::new(["", "before", "after"], rows.into_iter())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_of_rows_has_one_header() {
        let mut text = Vec::new();
        let mut pages = Pages::new(&mut text, vec!["id".to_owned()]);
        (0..=PAGE_ROWS).for_each(|row| pages.push(vec![row.to_string()]).unwrap());
        pages.finish().unwrap();
        let text = String::from_utf8(text).unwrap();
        assert_eq!((text.matches("id").count(), text.lines().count()), (2, PAGE_ROWS + 3));
    }
}
