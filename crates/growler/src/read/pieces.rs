//! Fetching a large row group from a store in pieces. Each column moves through its own pieces,
//! with the next few already on their way.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::Result;
use tokio::runtime::Handle;

use super::fetched::FetchedPages;
use crate::io::background;
use crate::io::storage::Storage;

/// How many pieces of a column are fetched beyond the one that is being read.
const AHEAD: usize = 2;
/// A column also keeps the piece before that one, since a page's header is read twice.
const HELD: u64 = AHEAD as u64 + 2;
/// A smaller piece is not worth a request, and a larger one comes no faster.
const PIECE_BYTES: RangeInclusive<u64> = 256 << 10..=8 << 20;

pub(super) struct Pieces {
    storage: Storage,
    path: String,
    runtime: Handle,
    /// The columns that are too small to divide. They are fetched at the start, in few requests.
    small: FetchedPages,
    /// The other columns, by the offset of their first piece.
    columns: BTreeMap<u64, Mutex<Vec<Piece>>>,
}

struct Piece {
    range: Range<u64>,
    state: State,
}

enum State {
    Absent,
    Fetching(BoxFuture<'static, Result<Vec<Bytes>>>),
    Held(Bytes),
}

impl Pieces {
    /// Starts to fetch the ranges that each of `columns` needs, using about `memory` bytes. Returns
    /// `None` if too few of the bytes are in columns that are large enough to divide.
    pub(super) async fn start(
        storage: Storage,
        path: String,
        runtime: Handle,
        columns: Vec<Vec<Range<u64>>>,
        memory: u64,
    ) -> Result<Option<Self>> {
        let (least, most) = PIECE_BYTES.into_inner();
        let (small, large): (Vec<_>, Vec<_>) =
            columns.into_iter().partition(|ranges| total_bytes(ranges) <= HELD * least);
        let total = large.iter().map(|ranges| total_bytes(ranges)).sum::<u64>();
        if total <= memory {
            return Ok(None);
        }
        // Every column gets as many pieces, so that each piece has about the same rows.
        let count = total.div_ceil((memory / HELD).max(1));

        let mut all =
            Self { storage, path, runtime, small: Default::default(), columns: BTreeMap::new() };
        for ranges in large {
            let mut pieces = divided(&ranges, (total_bytes(&ranges) / count).clamp(least, most));
            pieces.iter_mut().take(AHEAD).for_each(|piece| all.request(piece));
            all.columns.insert(ranges[0].start, pieces.into());
        }
        let small = small.concat();
        if !small.is_empty() {
            let parts = all.storage.read_ranges(&all.path, &small).await?;
            all.small.add(small, parts);
        }
        Ok(Some(all))
    }

    fn request(&self, piece: &mut Piece) {
        if let State::Absent = piece.state {
            let (storage, path) = (self.storage.clone(), self.path.clone());
            let range = piece.range.clone();
            let _within = self.runtime.enter();
            let fetching =
                background::start(async move { storage.read_ranges(&path, &[range]).await });
            piece.state = State::Fetching(fetching.boxed());
        }
    }

    /// Waits for the piece that holds `offset`, and returns its bytes from there on. Returns no
    /// bytes if no column needs that offset.
    pub(super) fn starting_at(&self, offset: u64) -> Result<Bytes> {
        if let Ok(bytes) = self.small.starting_at(offset, 1) {
            return Ok(bytes);
        }
        let Some((_, column)) = self.columns.range(..=offset).next_back() else {
            return Ok(Bytes::new());
        };
        let mut pieces = column.lock().unwrap_or_else(PoisonError::into_inner);
        let at = pieces.partition_point(|piece| piece.range.end <= offset);
        if pieces.get(at).is_none_or(|piece| offset < piece.range.start) {
            return Ok(Bytes::new());
        }
        let passed = &mut pieces[..at.saturating_sub(1)];
        passed.iter_mut().for_each(|piece| piece.state = State::Absent);
        pieces[at..].iter_mut().take(1 + AHEAD).for_each(|piece| self.request(piece));

        let Piece { range, state } = &mut pieces[at];
        let bytes = match std::mem::replace(state, State::Absent) {
            State::Fetching(fetching) => futures::executor::block_on(fetching)?.pop(),
            State::Held(bytes) => Some(bytes),
            State::Absent => None,
        };
        let bytes = bytes.unwrap_or_default();
        *state = State::Held(bytes.clone());
        Ok(bytes.slice(bytes.len().min((offset - range.start) as usize)..))
    }
}

pub(super) fn total_bytes(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// Covers ascending `ranges` with pieces of at most `size` bytes. A piece may span the gaps between
/// ranges, which saves requests.
fn divided(ranges: &[Range<u64>], size: u64) -> Vec<Piece> {
    let mut pieces: Vec<Range<u64>> = Vec::new();
    for Range { mut start, end } in ranges.iter().cloned() {
        while start < end {
            let from = pieces.pop_if(|last| start < last.start + size).map_or(start, |it| it.start);
            start = end.min(from + size);
            pieces.push(from..start);
        }
    }
    pieces.into_iter().map(|range| Piece { range, state: State::Absent }).collect()
}
