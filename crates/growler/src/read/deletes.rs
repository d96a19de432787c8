//! Loading delete files, and applying them to rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashSet;
use futures::{TryFutureExt, TryStreamExt};
use growler_format::manifest::{Content, DataFile, FileFormat};
use growler_format::{Error, FieldPath, NameMapping, Result, puffin, reserved};
use growler_plan::FileTask;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use roaring::RoaringTreemap;

use super::file::ParquetFile;
use super::file_columns::FileColumns;
use super::orc_avro::StoredOrcAvro;
use crate::batch::arrow_field;
use crate::io::Context;
use crate::io::failure::{WithKind, catch_panics};
use crate::orc_avro::Reading;

const CACHE_BYTES: u64 = 1 << 30;

/// Caches the delete files that one read has loaded, since a delete file may apply to many tasks.
pub(super) struct DeleteCache {
    by_path: Cache<String, Arc<LoadedDeletes>, ByteWeigher>,
}

enum LoadedDeletes {
    Positions(BTreeMap<String, RoaringTreemap>),
    /// The keys of an equality delete file, each in Arrow's row format, in which null equals null.
    Keys(HashSet<Box<[u8]>>),
}

#[derive(Clone)]
struct ByteWeigher;

impl Weighter<String, Arc<LoadedDeletes>> for ByteWeigher {
    fn weight(&self, path: &String, loaded: &Arc<LoadedDeletes>) -> u64 {
        let contents: usize = match &**loaded {
            LoadedDeletes::Positions(files) => {
                files.iter().map(|(path, rows)| path.len() + rows.serialized_size()).sum()
            }
            LoadedDeletes::Keys(keys) => keys.iter().map(|key| key.len() + 32).sum(),
        };
        (path.len() + contents) as u64
    }
}

/// The deletes that apply to one data file.
#[derive(Default)]
pub(super) struct Deletes {
    pub(super) positions: RoaringTreemap,
    equality: Vec<EqualityDeletes>,
}

/// Equality deletes that share their key columns.
struct EqualityDeletes {
    columns: Vec<FieldPath>,
    sets: Vec<Arc<LoadedDeletes>>,
}

impl DeleteCache {
    pub(super) fn new() -> Self {
        // The cache divides its capacity among shards, and an entry must fit in one shard.
        // Estimating only 16 items makes the cache use few shards, so each shard has room for a big
        // delete file.
        Self { by_path: Cache::with_weighter(16, CACHE_BYTES, ByteWeigher) }
    }

    pub(super) async fn load(&self, context: &Context, task: &FileTask) -> Result<Deletes> {
        let mut deletes = Deletes::default();
        for delete in task.deletes() {
            let file = delete.file();
            let named = |error: Error| error.in_file(&file.path);
            if file.is_deletion_vector() {
                deletes.positions |= load_vector(context, file).await.map_err(named)?;
                continue;
            }
            let loading = catch_panics(Box::pin(load_file(
                context,
                file,
                delete.keys(),
                task.name_mapping(),
            )));
            let loading = loading.map_ok(Arc::new);
            let loaded =
                self.by_path.get_or_insert_async(&file.path, loading).await.map_err(named)?;
            if let LoadedDeletes::Positions(by_file) = &*loaded {
                if let Some(positions) = by_file.get(&task.file().path) {
                    deletes.positions |= positions;
                }
                continue;
            }
            let columns = delete.keys().to_vec();
            match deletes.equality.iter_mut().find(|known| known.columns == columns) {
                Some(known) => known.sets.push(loaded),
                None => deletes.equality.push(EqualityDeletes { columns, sets: vec![loaded] }),
            }
        }
        Ok(deletes)
    }
}

/// Returns the row positions that the task's position deletes or deletion vector remove.
pub(crate) async fn deleted_positions(
    context: &Context,
    task: &FileTask,
) -> Result<RoaringTreemap> {
    Ok(DeleteCache::new().load(context, task).await?.positions)
}

/// Reads a position delete file or a deletion vector. Returns its positions by data file.
pub(crate) async fn read_positions(
    context: &Context,
    file: &DataFile,
) -> Result<BTreeMap<String, RoaringTreemap>> {
    let reading = async {
        if let Some(path) = file.deleted_data_file().filter(|_| file.is_deletion_vector()) {
            let path = String::from_utf8_lossy(path).into_owned();
            return Ok([(path, load_vector(context, file).await?)].into());
        }
        match load_file(context, file, &[], None).await? {
            LoadedDeletes::Positions(by_file) => Ok(by_file),
            LoadedDeletes::Keys(_) => Err(Error::corrupt("it holds no position deletes")),
        }
    };
    catch_panics(reading).await.map_err(|error: Error| error.in_file(&file.path))
}

impl Deletes {
    pub(super) fn is_empty(&self) -> bool {
        self.positions.is_empty() && self.equality.is_empty()
    }

    /// The columns that [`Deletes::apply`] will ask for.
    pub(super) fn key_columns(&self) -> impl Iterator<Item = &FieldPath> {
        self.equality.iter().flat_map(|keys| &keys.columns)
    }

