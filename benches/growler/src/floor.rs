//! The least that a planner must do: read the manifests that it needs, and inflate them.

use std::path::PathBuf;
use std::time::Instant;

use growler::{ManifestFile, Table};
use libdeflater::Decompressor;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Result, local_path};

/// More than any block of the workload's manifests inflates to.
const BLOCK_BYTES: usize = 1 << 20;
const MAGIC_BYTES: usize = 4;
const SYNC_BYTES: usize = 16;

#[derive(Deserialize)]
pub(crate) struct Inflate {
    table: PathBuf,
    /// Only the manifests that cover this day, counted from 1970, are needed.
    day: Option<i32>,
}

impl Inflate {
    pub(crate) async fn run(&self) -> Result<Value> {
        let table = Table::open(&self.table).await?;
        let metadata = table.metadata();
        let snapshot = metadata.current_snapshot().ok_or("the table is empty")?;
        let mut manifests = table.manifests(snapshot).await?;
        manifests.retain(|it| self.day.is_none_or(|day| covers(it, day).unwrap_or(true)));

        let start = Instant::now();
        manifests.par_iter().try_for_each_init(
            || (Decompressor::new(), vec![0; BLOCK_BYTES]),
            |(decompressor, buffer), manifest| {
                inflate(&std::fs::read(local_path(&manifest.path))?, decompressor, buffer)
            },
        )?;
        let seconds = start.elapsed().as_secs_f64();
        Ok(json!({"seconds": seconds, "answer": {"manifests": manifests.len()}}))
    }
}

fn covers(manifest: &ManifestFile, day: i32) -> Option<bool> {
    let days = manifest.partitions.as_ref()?.first()?;
    let decode =
        |bound: &Option<Vec<u8>>| Some(i32::from_le_bytes(bound.as_deref()?.try_into().ok()?));
    Some((decode(&days.lower_bound)?..=decode(&days.upper_bound)?).contains(&day))
}

fn inflate(mut file: &[u8], decompressor: &mut Decompressor, buffer: &mut [u8]) -> Result<()> {
    let file = &mut file;
    take(file, MAGIC_BYTES)?;
    while let pairs @ 1.. = count(file)? {
        for _ in 0..2 * pairs {
            bytes(file)?;
        }
    }
    take(file, SYNC_BYTES)?;
    while !file.is_empty() {
        let _records = count(file)?;
        decompressor.deflate_decompress(bytes(file)?, buffer)?;
        take(file, SYNC_BYTES)?;
    }
    Ok(())
}

fn take<'a>(file: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    Ok(file.split_off(..length).ok_or("the manifest is cut short")?)
}

fn bytes<'a>(file: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = count(file)?;
    take(file, length)
}

/// An Avro long that is not negative.
fn count(file: &mut &[u8]) -> Result<usize> {
    let mut zigzag = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = take(file, 1)?[0];
        zigzag |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Ok(zigzag >> 1)
}
