"""Runs Growler and its peers on the same work, checks their answers, and prints the figures."""

import argparse
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from bench import chart, report, results
from bench.inputs import Inputs
from bench.measure import Bench, Policy
from bench.processes import ToolError
from bench.sections import SECTIONS
from bench.tools import NAMES, Tools

CACHE = Path(os.environ["GROWLER_CACHE"]).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benches/run", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}; default: all")
    add("--only", metavar="TOOL,...", default=",".join(NAMES), help=f"of {', '.join(NAMES)}")
    add("--case", metavar="TEXT", default="", help="only the cases whose name holds this")
    add("--runs", metavar="N", type=int, help="timed runs; default: up to 9, as fit in 3 s")
    add("--small", action="store_true", help="a fiftieth of each input, to see that all runs")
    add("--binaries", metavar="FOLDER", type=Path, help="measure this build, and build none")
    add("--baseline", metavar="FOLDER", type=Path, help="another build, to run in turn with it")
    add("--results", metavar="FOLDER", type=Path, help="for the JSON; default: in the cache")
    add("--report", action="store_true", help="run nothing, and print the saved figures")
    add("--chart", action="store_true", help="draw docs/benchmarks.svg from the saved figures")
    options = parser.parse_args()
    options.only = set(options.only.split(","))
    options.sections = options.sections or list(SECTIONS)
    if unknown := (set(options.sections) - set(SECTIONS)) | (options.only - set(NAMES)):
        parser.error(f"no such section or tool: {', '.join(sorted(unknown))}")
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    options.results = options.results or CACHE / f"bench-results{'-small' * options.small}"
    return options


def measure(name: str, options: argparse.Namespace, tools: Tools) -> tuple[results.Section, bool]:
    """The section's figures, and whether it ran to its end."""
    is_complete = True
    baseline = Tools(CACHE, options.baseline) if options.baseline else None
    policy = Policy(options.only, options.case, options.runs, options.small, baseline)
    inputs = Inputs(CACHE / "bench-inputs", tools, options.small)
    # Not the system's temporary folder, which may be in memory, where syncing costs nothing.
    with (
        tempfile.TemporaryDirectory(prefix="bench-scratch-", dir=CACHE) as scratch,
        closing(Bench(policy, tools, inputs, Path(scratch))) as bench,
    ):
        try:
            SECTIONS[name].run(bench)
        except ToolError as error:
            # The cases that were measured before are worth keeping.
            print(f"FAILED to prepare a case of {name}: {error}", file=sys.stderr)
            is_complete = False
    versions = {result.tool: tools.version(result.tool) for result in bench.results}
    return results.Section(name, report.hardware(), versions, bench.results), is_complete


def main() -> int:
    options = parse_arguments()
    tools = Tools(CACHE, options.binaries)
    sections = []
    all_complete = True
    for name in options.sections:
        if options.report:
            section = results.load(options.results, name)
        else:
            section, is_complete = measure(name, options, tools)
            all_complete &= is_complete
            results.save(options.results, section)
        if section.results:
            print(report.table(section, SECTIONS[name].__doc__ or ""), flush=True)
            sections.append(section)
    print(report.setting(sections))

    if options.chart:
        picture = Path("docs/benchmarks.svg")
        picture.parent.mkdir(exist_ok=True)
        picture.write_text(chart.draw([results.load(options.results, it) for it in chart.SECTIONS]))
    failed = [(it.name, result) for it in sections for result in it.results if result.failure]
    for name, result in failed:
        print(f"FAILED {name}, {result.case}, {result.tool}: {result.failure}", file=sys.stderr)
    print(f"The figures are in {options.results}", file=sys.stderr)
    return 0 if all_complete and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
