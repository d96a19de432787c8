"""The figures, and their JSON files: one for each section."""

import json
import statistics
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class Result:
    """One tool on one case."""

    case: str
    tool: str
    #: The case whose time with Growler the ratio is taken against.
    against: str
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int | None = None
    answer: Json = field(default_factory=dict)
    #: Further columns of the table.
    facts: Json = field(default_factory=dict)
    #: The time limit, if the tool ran past it.
    timed_out: float | None = None
    failure: str | None = None

    @property
    def median(self) -> float | None:
        """For a tool that ran out of time, the limit."""
        if self.failure:
            return None
        return self.timed_out or statistics.median(self.seconds)


@dataclass
class Section:
    name: str
    hardware: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def cases(self) -> dict[str, list[Result]]:
        cases: dict[str, list[Result]] = {}
        for result in self.results:
            cases.setdefault(result.case, []).append(result)
        return cases

    def ratio(self, result: Result) -> float | None:
        for base in self.results:
            if (base.case, base.tool) == (result.against, "growler") and base is not result:
                return result.median and base.median and result.median / base.median
        return None


def load(folder: Path, name: str) -> Section:
    path = folder / f"{name}.json"
    if not path.exists():
        return Section(name)
    saved = json.loads(path.read_text())
    return Section(**saved | {"results": [Result(**result) for result in saved["results"]]})


def save(folder: Path, section: Section) -> None:
    """Keeps earlier figures from the same hardware for the cases and tools that were not run."""
    earlier = load(folder, section.name)
    if earlier.hardware == section.hardware:
        merged = {(it.case, it.tool): it for it in earlier.results + section.results}
        versions = earlier.versions | section.versions
        section = replace(section, versions=versions, results=list(merged.values()))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{section.name}.json").write_text(json.dumps(asdict(section), indent=1) + "\n")