    /// Clears the bit in `live` of each deleted row of a batch. `positions` are the positions of
    /// the batch's rows in the data file. `column` returns the batch's values for a key column of
    /// an equality delete.
    pub(super) fn apply(
        &self,
        positions: &[Range<u64>],
        column: impl Fn(&FieldPath) -> Result<ArrayRef>,
        live: &mut BooleanBufferBuilder,
    ) -> Result<()> {
        let mut deleted = self.positions.iter().peekable();
        let mut offset = 0;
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
        for EqualityDeletes { columns, sets } in &self.equality {
            let arrays: Vec<_> = columns.iter().map(&column).collect::<Result<_>>()?;
            let keys = encode_keys(columns, &arrays)?;
            for set in sets {
                let LoadedDeletes::Keys(set) = &**set else { continue };
                let deleted = keys.iter().enumerate().filter(|(_, key)| set.contains(key.data()));
                deleted.for_each(|(row, _)| live.set_bit(row, false));
            }
        }
        Ok(())
    }
}

fn encode_keys(columns: &[FieldPath], arrays: &[ArrayRef]) -> Result<Rows> {
    let field = |key: &FieldPath| Ok(SortField::new(arrow_field(&key.field)?.data_type().clone()));
    let converter = RowConverter::new(columns.iter().map(field).collect::<Result<_>>()?);
    converter.or_corrupt()?.convert_columns(arrays).or_corrupt()
}

async fn load_vector(context: &Context, file: &DataFile) -> Result<RoaringTreemap> {
    let start = file.content_offset.and_then(|offset| u64::try_from(offset).ok());
    let Some(start) = start.filter(|_| file.content_size.is_some()) else {
        return Err(Error::corrupt("the manifest does not say where the deletion vector is"));
    };
    let range = start..start.saturating_add(file.content_bytes());
    let blob = context.storage().read_ranges(&file.path, &[range]).await?;
    let positions =
        context.runtime().compute(move || puffin::read_deletion_vector(&blob.concat())).await?;
    let found = positions.len();
    let listed = file.record_count;
    if found as i64 != listed {
        return Err(Error::corrupt(format!(
            "the deletion vector has {found} positions, but its manifest says {listed}"
        )));
    }
    Ok(positions)
}

async fn load_file(
    context: &Context,
    delete: &DataFile,
    keys: &[FieldPath],
    mapping: Option<&NameMapping>,
) -> Result<LoadedDeletes> {
    let (columns, mut loaded): (Arc<[FieldPath]>, _) = match delete.content {
        Content::EqualityDeletes => (keys.into(), LoadedDeletes::Keys(HashSet::default())),
        _ => (
            reserved::position_delete_columns().map(FieldPath::from).into(),
            LoadedDeletes::Positions(BTreeMap::new()),
        ),
    };
    let find_columns = |fields| {
        let file_columns = FileColumns::new(&fields, mapping, Vec::new())?;
        // A column that the delete file lacks would read as null, and the wrong rows would be deleted.
        match columns.iter().find(|column| !file_columns.is_stored(column)) {
            Some(absent) => {
                Err(Error::corrupt("the delete file lacks it").in_column(&absent.field.name))
            }
            None => Ok(Arc::new(file_columns)),
        }
    };
    if delete.format != FileFormat::Parquet {
        let stored = StoredOrcAvro::open(context, delete, None).await?;
        let shared = (find_columns(stored.file.schema().fields().clone())?, columns.clone());
        let mut batches = stored.read_all(
            Reading { truncate_nanos: true, keeps_nanos: false, is_in_table: true },
            move |batch, _| {
                shared
                    .1
                    .iter()
                    .map(|column| shared.0.column(column, &batch))
                    .collect::<Result<Vec<_>>>()
            },
        );
        while let Some(arrays) = batches.try_next().await? {
            let columns = columns.clone();
            loaded = context
                .runtime()
                .compute(move || loaded.add(&columns, &arrays).map(|()| loaded))
                .await?;
        }
        return Ok(loaded);
    }

    let file = ParquetFile::open_listed(context, delete).await?;
    let file_columns = find_columns(file.metadata.schema().fields().clone())?;
    let leaves = file_columns.leaves(&*columns);
    for rows in file.row_groups() {
        let decoder = file.fetch_rows(&rows, &leaves).await?;
        let file_columns = file_columns.clone();
        let columns = columns.clone();
        let decoding = decoder.run(move |decoder| {
            while let Some((batch, _)) = decoder.next_batch()? {
                let arrays = columns.iter().map(|column| file_columns.column(column, &batch));
                loaded.add(&columns, &arrays.collect::<Result<Vec<_>>>()?)?;
            }
            Ok(loaded)
        });
        (loaded, _) = decoding.await?;
    }
    Ok(loaded)
}

impl LoadedDeletes {
    fn add(&mut self, columns: &[FieldPath], arrays: &[ArrayRef]) -> Result<()> {
        match self {
            Self::Keys(keys) => {
                keys.extend(encode_keys(columns, arrays)?.iter().map(|key| Box::from(key.data())))
            }
            Self::Positions(by_file) => {
                let paths = arrays[0].as_string::<i32>();
                let positions = arrays[1].as_primitive::<Int64Type>().values();
                if arrays.iter().any(|array| array.null_count() > 0)
                    || positions.iter().any(|position| *position < 0)
                {
                    return Err(Error::corrupt("a position delete is null or negative"));
                }
                let mut start = 0;
                while start < positions.len() {
                    let path = paths.value(start);
                    let rows = start..positions.len();
                    let end = start + rows.take_while(|row| paths.value(*row) == path).count();
                    let deleted = positions[start..end].iter().map(|position| *position as u64);
                    by_file.entry(path.to_owned()).or_default().extend(deleted);
                    start = end;
                }
            }
        }
        Ok(())
    }
}
