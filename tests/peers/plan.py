"""A scan plan, as Growler and Java both report it."""

import re
from dataclasses import dataclass
from typing import Any, Self


def local_path(location: str) -> str:
    """`file:/a`, `file:///a` and `/a` are one file."""
    return re.sub(r"^file:/+", "/", location)


@dataclass(frozen=True)
class Plan:
    metrics: dict[str, int]
    # Each file's entry, by path.
    files: dict[str, dict[str, Any]]

    @classmethod
    def from_json(cls, reply: dict[str, Any]) -> Self:
        files = {local_path(file["path"]): file for file in reply["files"]}
        assert len(files) == len(reply["files"]), "a file is planned twice"
        return cls(reply["metrics"], files)

    def differences(self, java: "Plan") -> list[str]:
        """How this plan departs from Java's: in any of Java's counters, or in any file."""
        found = [
            f"{name}: {self.metrics.get(name)}, Java {value}"
            for name, value in sorted(java.metrics.items())
            if self.metrics.get(name) != value
        ]
        for path in sorted(self.files.keys() | java.files.keys()):
            ours, theirs = self._facts(path), java._facts(path)
            if ours != theirs:
                found.append(f"{path}: {ours}, Java {theirs}")
        return found

    def _facts(self, path: str) -> tuple[Any, ...] | None:
        if not (file := self.files.get(path)):
            return None
        deletes = sorted(map(local_path, file["deletes"]))
        return file["spec-id"], file["record-count"], file["file-size-in-bytes"], deletes
