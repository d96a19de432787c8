//! Text in aligned columns.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};

use super::printable;

pub(crate) struct Grid {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    pub(crate) fn new(
        header: impl IntoIterator<Item: ToString>,
        rows: impl Iterator<Item: Into<Vec<String>>>,
    ) -> Self {
        Self {
            header: header.into_iter().map(|name| name.to_string()).collect(),
            rows: rows.map(Into::into).collect(),
        }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.add_rows(
            [&self.header]
                .into_iter()
                .chain(&self.rows)
                .map(|row| row.iter().map(|cell| printable(cell))),
        );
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

/// Each row is a measure's name, its value before and its value after.
pub(crate) fn before_and_after(rows: impl IntoIterator<Item = [String; 3]>) -> Grid {
    Grid::new(["", "before", "after"], rows.into_iter())
}
