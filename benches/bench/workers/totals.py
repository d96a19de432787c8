"""What a reader of trips answers."""

import pyarrow as pa
import pyarrow.compute as pc

from bench.results import Json


def totals_of(trips: pa.Table) -> Json:
    """The same totals as in `growler/src/rows.rs`."""
    cents = pc.round(pc.multiply(trips["total_amount"], 100)).cast(pa.int64())
    return {
        "cells": trips.num_rows * trips.num_columns,
        "nulls": sum(column.null_count for column in trips.columns),
        "zones": pc.sum(trips["pickup_zone"], min_count=0).as_py(),
        "cents": pc.sum(cents, min_count=0).as_py(),
    }
