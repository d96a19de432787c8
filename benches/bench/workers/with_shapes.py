"""pyarrow, which makes inputs of odd shapes."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.results import Json
from bench.workers.serve import serve


def long_values(request: Json) -> Json:
    """Each row has three texts of 300 kB, which the file stores once."""
    rows = request["count"]
    keys = pa.array(np.zeros(rows, np.int32))
    texts = {name: pa.DictionaryArray.from_arrays(keys, [name * 300_000]) for name in "abc"}
    return _save(request, {"id": np.arange(rows), **texts})


def wide_numbers(request: Json) -> Json:
    """1,000 rows of numbers."""
    return _save(request, _numbers(request))


def short_numbers(request: Json) -> Json:
    """400 rows of numbers."""
    return _save(request, _numbers(request, rows=400))


def wide_texts(request: Json) -> Json:
    """1,000 rows of short texts."""
    numbers = _numbers(request)
    return _save(request, {name: pa.array(it).cast(pa.string()) for name, it in numbers.items()})


def keys(request: Json) -> Json:
    """Shuffled ids, each with a text of eight digits."""
    random = np.random.default_rng(request["seed"])
    texts = pa.array(random.integers(10**7, 10**8, request["count"])).cast(pa.string())
    return _save(request, {"id": random.permutation(request["count"]), "s": texts})


def one_row_group(request: Json) -> Json:
    """Rows of 700 random bytes. pyarrow puts up to a million rows in a row group."""
    rows = request["count"]
    random = pa.py_buffer(np.random.default_rng(request["seed"]).bytes(700 * rows))
    blobs = pa.Array.from_buffers(pa.binary(700), rows, [None, random]).cast(pa.binary())
    return _save(request, {"id": np.arange(rows), "blob": blobs})


def partitions(request: Json) -> Json:
    """One row for each value of `part`, shuffled."""
    ids = np.random.default_rng(request["seed"]).permutation(request["count"])
    return _save(request, {"id": ids, "part": ids})


def _numbers(request: Json, rows: int = 1000) -> Json:
    random = np.random.default_rng(request["seed"])
    return {f"c{column}": random.integers(0, 10**6, rows) for column in range(request["count"])}


def _save(request: Json, columns: Json) -> Json:
    pq.write_table(pa.table(columns), request["target"], compression="zstd", store_schema=False)
    return {}


if __name__ == "__main__":
    serve(long_values, wide_numbers, short_numbers, wide_texts, one_row_group, partitions, keys)
