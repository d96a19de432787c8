"""Running each tool on a case, and comparing their answers."""

import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from bench.checks import Checker
from bench.inputs import Inputs
from bench.processes import Command, ToolError, Worker
from bench.results import Json, Result
from bench.tools import Tools

#: A run that takes longer is not repeated.
SLOW_SECONDS = 5.0
#: Unless a number is asked for, runs stop at this many, or once they have taken this long.
MOST_RUNS, ENOUGH_SECONDS = 9, 3.0


@dataclass
class Policy:
    tools: set[str]
    case: str
    runs: int | None
    small: bool
    #: Another build of Growler, which runs before each run of this one.
    baseline: Tools | None


@dataclass
class Trial:
    """How one tool does one case."""

    tool: str
    #: The request, or a function that prepares a run, untimed, and returns its request.
    request: Json | Callable[[], Json]
    #: Adds to the result's answer and facts from the tool's replies, after the last run.
    inspect: Callable[[Result, list[Json]], None] | None = None
    #: Starts the process, in place of the tool's usual worker.
    start: Callable[[Tools], Worker | Command] | None = None
    #: A JVM is warmed up for this long, and at least twice.
    warm_seconds: float = 0
    #: One run, with no warm-up.
    once: bool = False
    timeout: float | None = None
    #: The parts of the answer that differ from run to run, because the request does.
    varying: tuple[str, ...] = ()
    #: A near rival, which runs before each run of this one, so that both meet the same noise.
    beside: "Trial | None" = None


class Bench:
    """What a section needs to measure its cases."""

    def __init__(self, policy: Policy, tools: Tools, inputs: Inputs, scratch: Path) -> None:
        self.tools, self.inputs, self.scratch = tools, inputs, scratch
        self.checker = Checker(tools)
        self.results: list[Result] = []
        self.policy = policy

    def close(self) -> None:
        self.checker.close()

    def wants(self, case: str, *tools: str) -> bool:
        return self.policy.case in case and not self.policy.tools.isdisjoint(tools)

    def case(self, name: str, expected: Json, trials: list[Trial], against: str = "") -> None:
        """Each part of an answer must equal what is expected, or else what earlier tools said."""
        agreed = dict(expected)
        for trial in (trial for trial in trials if self.wants(name, trial.tool)):
            print(f"{name}: {trial.tool}", file=sys.stderr)
            result = Result(name, trial.tool, against or name)
            try:
                self._measure(trial, result)
                _compare(result.answer, agreed)
                agreed |= result.answer
            except TimeoutError:
                result.timed_out = trial.timeout
            except ToolError as error:
                result.failure = str(error)
            self.results.append(result)

    def _measure(self, trial: Trial, result: Result) -> None:
        baseline = self.policy.baseline if trial.tool in ("growler", "no-index") else None
        with ExitStack() as processes:
            runs = _runs(trial, self.tools, processes)
            if rival := trial if baseline else trial.beside:
                runs = map(_with_ratio, _runs(rival, baseline or self.tools, processes), runs)
            first = next(runs)
            replies = self._timed(trial, self._after_warming(trial, first, runs))
        result.seconds = [reply["seconds"] for reply in replies]
        if rival:
            ratio = statistics.median(reply["over_rival"] for reply in replies)
            result.facts["Over baseline" if baseline else "In turn"] = round(ratio, 2)
        result.peak_bytes = first["peak_bytes"]
        answer = first.get("answer", {})
        result.answer = {key: value for key, value in answer.items() if key not in trial.varying}
        for reply in replies:
            _compare(reply.get("answer", {}), result.answer)
        if trial.inspect:
            trial.inspect(result, replies)
        if not result.answer:
            raise ToolError("there is no answer to check")

    def _after_warming(self, trial: Trial, first: Json, runs: Iterator[Json]) -> Iterator[Json]:
        if trial.warm_seconds and not self.policy.small:
            spent = first["seconds"] + next(runs)["seconds"]
            while spent < trial.warm_seconds:
                spent += next(runs)["seconds"]
        elif trial.once or first["seconds"] > SLOW_SECONDS:
            return chain([first], runs)
        return runs

    def _timed(self, trial: Trial, runs: Iterator[Json]) -> list[Json]:
        replies, spent = [], 0.0
        for reply in islice(runs, 1 if trial.once else self.policy.runs or MOST_RUNS):
            replies.append(reply)
            spent += reply["seconds"]
            is_enough = spent > ENOUGH_SECONDS and not self.policy.runs
            if is_enough or reply["seconds"] > SLOW_SECONDS:
                break
        return replies


def _runs(trial: Trial, tools: Tools, processes: ExitStack) -> Iterator[Json]:
    process = trial.start(tools) if trial.start else tools.worker(trial.tool)
    processes.enter_context(closing(process))
    while True:
        request = trial.request() if callable(trial.request) else trial.request
        yield process.ask(request, trial.timeout)


def _with_ratio(rival: Json, reply: Json) -> Json:
    return reply | {"over_rival": reply["seconds"] / rival["seconds"]}


def _compare(answer: Json, expected: Json) -> None:
    for key in answer.keys() & expected.keys():
        if answer[key] != expected[key]:
            raise ToolError(f"the answers differ in {key}: {answer[key]}, not {expected[key]}")
