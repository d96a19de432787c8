//! Converting one block of a CSV or JSON Lines file to Arrow batches with the table's types.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use growler::arrow::array::{RecordBatch, RecordBatchOptions};
use growler::arrow::datatypes::{FieldRef, Schema};
use growler::{Error, Field, Result, Type, arrow_field};

use super::column::ColumnBuilder;
use super::lines::{Block, on_line};
use super::names::{find, tidy};
use super::null_words::is_null_word;
use super::reader::FileReader;
use super::row::{Cell, Fault, Form, Row};
use super::rows::Rows;
use super::shape::{Shape, narrowed, note_shape};
use super::values::ValueReader;
use crate::merge::same_name;
use crate::target::{AbsentKeys, BadRows, Piece, Reject};

/// The value of a column's `index` until some JSON line of the block has a field for the column.
const UNSEEN: usize = usize::MAX;
/// Roughly the memory that an array takes even if it has few values.
const ARRAY_BYTES: usize = 256;

pub(super) struct Batches {
    reader: Arc<FileReader>,
    rows: Rows,
    row: Row,
    /// Whether `row` has been read but not yet added to a batch.
    is_row_pending: bool,
    columns: Vec<Column>,
    /// The position of each column in `columns`, by its name in the table.
    positions: HashMap<String, usize>,
    /// The JSON field names that spell an already matched column differently, such as `ID` after
    /// `id`. Each entry holds the index of the alias's cell, and the column's position in
    /// `columns`.
    aliases: Vec<(usize, usize)>,
    /// The positions in `columns` of an upsert's key columns. A JSON line that lacks one is a bad
    /// row.
    needed: Vec<usize>,
    /// How many of the file's names have been matched to columns.
    matched_names: usize,
    /// The indexes of the cells that have no name and no column. They must be blank or a null word.
    unnamed: Vec<usize>,
    /// Whether to start a new batch when a row has a different set of fields from the row before.
    splits_by_keys: bool,
    /// The shape of every row in the current batch, followed by the shape of `row`. A shape records
    /// which columns and struct fields a row has.
    shapes: [Shape; 2],
    /// The number of rows in the current batch.
    length: usize,
    piece: Piece,
    piece_bytes: usize,
}

/// Why [`Batches::advance`] stopped.
pub(super) enum Step {
    /// The piece holds the last rows of the block.
    Last(Piece),
    /// The piece has reached its memory limit, and the block may have more rows.
    More(Piece),
    /// A value cannot be read until the whole file has been surveyed.
    NeedsSurvey,
}

struct Column {
    /// The index of the column's cell in each row.
    index: usize,
    whole: Field,
    /// The column's Arrow field in the current batch. `whole` has all of a struct's fields, but
    /// this omits those that the batch lacks.
    field: FieldRef,
    builder: ColumnBuilder,
    reader: ValueReader,
    /// Whether the batch that is being built has the column.
    is_given: bool,
}

impl Column {
    fn narrow(&mut self, shape: &mut impl Iterator<Item = bool>) -> Result<()> {
        let given = narrowed(&self.whole, shape);
        self.is_given = given.is_some();
        if let Some(given) = given.filter(|it| matches!(it.ty, Type::Struct(_))) {
            self.field = arrow_field(&given)?.into();
            self.builder = ColumnBuilder::new(&given);
        }
        Ok(())
    }
}

