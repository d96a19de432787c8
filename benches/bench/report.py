"""The figures as Markdown."""

import os
import platform
import re
from pathlib import Path

from bench.results import Result, Section
from bench.tools import NAMES


def hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{memory / 2**30:.0f} GiB, {platform.system()} {platform.release()}"
    )


def figure(number: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def duration(result: Result) -> str:
    if result.median is None:
        return "FAILED"
    if result.timed_out:
        return f"timed out at {result.timed_out:g} s"
    return (
        f"{figure(result.median)} s" if result.median >= 1 else f"{figure(result.median * 1e3)} ms"
    )


def table(section: Section, description: str) -> str:
    facts = list(dict.fromkeys(key for result in section.results for key in result.facts))
    head = ["Case", "Tool", "Median", "Runs", "Ratio", "Peak MB", *facts]
    rows = [head, ["---", "---", *["--:"] * (len(head) - 2)]]
    for case, results in section.cases().items():
        for result in results:
            rows.append(
                [
                    case if result is results[0] else "",
                    NAMES[result.tool],
                    duration(result),
                    str(len(result.seconds) or ""),
                    _ratio(section, result),
                    f"{result.peak_bytes / 1e6:,.0f}" if result.peak_bytes else "",
                    *(f"{result.facts[key]:,}" if key in result.facts else "" for key in facts),
                ]
            )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([f"## {section.name}", "", description.strip(), "", *lines, ""])


def setting(sections: list[Section]) -> str:
    versions = [f"{NAMES[tool]}: {text}" for it in sections for tool, text in it.versions.items()]
    lines = dict.fromkeys([*(f"Hardware: {it.hardware}" for it in sections), *versions])
    return "\n".join(["## Hardware and versions", "", *(f"- {line}" for line in lines)])


def _ratio(section: Section, result: Result) -> str:
    ratio = section.ratio(result)
    if ratio is None:
        return ""
    if result.timed_out:
        return f"over {figure(ratio)}"
    return figure(ratio) if ratio >= 1 else f"1/{figure(1 / ratio)}"
