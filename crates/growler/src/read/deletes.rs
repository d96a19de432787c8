//! Loading delete files, and applying them to rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::{HashMap, HashSet};
use growler_format::manifest::{Content, DataFile};
use growler_format::{Error, FieldPath, Result, puffin, reserved};
use growler_plan::{DeleteFile, FileTask};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use roaring::RoaringTreemap;

use super::file::ParquetFile;
use super::layout::Layout;
use crate::batch::arrow_field;
use crate::io::Context;
use crate::io::failure::{Blame, catch_panics};

const CACHE_BYTES: u64 = 1 << 30;

/// The delete files that one read has loaded, since one file may apply to many tasks.
pub(super) struct DeleteCache(Cache<String, Arc<Loaded>, ByBytes>);

enum Loaded {
    Positions(HashMap<String, RoaringTreemap>),
    /// Each key in Arrow's row format, in which null equals null.
    Keys(HashSet<Box<[u8]>>),
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, Arc<Loaded>> for ByBytes {
    fn weight(&self, path: &String, loaded: &Arc<Loaded>) -> u64 {
        let contents: usize = match &**loaded {
            Loaded::Positions(files) => {
                files.iter().map(|(path, rows)| path.len() + rows.serialized_size()).sum()
            }
            Loaded::Keys(keys) => keys.iter().map(|key| key.len() + 32).sum(),
        };
        (path.len() + contents) as u64
    }
}

/// The deletes that apply to one data file.
#[derive(Default)]
pub(super) struct Deletes {
    positions: RoaringTreemap,
    equality: Vec<KeySets>,
}

/// Equality deletes that share their key columns.
struct KeySets {
    columns: Vec<FieldPath>,
    sets: Vec<Arc<Loaded>>,
}

impl DeleteCache {
    pub(super) fn new() -> Self {
        // Few expected items make few shards, each of which can hold a large file.
        Self(Cache::with_weighter(16, CACHE_BYTES, ByBytes))
    }

    pub(super) async fn load(&self, context: &Context, task: &FileTask) -> Result<Deletes> {
        let mut deletes = Deletes::default();
        for delete in task.deletes() {
            let (file, named) = (delete.file(), |error: Error| error.in_file(&delete.file().path));
            if file.is_deletion_vector() {
                deletes.positions |= load_vector(context, file).await.map_err(named)?;
                continue;
            }
            let loaded = self
                .0
                .get_or_insert_async(&file.path, catch_panics(load_file(context, task, delete)))
                .await
                .map_err(named)?;
            if let Loaded::Positions(by_file) = &*loaded {
                by_file
                    .get(&task.file().path)
                    .into_iter()
                    .for_each(|positions| deletes.positions |= positions);
            } else if let Some(alike) =
                deletes.equality.iter_mut().find(|it| it.columns == delete.keys())
            {
                alike.sets.push(loaded);
            } else {
                deletes
                    .equality
                    .push(KeySets { columns: delete.keys().to_vec(), sets: vec![loaded] });
            }
        }
        Ok(deletes)
    }
}

/// The positions that the task's position deletes, or its deletion vector, name.
pub(crate) async fn deleted_positions(
    context: &Context,
    task: &FileTask,
) -> Result<RoaringTreemap> {
    Ok(DeleteCache::new().load(context, task).await?.positions)
}

impl Deletes {
    pub(super) fn is_empty(&self) -> bool {
        self.positions.is_empty() && self.equality.is_empty()
    }

    /// The columns that [`Deletes::apply`] will ask for.
    pub(super) fn key_columns(&self) -> impl Iterator<Item = &FieldPath> {
        self.equality.iter().flat_map(|keys| &keys.columns)
    }

