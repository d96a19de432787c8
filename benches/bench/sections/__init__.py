"""The sections. Each module's `run` measures its cases, and its docstring heads its table."""

from bench.sections import (
    append,
    avro,
    cluster,
    compact,
    index,
    memory,
    plan,
    read,
    scale,
    tpch,
    upsert,
    write,
)

SECTIONS = {
    "plan": plan,
    "index": index,
    "scale": scale,
    "write": write,
    "memory": memory,
    "append": append,
    "read": read,
    "upsert": upsert,
    "compact": compact,
    "cluster": cluster,
    "tpch": tpch,
    "avro": avro,
}
