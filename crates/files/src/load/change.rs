//! The kinds of change that a load can make, and how each needs its rows to be read.

use growler::{ChangeFeed, Filter, Limits, Missing, Result, Schema, Table};

use crate::options::ReadOptions;
use crate::target::{AbsentKeys, BadRows, Envelope, Reading};

pub(super) enum Change {
    Append,
    Upsert(ChangeFeed, Option<Missing>),
    Overwrite(Filter),
    OverwritePartitions(Option<String>),
}

impl Change {
    pub(super) fn is_overwrite(&self) -> bool {
        matches!(self, Self::Overwrite(_) | Self::OverwritePartitions(_))
    }

    pub(super) fn reading(&self, table: &Table, options: &ReadOptions) -> Result<Reading> {
        let absent_keys = match self {
            Self::Append | Self::Upsert(_, Some(Missing::Null)) => AbsentKeys::Filled,
            Self::Upsert(..) => AbsentKeys::Omitted,
            _ => AbsentKeys::FilledThroughout,
        };
        let bad_rows =
            if options.rejects.is_some() { BadRows::Rejected } else { BadRows::LeftToWrite };
        let (keys, envelope) = match self {
            Self::Upsert(feed, _) => {
                let schema = table.schema();
                let keys = feed.keys(&schema)?;
                let envelope = envelope(feed, &keys, &schema)?;
                let names =
                    keys.iter().map(|key| schema.column(key).map_or(key.clone(), |it| it.name()));
                (names.collect(), envelope)
            }
            _ => Default::default(),
        };
        Ok(Reading { keys, envelope: envelope.into(), absent_keys, bad_rows })
    }
}

fn envelope(feed: &ChangeFeed, keys: &[String], schema: &Schema) -> Result<Envelope> {
    let tested =
        feed.delete_when.as_ref().map(|it| it.column_paths(&Limits::default())).transpose()?;
    let outermost = |key: &String| Ok(schema.column(key)?.path().map(|it| it.name.clone()).next());
    Ok(Envelope {
        has_deletes: tested.is_some(),
        tested: tested.into_iter().flatten().filter_map(|path| path.into_iter().next()).collect(),
        ignored: feed.ignore_columns.clone(),
        only: if feed.has_only_keys {
            keys.iter().map(outermost).collect::<Result<_>>()?
        } else {
            None
        },
    })
}
