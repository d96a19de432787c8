//! The lines of a file, decoded without replacing anything.

use std::io::Read;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use growler::{Error, Result};

use crate::input::source::Source;

const CHUNK_BYTES: usize = 64 << 10;
/// Keeps a stray quotation mark from drawing a whole file into memory.
pub(super) const MAX_ROW_BYTES: usize = 256 << 20;

pub(super) struct Lines {
    source: Arc<Source>,
    bytes: Box<dyn Read>,
    /// `None` while all has been ASCII, which is the same in UTF-8 and Windows-1252.
    decoder: Option<Decoder>,
    chunk: String,
    position: usize,
    state: State,
    number: u64,
}

#[derive(PartialEq)]
enum State {
    Reading,
    /// What follows the chunk is not in the encoding.
    Malformed,
    Ended,
}

impl Lines {
    pub(super) fn open(source: &Arc<Source>, given: Option<&'static Encoding>) -> Result<Self> {
        let mut start = Vec::new();
        source.bytes()?.take(4).read_to_end(&mut start)?;
        let detected = match start[..] {
            [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => {
                return Err(Error::invalid("it is UTF-32 text; save it as UTF-8"));
            }
            [1..=127, 0, 1..=127, 0] => Some(UTF_16LE),
            [0, 1..=127, 0, 1..=127] => Some(UTF_16BE),
            _ => Encoding::for_bom(&start).map(|(encoding, _)| encoding),
        };
        if let Some(encoding) = detected.filter(|it| given.is_none() && *it != UTF_8) {
            note_encoding(source, encoding);
        }
        Ok(Self {
            source: source.clone(),
            bytes: source.bytes()?,
            decoder: given.or(detected).map(Encoding::new_decoder),
            chunk: String::new(),
            position: 0,
            state: State::Reading,
            number: 0,
        })
    }

    /// The number of the line read last, from 1.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn skip(&mut self, lines: u64) -> Result<()> {
        while self.number < lines && self.read(&mut String::new())? {}
        Ok(())
    }

    /// Replaces `line` with the next one, with its LF, CRLF or CR. False at the end.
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
        self.number += u64::from(!line.is_empty());
        Ok(!line.is_empty())
    }

    fn refill(&mut self) -> Result<bool> {
        self.chunk.clear();
        self.position = 0;
        while self.chunk.is_empty() && self.state == State::Reading {
            let mut bytes = Vec::with_capacity(CHUNK_BYTES);
            self.bytes.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut bytes)?;
            if self.decoder.is_none() && !bytes.is_ascii() {
                // The chunk may end within its only character outside ASCII.
                self.bytes.by_ref().take(4).read_to_end(&mut bytes)?;
                self.decoder = Some(self.guess(&bytes).new_decoder_without_bom_handling());
            }
            if bytes.is_empty() {
                self.state = State::Ended;
            }
            let Some(decoder) = &mut self.decoder else {
                self.chunk.push_str(&String::from_utf8_lossy(&bytes));
                continue;
            };
            self.chunk.reserve(
                decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0),
            );
            let (result, _) = decoder.decode_to_string_without_replacement(
                &bytes,
                &mut self.chunk,
                bytes.is_empty(),
            );
            if result != DecoderResult::InputEmpty {
                self.state = State::Malformed;
            }
        }
        if self.chunk.is_empty() && self.state == State::Malformed {
            let name = self.decoder.as_ref().map_or(UTF_8, Decoder::encoding).name();
            let cause = format!("it is not valid {name}; `--encoding` names the file's encoding");
            return Err(on_line(self.number + 1, cause));
        }
        Ok(!self.chunk.is_empty())
    }

    /// Text in other encodings hardly ever has a valid UTF-8 sequence.
    fn guess(&self, bytes: &[u8]) -> &'static Encoding {
        if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
            return UTF_8;
        }
        note_encoding(&self.source, WINDOWS_1252);
        WINDOWS_1252
    }
}

fn note_encoding(source: &Source, encoding: &'static Encoding) {
    source.note(&format!("read as {} (--encoding)", encoding.name()));
}

pub(super) fn on_line(line: u64, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("line {line}: {cause}"))
}