    /// Clears the bits of `live` for the deleted rows among those at `positions`.
    pub(super) fn apply(
        &self,
        positions: &[Range<u64>],
        column: impl Fn(&FieldPath) -> Result<ArrayRef>,
        live: &mut BooleanBufferBuilder,
    ) -> Result<()> {
        let (mut deleted, mut offset) = (self.positions.iter().peekable(), 0);
        for range in positions.iter().filter(|_| !self.positions.is_empty()) {
            if deleted.peek().is_some_and(|next| *next < range.start) {
                let mut from_here = self.positions.iter();
                from_here.advance_to(range.start);
                deleted = from_here.peekable();
            }
            while let Some(position) = deleted.next_if(|position| *position < range.end) {
                live.set_bit((offset + position - range.start) as usize, false);
            }
            offset += range.end - range.start;
        }
        for KeySets { columns, sets } in &self.equality {
            let keys =
                encode_keys(columns, &columns.iter().map(&column).collect::<Result<Vec<_>>>()?)?;
            for set in sets {
                let Loaded::Keys(set) = &**set else { continue };
                keys.iter()
                    .enumerate()
                    .filter(|(_, key)| set.contains(key.data()))
                    .for_each(|(row, _)| live.set_bit(row, false));
            }
        }
        Ok(())
    }
}

fn encode_keys(columns: &[FieldPath], arrays: &[ArrayRef]) -> Result<Rows> {
    let fields = columns
        .iter()
        .map(|column| Ok(SortField::new(arrow_field(&column.field)?.data_type().clone())));
    RowConverter::new(fields.collect::<Result<_>>()?)
        .and_then(|it| it.convert_columns(arrays))
        .or_corrupt()
}

async fn load_vector(context: &Context, file: &DataFile) -> Result<RoaringTreemap> {
    let start = file
        .content_offset
        .and_then(|offset| u64::try_from(offset).ok())
        .filter(|_| file.content_size.is_some());
    let start = start
        .ok_or_else(|| Error::corrupt("the manifest does not say where the deletion vector is"))?;
    let blob = context
        .storage()
        .read_ranges(
            &file.path,
            std::slice::from_ref(&(start..start.saturating_add(file.content_bytes()))),
        )
        .await?;
    let positions =
        context.runtime().compute(move || puffin::read_deletion_vector(&blob.concat())).await?;
    if positions.len() as i64 != file.record_count {
        let (found, listed) = (positions.len(), file.record_count);
        return Err(Error::corrupt(format!(
            "the deletion vector has {found} positions, but its manifest says {listed}"
        )));
    }
    Ok(positions)
}

async fn load_file(context: &Context, task: &FileTask, delete: &DeleteFile) -> Result<Arc<Loaded>> {
    let (columns, mut loaded): (Arc<[FieldPath]>, _) = match delete.file().content {
        Content::EqualityDeletes => (delete.keys().into(), Loaded::Keys(HashSet::default())),
        _ => (
            reserved::position_delete_columns().map(FieldPath::from).into(),
            Loaded::Positions(HashMap::default()),
        ),
    };
    let file = ParquetFile::open_listed(context, delete.file()).await?;
    let layout =
        Arc::new(Layout::new(file.metadata.schema().fields(), task.name_mapping(), Vec::new())?);
    // A key that read as null for want of its column would delete the wrong rows.
    if let Some(absent) = columns.iter().find(|column| !layout.is_stored(column)) {
        return Err(Error::corrupt("the delete file lacks it").in_column(&absent.field.name));
    }
    let leaves = layout.leaves(&*columns);
    for rows in file.row_groups() {
        let (mut decoder, layout, columns) =
            (file.fetch_rows(&rows, &leaves).await?, layout.clone(), columns.clone());
        let decoding = context.runtime().compute(move || {
            while let Some((batch, _)) = decoder.next_batch()? {
                let arrays = columns
                    .iter()
                    .map(|column| layout.column(column, &batch))
                    .collect::<Result<Vec<_>>>()?;
                loaded.add(&columns, &arrays)?;
            }
            Ok(loaded)
        });
        loaded = decoding.await?;
    }
    Ok(Arc::new(loaded))
}

impl Loaded {
    fn add(&mut self, columns: &[FieldPath], arrays: &[ArrayRef]) -> Result<()> {
        match self {
            Self::Keys(keys) => {
                keys.extend(encode_keys(columns, arrays)?.iter().map(|key| Box::from(key.data())))
            }
            Self::Positions(by_file) => {
                let (paths, positions) =
                    (arrays[0].as_string::<i32>(), arrays[1].as_primitive::<Int64Type>().values());
                if arrays.iter().any(|array| array.null_count() > 0)
                    || positions.iter().any(|position| *position < 0)
                {
                    return Err(Error::corrupt("a position delete is null or negative"));
                }
                let mut start = 0;
                while start < positions.len() {
                    let path = paths.value(start);
                    let end = (start..positions.len())
                        .find(|row| paths.value(*row) != path)
                        .unwrap_or(positions.len());
                    by_file
                        .entry(path.to_owned())
                        .or_default()
                        .extend(positions[start..end].iter().map(|it| *it as u64));
                    start = end;
                }
            }
        }
        Ok(())
    }
}
