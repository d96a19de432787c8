"""The two kinds of process that are measured: a worker, and a command.

Linux counts a parent's memory in the peak of a command that it starts, so this program imports
nothing large, and leaves all work on data to workers.
"""

import json
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from bench.results import Json


class ToolError(Exception):
    """A tool stopped without an answer, or gave a wrong one."""


class Worker:
    """A process that answers each line of JSON with another, and times its own work."""

    def __init__(self, command: list[str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )

    def ask(self, request: Json, timeout: float | None = None) -> Json:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests
        assert replies
        with suppress(BrokenPipeError):
            print(json.dumps(request, default=str), file=requests, flush=True)
        if not select.select([replies], [], [], timeout)[0]:
            raise TimeoutError
        if not (line := replies.readline()):
            raise ToolError(f"exit status {self._process.wait()}: {_end_of(self._log)}")
        reply = json.loads(line)
        status = Path(f"/proc/{reply.get('pid', self._process.pid)}/status").read_text()
        return reply | {"peak_bytes": int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024}

    def close(self) -> None:
        # The whole group, because Spark's JVM is a child of its worker.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()


class Command:
    """A program that is started for each request, prints JSON, and is timed from start to exit."""

    def __init__(self, command: list[str]) -> None:
        self._command = command

    def ask(self, request: Json, timeout: float | None = None) -> Json:
        command = [*self._command, *map(str, request["arguments"])]
        if limit := request.get("open_files"):
            command = ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh", *command]
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
                assert process.stdout
                if not select.select([process.stdout], [], [], timeout)[0]:
                    process.kill()
                    raise TimeoutError
                output = process.stdout.read()
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - start
            if status:
                raise ToolError(f"exit status {os.waitstatus_to_exitcode(status)}: {_end_of(log)}")
        return json.loads(output) | {"seconds": seconds, "peak_bytes": usage.ru_maxrss * 1024}

    def close(self) -> None:
        pass


def _end_of(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read()[-2000:].decode(errors="replace").strip()
