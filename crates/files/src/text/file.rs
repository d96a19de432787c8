//! An open CSV or JSON Lines file, which can be cut into blocks any number of times.

use std::sync::{Arc, Mutex, PoisonError};

use growler::{Error, Result};

use super::csv::CsvBlocks;
use super::layout::Layout;
use super::lines::{Block, Lines, count_lines, last_line_end};
use super::survey::Survey;
use crate::context::Results;
use crate::options::Format;
use crate::source::{Contents, Source};

/// The assumed ratio of a text file's decompressed size to its compressed size.
const COMPRESSION_RATIO: u64 = 8;

pub(crate) struct TextFile {
    contents: Contents,
    /// The layout of a CSV file, or `None` for JSON Lines.
    pub(super) layout: Option<Arc<Layout>>,
    /// Whether this is a JSON Lines file without rows. An empty CSV file fails to open.
    pub(crate) is_blank: bool,
    survey: Mutex<Option<Arc<Survey>>>,
}

impl TextFile {
    /// Opens the file, and detects its format from its first line if `format` is `None`. The call
    /// blocks its thread.
    pub(crate) fn open(contents: Contents, format: Option<Format>) -> Result<Self> {
        let options = &contents.source.context.options;
        let open = || Lines::open(contents.bytes()?, options);
        let first_row = || {
            let mut lines = open()?;
            lines.skip(options.skip_lines.unwrap_or(0))?;
            while lines.first_line()?.trim().is_empty() && !lines.peek(1)?.is_empty() {
                let blank = lines.peek(1)?;
                let blank = count_lines(&blank[..blank.len() - blank.trim_start().len()]);
                lines.skip(lines.next_line() + blank - 1)?;
            }
            Ok::<_, Error>(lines.first_line()?.trim().chars().take(2).collect::<String>())
        };
        let start = if format == Some(Format::Csv) { String::new() } else { first_row()? };
        let starts_as_json = start.starts_with('{') || ["[{", "["].contains(&&*start);
        let is_json = format.map_or(starts_as_json, |format| format == Format::Jsonl);
        let layout =
            if is_json { None } else { Some(Layout::detect(open()?, &contents.source)?.into()) };
        contents.forget_head();
        Ok(Self {
            contents,
            layout,
            is_blank: is_json && start.is_empty(),
            survey: Mutex::default(),
        })
    }

    pub(crate) fn source(&self) -> &Arc<Source> {
        &self.contents.source
    }

    /// Estimates the size of the file's text.
    pub(crate) fn text_bytes(&self) -> u64 {
        self.contents.size().saturating_mul(if self.contents.is_compressed() {
            COMPRESSION_RATIO
        } else {
            1
        })
    }

    pub(super) fn separator(&self) -> Option<u8> {
        self.layout.as_ref().map(|layout| layout.dialect.separator)
    }

    /// Starts one pass over the file's rows.
    pub(super) fn blocks(self: &Arc<Self>) -> Results<Block> {
        let file = self.clone();
        self.source().context.in_background(1, move || {
            let context = &file.source().context;
            let mut lines = Lines::open(file.contents.bytes()?, &context.options)?;
            let mut next: Box<dyn FnMut() -> Result<Option<Block>>> = match &file.layout {
                Some(layout) => {
                    lines.skip(layout.lines_above_rows)?;
                    let mut blocks = CsvBlocks::new(lines, layout.dialect, file.source());
                    Box::new(move || blocks.next())
                }
                None => {
                    lines.skip(context.options.skip_lines.unwrap_or(0))?;
                    let block_bytes = context.block_bytes();
                    Box::new(move || lines.take(block_bytes, last_line_end))
                }
            };
            Ok(std::iter::from_fn(move || next().transpose()))
        })
    }

    /// The file's survey, if it has been taken and kept.
    pub(super) fn known_survey(&self) -> Option<Arc<Survey>> {
        self.survey.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn keep_survey(&self, survey: Option<Arc<Survey>>) {
        *self.survey.lock().unwrap_or_else(PoisonError::into_inner) = survey;
    }
}
