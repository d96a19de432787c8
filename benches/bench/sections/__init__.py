"""The sections. Each module's `run` measures its cases, and its docstring heads its table."""

from bench.sections import (
    append,
    avro,
    cluster,
    compact,
    feed,
    index,
    memory,
    plan,
    read,
    scale,
    shapes,
    text,
    tpch,
    upsert,
    variant,
    write,
)

SECTIONS = {
    "plan": plan,
    "index": index,
    "scale": scale,
    "write": write,
    "memory": memory,
    "shapes": shapes,
    "text": text,
    "append": append,
    "read": read,
    "variant": variant,
    "upsert": upsert,
    "feed": feed,
    "compact": compact,
    "cluster": cluster,
    "tpch": tpch,
    "avro": avro,
}
