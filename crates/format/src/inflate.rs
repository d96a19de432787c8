//! Decompressing a stream of unknown size, up to a limit.

use std::io::{self, Read};

/// A stream that decompresses to more than this many bytes is decompressed twice. The first pass
/// only measures its size, so that refusing an oversized stream takes little memory.
const UNMEASURED_BYTES: usize = 32 << 20;

/// Reads the decompressed stream that `open` returns into `buffer`. Returns false if the stream
/// exceeds `limit` bytes.
pub(crate) fn inflate_within<R: Read>(
    limit: usize,
    buffer: &mut Vec<u8>,
    open: impl Fn() -> io::Result<R>,
) -> io::Result<bool> {
    buffer.clear();
    let mut stream = open()?.take((limit as u64).saturating_add(1));
    let kept = stream.by_ref().take(UNMEASURED_BYTES as u64).read_to_end(buffer)?;
    let rest = io::copy(&mut stream, &mut io::sink())? as usize;
    if kept + rest > limit {
        return Ok(false);
    }
    if rest > 0 {
        buffer.clear();
        buffer.try_reserve_exact(kept + rest)?;
        open()?.read_to_end(buffer)?;
    }
    Ok(true)
}
