"""What calls return."""

import json
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import Any, Self

from .errors import GrowlerError, _of_kind


class Report(Mapping[str, Any]):
    """What a call did or found. It has the keys of the command's `--json`, with `_` for `-`.

    Each key is also an attribute.
    """

    def __init__(self, values: Mapping[str, Any], text: str | None = None) -> None:
        self._values = {key.replace("-", "_"): _nested(it) for key, it in values.items()}
        self._text = text

    @classmethod
    def _parse(cls, report: str, text: str | None = None) -> Self:
        return cls(json.loads(report), text)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"{type(self).__name__} has no '{name}'", name=name, obj=self)
        return self._values[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._values]

    def __repr__(self) -> str:
        pairs = ", ".join(f"{key}={value!r}" for key, value in self._values.items())
        return self._text or f"{type(self).__name__}({pairs})"

    def _repr_html_(self) -> str:
        return (
            f"<pre>{escape(self._text)}</pre>" if self._text else html_table(self._values.items())
        )


class Commit(Report):
    """What a change did. `snapshot_id` is `None` after a dry run, or if no row changed."""

    snapshot_id: int | None
    added_records: int
    deleted_records: int
    updated_records: int
    skipped_records: int
    added_data_files: int
    deleted_data_files: int
    added_delete_files: int
    added_files_size: int
    attempts: int
    storage_wait_ms: int
    loaded_files: int
    skipped_files: int
    rejected_rows: int


class Checkup(Report):
    """What `Table.doctor` found. Each of its `findings` has the `commands` that mend it."""

    findings: list[Report]
    _page: str

    def to_html(self) -> str:
        """Returns a web page, with charts of partitions, file sizes and bounds."""
        return self._page

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        frame = 'sandbox style="width: 100%; height: 40em; border: 0"'
        return f'<iframe {frame} srcdoc="{escape(self._page)}"></iframe>'


class Maintained(Report):
    """What `maintain` did to each of its `tables`."""

    tables: list[Report]
    _gauges: str

    @classmethod
    def _of(cls, report: str, gauges: str) -> Self:
        maintained = cls._parse(report)
        maintained._gauges = gauges
        return maintained

    @property
    def failures(self) -> dict[str, GrowlerError]:
        """The error of each table on which something failed."""
        failed = (it for it in self.tables if it.error)
        return {it.table: _of_kind(it.error.kind, it.error.message, it.table) for it in failed}

    def to_prometheus(self) -> str:
        """Returns the report as gauges in Prometheus's text format."""
        return self._gauges


def _nested(value: Any) -> Any:
    if isinstance(value, dict):
        return Report(value)
    return list(map(_nested, value)) if isinstance(value, list) else value


def html_table(rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "".join(f'<td style="text-align: left">{escape(str(it))}</td>' for it in cells)

    return f"<table>{''.join(f'<tr>{line(cells)}</tr>' for cells in rows)}</table>"
