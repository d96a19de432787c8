//! Decoding a text file, and cutting it into blocks of whole rows that threads can parse
//! independently. Bytes that are invalid in the file's encoding are an error.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, UTF_8};
use growler::{Error, Result};
use memchr::{memchr, memchr_iter, memchr2_iter, memrchr2};

use crate::options::{ReadOptions, Wording};
use crate::source::read_error;

const CHUNK_BYTES: usize = 128 << 10;
/// The size limit of a row. Without it, an unclosed quote could pull a whole file into memory.
pub(super) const MAX_ROW_BYTES: usize = 256 << 20;
/// [`Lines::peek`] stops at this many bytes, even if it has fewer lines than were asked for.
const PEEKED_BYTES: usize = 4 << 20;

/// Whole rows of a file. The text ends in a line break.
#[derive(Default)]
pub(super) struct Block {
    pub(super) text: String,
    pub(super) first_line: u64,
    /// Whether this is the last block of a CSV file, and so may end in a footer.
    pub(super) has_footer: bool,
}

pub(super) struct Lines {
    bytes: Box<dyn Read + Send>,
    decoder: Decoder,
    chunk: Vec<u8>,
    /// What has been decoded and not yet taken. It starts at the start of a line.
    text: String,
    /// The number of the first line of `text`. The file's first line is 1.
    next_line: u64,
    has_ended: bool,
    wording: Wording,
}

impl Lines {
    /// Starts to read `bytes`. A byte-order mark decides the encoding. Without one, `options` does.
    pub(super) fn open(bytes: Box<dyn Read + Send>, options: &ReadOptions) -> Result<Self> {
        let mut lines = Self {
            bytes,
            decoder: options.encoding.unwrap_or(UTF_8).new_decoder(),
            chunk: Vec::new(),
            text: String::new(),
            next_line: 1,
            has_ended: false,
            wording: options.wording,
        };
        // UTF-16 text can pass as valid UTF-8 with a NUL beside each letter, so a NUL in the first
        // line suggests a wrong encoding.
        match lines.first_line()?.contains('\0') {
            true => Err(on_line(1, stray_nul(options.wording))),
            false => Ok(lines),
        }
    }

    pub(super) fn next_line(&self) -> u64 {
        self.next_line
    }

    /// Returns the next line without taking it, and without its line break.
    pub(super) fn first_line(&mut self) -> Result<&str> {
        Ok(self.peek(1)?.split(['\r', '\n']).next().unwrap_or_default())
    }

    /// Returns at least the next `lines` lines without taking them. Returns fewer if the file ends
    /// first, or if they are very long.
    pub(super) fn peek(&mut self, lines: u64) -> Result<&str> {
        loop {
            let end = last_line_end(self.settled_text());
            let is_large = end > 0 && self.text.len() >= PEEKED_BYTES;
            if self.has_ended || is_large || count_lines(&self.text[..end]) >= lines {
                return Ok(&self.text[..end]);
            }
            self.decode_more()?;
        }
    }

    /// Drops lines until the first `lines` lines of the file are gone, counting any already
    /// consumed.
    pub(super) fn skip(&mut self, lines: u64) -> Result<()> {
        while self.next_line <= lines {
            let wanted = usize::try_from(lines - self.next_line + 1).unwrap_or(usize::MAX);
            let Some((index, end)) = line_ends(self.peek(1)?).take(wanted).enumerate().last()
            else {
                break;
            };
            self.text.drain(..end);
            self.next_line += index as u64 + 1;
        }
        Ok(())
    }

    /// Takes about `bytes` of whole rows, or `None` at the end of the file. `last_row_end` returns the
    /// length of the whole rows at the start of a text.
    pub(super) fn take(
        &mut self,
        bytes: usize,
        last_row_end: impl Fn(&str) -> usize,
    ) -> Result<Option<Block>> {
        self.decode_to(bytes)?;
        let end = loop {
            match if self.has_ended { self.text.len() } else { last_row_end(self.settled_text()) } {
                0 if self.has_ended => return Ok(None),
                0 => self.decode_more()?,
                end => break end,
            }
        };
        let mut rest = String::with_capacity(if self.has_ended {
            0
        } else {
            self.text.capacity().min(2 * bytes)
        });
        rest.push_str(&self.text[end..]);
        let mut text = std::mem::replace(&mut self.text, rest);
        text.truncate(end);
        let first_line = self.next_line;
        self.next_line += count_lines(&text);
        Ok(Some(Block { text, first_line, has_footer: false }))
    }