impl Batches {
    pub(super) fn new(reader: Arc<FileReader>, block: Block) -> Result<Self> {
        let FileReader { file, target, names, keeps_empty_rows, .. } = &*reader;
        let is_json = file.layout.is_none();
        let has_structs = target.fields().iter().any(|it| matches!(it.ty, Type::Struct(_)));
        let mut batches = Self {
            rows: Rows::new(file, block, names, *keeps_empty_rows)?,
            row: Row::default(),
            is_row_pending: false,
            columns: Vec::new(),
            positions: HashMap::default(),
            aliases: Vec::new(),
            needed: Vec::new(),
            matched_names: 0,
            unnamed: Vec::new(),
            splits_by_keys: (is_json || has_structs)
                && target.reading.absent_keys == AbsentKeys::Omitted,
            shapes: Default::default(),
            length: 0,
            piece: Piece::default(),
            piece_bytes: 0,
            reader: reader.clone(),
        };
        // For JSON, add the key columns and the required columns now, so that a line that lacks one
        // is a bad row even if no earlier line has had it.
        for field in target.fields().iter().filter(|_| is_json) {
            let is_key = target.reading.keys.iter().any(|key| same_name(key, &field.name));
            let is_required = field.required && field.write_default.is_none();
            if (is_key || (is_required && !batches.splits_by_keys))
                && target.constant(&field.name).is_none()
                && !target.ignores(&field.name)
            {
                batches.needed.extend(is_key.then_some(batches.columns.len()));
                batches.add_column(batches.column(field, UNSEEN, "")?);
            }
        }
        Ok(batches)
    }

    fn add_column(&mut self, column: Column) {
        self.positions.insert(column.whole.name.clone(), self.columns.len());
        self.columns.push(column);
    }

    fn column(&self, field: &Field, index: usize, name: &str) -> Result<Column> {
        let mut field = field.clone();
        if let Some(constant) = self.reader.target.constant(&field.name) {
            field.write_default = Some(constant.as_default.clone());
        }
        let field = &field;
        Ok(Column {
            index,
            whole: field.clone(),
            field: arrow_field(field)?.into(),
            builder: ColumnBuilder::new(field),
            reader: ValueReader::new(self.reader.clone(), index, name, &field.name),
            is_given: !self.splits_by_keys,
        })
    }

    /// Converts rows until the block ends, the piece is full, or a value needs the file's survey.
    pub(super) fn advance(&mut self) -> Result<Step> {
        let most_bytes = 8 * self.reader.file.source().context.block_bytes();
        let mut has_more = true;
        while has_more && self.piece_bytes < most_bytes {
            match self.add_row() {
                Ok(is_added) => has_more = is_added,
                Err(Fault::NeedsSurvey) => {
                    self.is_row_pending = true;
                    return Ok(Step::NeedsSurvey);
                }
                Err(Fault::BadRow(error))
                    if self.reader.target.reading.bad_rows == BadRows::Rejected =>
                {
                    let text = self.rows.source_of(&self.row).to_owned();
                    self.piece_bytes += text.len() + ARRAY_BYTES;
                    self.piece.rejects.push(Reject { line: self.row.line, error, text });
                }
                Err(Fault::BadRow(error) | Fault::BadFile(error)) => {
                    return Err(on_line(self.row.line, error));
                }
            }
        }
        self.end_batch()?;
        self.piece_bytes = 0;
        let piece = Piece { empty_rows: self.rows.take_empty_rows(), ..mem::take(&mut self.piece) };
        Ok(if has_more { Step::More(piece) } else { Step::Last(piece) })
    }

    /// Adds the next row to the batch. A row that fails leaves no values in the batch. Returns
    /// false at the end of the block.
    #[inline]
    fn add_row(&mut self) -> Result<bool, Fault> {
        if !mem::take(&mut self.is_row_pending) && !self.rows.read(&mut self.row)? {
            return Ok(false);
        }
        if self.matched_names < self.names().len() {
            self.match_names().map_err(Fault::BadFile)?;
        }
        if !self.aliases.is_empty() || !self.needed.is_empty() {
            self.check_keys()?;
        }
        if self.splits_by_keys {
            self.follow_shape().map_err(Fault::BadFile)?;
        }
        let row = &self.row;
        let has_value = |cell: Cell| !cell.is_blank() && !is_null_word(cell.text.trim());
        if let Some(index) = self.unnamed.iter().find(|index| has_value(row.cell(**index))) {
            return Err(Fault::BadFile(self.reader.target.schema.unknown(&tidy("", *index))));
        }
        let mut given = self.columns.iter_mut().filter(|it| it.is_given);
        if let Err(fault) =
            given.try_for_each(|it| it.builder.push(row.cell(it.index), &mut it.reader))
        {
            self.columns.iter_mut().for_each(|column| column.builder.truncate(self.length));
            return Err(fault);
        }
        self.length += 1;
        self.piece_bytes += row.text.len() + 8 * (self.columns.len() + 1);
        Ok(true)
    }

