"""The loop of every worker."""

import gc
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.results import Json


def serve(*operations: Callable[[Json], Json]) -> None:
    """Answers each request with the function that its `op` names."""
    by_name = {operation.__name__: operation for operation in operations}
    with open(os.dup(1), "w") as replies:
        # What a library prints must not be taken for a reply.
        os.dup2(2, 1)
        # Otherwise each collection walks all imported modules, which empties the processor's caches
        # and adds half a millisecond to the run that follows.
        gc.freeze()
        for line in sys.stdin:
            request = json.loads(line)
            gc.collect()
            print(json.dumps(by_name[request["op"]](request)), file=replies, flush=True)


@contextmanager
def timed() -> Iterator[Json]:
    """Gives a reply, to which it adds the block's time."""
    reply: Json = {}
    start = time.perf_counter()
    yield reply
    reply["seconds"] = time.perf_counter() - start
