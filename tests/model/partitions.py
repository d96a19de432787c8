"""Partition fields, and their transforms as the spec defines them."""

import re
import struct
import uuid
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import mmh3
import numpy as np

from model.values import time_unit

_TIME_UNITS = {"year": "Y", "month": "M", "day": "D", "hour": "h"}
_PER_HOUR = {"us": 3600 * 10**6, "ns": 3600 * 10**9}
_NAME_SUFFIXES = {"truncate": "trunc", "void": "null"}
# The default context rounds to 28 digits.
_EXACT = Context(prec=40)


@dataclass(frozen=True)
class PartitionField:
    transform: str
    source: str
    width: int | None = None

    def __str__(self) -> str:
        if self.transform == "identity":
            return self.source
        return f"{self.transform}({f'{self.width}, ' if self.width else ''}{self.source})"

    @property
    def name(self) -> str:
        if self.transform == "identity":
            return self.source
        return f"{self.source}_{_NAME_SUFFIXES.get(self.transform, self.transform)}"

    def result_type(self, kind: str) -> str:
        if self.transform in ("identity", "truncate", "void"):
            return kind
        return "date" if self.transform == "day" else "int"

    def apply(self, kind: str, value: Any) -> Any:
        if value is None or self.transform == "void":
            return None
        if self.transform == "identity":
            return value
        if self.width is None:
            hours = value * 24 if kind == "date" else value // _PER_HOUR[time_unit(kind)]
            unit = _TIME_UNITS[self.transform]
            return int(np.datetime64(hours, "h").astype(f"datetime64[{unit}]").astype(np.int64))
        if self.transform == "bucket":
            return (mmh3.hash(_hashed_bytes(kind, value)) & 0x7FFFFFFF) % self.width
        if isinstance(value, Decimal):
            unscaled, scale = _unscaled(value)
            return Decimal(unscaled - unscaled % self.width).scaleb(-scale, _EXACT)
        return value - value % self.width if isinstance(value, int) else value[: self.width]


def parse_spec(text: str) -> list[PartitionField]:
    """Reads a spec such as `day(ts), bucket(16, id), region`."""
    return [
        PartitionField(transform or "identity", source or bare, int(width) if width else None)
        for transform, width, source, bare in re.findall(
            r"(\w+)\((?:(\d+), )?([\w.]+)\)|([\w.]+)", text
        )
    ]


def _unscaled(value: Decimal) -> tuple[int, int]:
    scale = -int(value.as_tuple().exponent)
    return int(value.scaleb(scale, _EXACT)), scale


def _hashed_bytes(kind: str, value: Any) -> bytes:
    if kind == "uuid":
        return uuid.UUID(value).bytes
    if isinstance(value, Decimal):
        unscaled, _ = _unscaled(value)
        return unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)
    if isinstance(value, int):
        return struct.pack("<q", value // 1000 if kind.endswith("_ns") else value)
    return value.encode() if isinstance(value, str) else value
