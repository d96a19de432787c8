//! Reading a text file line by line. Bytes that are invalid in its encoding are an error.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use growler::{Error, Result};

const CHUNK_BYTES: usize = 64 << 10;
/// The size limit of a row. Without it, an unclosed quote could pull a whole file into memory.
pub(super) const MAX_ROW_BYTES: usize = 256 << 20;

pub(super) struct Lines {
    bytes: Box<dyn Read>,
    decoder: Decoder,
    chunk: String,
    position: usize,
    state: State,
    number: u64,
}

#[derive(PartialEq)]
enum State {
    Reading,
    /// The bytes that follow the text in `Lines::chunk` are not valid in the encoding.
    Malformed,
    Ended,
}

impl Lines {
    /// Creates a line reader for `bytes`. A byte-order mark decides the encoding. Without a mark,
    /// the encoding is `encoding`, or UTF-8 if that is `None`.
    pub(super) fn new(bytes: Box<dyn Read>, encoding: Option<&'static Encoding>) -> Self {
        Self {
            bytes,
            decoder: encoding.unwrap_or(UTF_8).new_decoder(),
            chunk: String::new(),
            position: 0,
            state: State::Reading,
            number: 0,
        }
    }

    /// Returns the number of the last line read. The first line is 1.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn skip(&mut self, lines: u64) -> Result<()> {
        while self.number < lines && self.read(&mut String::new())? {}
        Ok(())
    }

    /// Reads the next line into `line`, including its LF, CRLF or CR. Returns false at the end of
    /// the file.
    pub(super) fn read(&mut self, line: &mut String) -> Result<bool> {
        line.clear();
        while self.position < self.chunk.len() || self.refill()? {
            let rest = &self.chunk[self.position..];
            if line.ends_with('\r') && !rest.starts_with('\n') {
                break;
            }
            let end = rest.bytes().position(|byte| byte == b'\n' || byte == b'\r');
            let length = end.map_or(rest.len(), |end| end + 1);
            line.push_str(&rest[..length]);
            self.position += length;
            if line.ends_with('\n') {
                break;
            }
            if line.len() > MAX_ROW_BYTES {
                return Err(on_line(self.number + 1, "it is longer than 256 MiB"));
            }
        }
        if self.state == State::Malformed && !line.ends_with(['\n', '\r']) {
            let name = self.decoder.encoding().name();
            let cause = format!("it is not valid {name}; `--encoding` names the file's encoding");
            return Err(on_line(self.number + 1, cause));
        }
        // UTF-16 text can pass as valid UTF-8 with a NUL beside each letter, so a NUL in the first
        // line suggests a wrong encoding.
        if self.number == 0 && line.contains('\0') {
            return Err(stray_nul(1));
        }
        self.number += u64::from(!line.is_empty());
        Ok(!line.is_empty())
    }

    fn refill(&mut self) -> Result<bool> {
        self.chunk.clear();
        self.position = 0;
        while self.chunk.is_empty() && self.state == State::Reading {
            let mut bytes = Vec::with_capacity(CHUNK_BYTES);
            self.bytes.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut bytes)?;
            let is_last = bytes.is_empty();
            let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
            self.chunk.reserve(room.unwrap_or(0));
            let (result, _) =
                self.decoder.decode_to_string_without_replacement(&bytes, &mut self.chunk, is_last);
            self.state = match result {
                DecoderResult::InputEmpty if is_last => State::Ended,
                DecoderResult::InputEmpty => State::Reading,
                _ => State::Malformed,
            };
        }
        Ok(!self.chunk.is_empty())
    }
}

/// Returns the error for a NUL character. A NUL decodes without error, but suggests a binary file
/// or a wrong encoding.
pub(super) fn stray_nul(line: u64) -> Error {
    on_line(
        line,
        "it has a NUL character, so the file is binary, damaged or in another encoding; \
         `--encoding` names one, such as utf-16le",
    )
}

pub(super) fn on_line(line: u64, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("line {line}: {cause}"))
}