    /// Returns the decoded text without a final CR, which may yet prove to be half of a CRLF.
    fn settled_text(&self) -> &str {
        self.text.strip_suffix('\r').filter(|_| !self.has_ended).unwrap_or(&self.text)
    }

    /// Decodes until `text` is twice as long. Doubling keeps the total time linear for callers that
    /// search all of `text` after each call.
    fn decode_more(&mut self) -> Result<()> {
        if self.text.len() > MAX_ROW_BYTES {
            let cause = "it is longer than 256 MiB, or has a quotation mark that is never closed";
            return Err(on_line(self.next_line, Error::invalid(cause)));
        }
        self.decode_to((2 * self.text.len()).clamp(16, MAX_ROW_BYTES + 1))
    }

    fn decode_to(&mut self, length: usize) -> Result<()> {
        while self.text.len() < length && !self.has_ended {
            self.chunk.clear();
            let wanted = (length - self.text.len()).clamp(16, CHUNK_BYTES);
            self.chunk.reserve(wanted);
            self.bytes
                .by_ref()
                .take(wanted as u64)
                .read_to_end(&mut self.chunk)
                .map_err(read_error)?;
            self.has_ended = self.chunk.len() < wanted;
            let room = self.decoder.max_utf8_buffer_length_without_replacement(self.chunk.len());
            self.text.reserve(room.unwrap_or(0));
            let Self { decoder, chunk, text, has_ended, .. } = self;
            let (outcome, _) =
                decoder.decode_to_string_without_replacement(chunk, text, *has_ended);
            if outcome != DecoderResult::InputEmpty {
                if let Some((before, _)) = text.split_once('\0') {
                    return Err(on_line(
                        self.next_line + count_lines(before),
                        stray_nul(self.wording),
                    ));
                }
                let (name, option) = (decoder.encoding().name(), self.wording.of("encoding"));
                let cause = format!("it is not valid {name}; {option} names the file's encoding");
                return Err(on_line(self.next_line + count_lines(text), Error::invalid(cause)));
            }
            // Programs from DOS end a text file with Ctrl-Z.
            if *has_ended && text.ends_with("\n\x1a") {
                text.pop();
            }
            if *has_ended && !text.is_empty() && !text.ends_with(['\r', '\n']) {
                text.push('\n');
            }
        }
        Ok(())
    }
}

/// Reads a local text file whole, in the encoding that `options` and its byte-order mark give, and
/// returns its lines. A line may end in LF, CRLF or CR.
pub fn read_lines(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Vec<String>> {
    let mut lines = Lines::open(Box::new(File::open(path)?), options)?;
    let mut all = Vec::new();
    while let Some(Block { text, .. }) = lines.take(CHUNK_BYTES, last_line_end)? {
        let starts = [0].into_iter().chain(line_ends(&text));
        let own = starts.zip(line_ends(&text)).map(|(start, end)| &text[start..end]);
        all.extend(own.map(|line| line.trim_end_matches(['\r', '\n']).to_owned()));
    }
    Ok(all)
}

/// Returns the offset after each line break.
pub(super) fn line_ends(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let ends = memchr2_iter(b'\n', b'\r', bytes).map(|at| at + 1);
    ends.filter(|end| bytes[end - 1] == b'\n' || bytes.get(*end) != Some(&b'\n'))
}

/// Returns the offset after the last line break, or 0 if there is none.
pub(super) fn last_line_end(text: &str) -> usize {
    memrchr2(b'\n', b'\r', text.as_bytes()).map_or(0, |at| at + 1)
}

pub(super) fn count_lines(text: &str) -> u64 {
    match memchr(b'\r', text.as_bytes()) {
        None => memchr_iter(b'\n', text.as_bytes()).count() as u64,
        Some(_) => line_ends(text).count() as u64,
    }
}

/// Returns the error for a NUL character. A NUL decodes without error, but suggests a binary file
/// or a wrong encoding.
pub(super) fn stray_nul(wording: Wording) -> Error {
    Error::invalid(format!(
        "it has a NUL character, so the file is binary, damaged or in another encoding; {} names \
         one, such as utf-16le",
        wording.of("encoding")
    ))
}

pub(super) fn on_line(line: u64, error: Error) -> Error {
    error.map_message(|cause| format!("line {line}: {cause}"))
}