    /// Moves the value of each alias to its column's cell, and checks that the row has each of an
    /// upsert's key columns.
    fn check_keys(&mut self) -> Result<()> {
        let row = &mut self.row;
        for (alias, position) in &self.aliases {
            let column = &self.columns[*position];
            match [*alias, column.index].map(|index| row.cell(index).form == Form::Absent) {
                [true, _] => {}
                [false, true] => row.spans.swap(*alias, column.index),
                _ => {
                    return Err(
                        Error::invalid("the input has it twice").in_column(&column.whole.name)
                    );
                }
            }
        }
        let mut needed = self.needed.iter().map(|position| &self.columns[*position]);
        match needed.find(|column| row.cell(column.index).form == Form::Absent) {
            Some(key) => {
                Err(Error::invalid("it is a key, but the row lacks it").in_column(&key.whole.name))
            }
            None => Ok(()),
        }
    }

    fn names(&self) -> &[String] {
        self.rows.keys().unwrap_or(&self.reader.names)
    }

    /// Matches the file's new names to columns. Any JSON line can introduce a new name.
    fn match_names(&mut self) -> Result<()> {
        let reader = self.reader.clone();
        for index in self.matched_names..self.names().len() {
            let name = &self.names()[index];
            if reader.target.ignores(name) {
                continue;
            }
            let field = match find(reader.target.fields(), name, index)? {
                Some(field) => field,
                None if name.trim().is_empty() => {
                    self.unnamed.push(index);
                    continue;
                }
                None => return Err(reader.target.schema.unknown(name.trim())),
            };
            let mut column = self.column(field, index, name)?;
            match self.positions.get(&field.name).copied() {
                Some(at) if self.columns[at].index == UNSEEN => {
                    // The column needs no values for earlier rows. They all lacked it, so they were
                    // bad rows and are not in the batch.
                    self.columns[at] = column;
                    continue;
                }
                Some(at) if reader.file.layout.is_none() => {
                    self.aliases.push((index, at));
                    continue;
                }
                _ => {}
            }
            for _ in 0..if column.is_given { self.length } else { 0 } {
                column.builder.push(Cell::ABSENT, &mut column.reader).map_err(Fault::into_error)?;
            }
            self.piece_bytes += 8 * self.length;
            self.add_column(column);
        }
        self.matched_names = self.names().len();
        Ok(())
    }

    /// Starts a new batch if the row has a different set of fields from the current batch.
    fn follow_shape(&mut self) -> Result<()> {
        let [of_batch, of_row] = &mut self.shapes;
        of_row.clear();
        self.columns.iter().for_each(|it| note_shape(&it.whole, self.row.cell(it.index), of_row));
        if of_row == of_batch {
            return Ok(());
        }
        self.end_batch()?;
        self.shapes.swap(0, 1);
        let mut shape = self.shapes[0].iter().copied();
        self.columns.iter_mut().try_for_each(|column| column.narrow(&mut shape))
    }

    fn end_batch(&mut self) -> Result<()> {
        let length = mem::take(&mut self.length);
        if length == 0 {
            return Ok(());
        }
        let given: Vec<&mut Column> = self.columns.iter_mut().filter(|it| it.is_given).collect();
        self.piece_bytes += ARRAY_BYTES * given.len();
        let schema = Schema::new(Vec::from_iter(given.iter().map(|it| it.field.clone())));
        let arrays = given.into_iter().map(|it| it.builder.finish(it.field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(length));
        let batch = arrays
            .collect::<Result<_, _>>()
            .and_then(|arrays| RecordBatch::try_new_with_options(schema.into(), arrays, &options));
        self.piece.batches.push(self.reader.target.with_constants(batch.map_err(Error::invalid)?)?);
        Ok(())
    }
}
