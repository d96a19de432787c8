"""What the native module calls while it works: logging, and showing progress."""

import logging
import sys
import threading
from collections.abc import Callable

_LOGGER = logging.getLogger("growler")
_QUIET_SECONDS = 1.0

_progress: bool | Callable[[str], object] | None = None
_line_width = 0


def set_progress(show: bool | Callable[[str], object] | None) -> None:
    """Chooses how a call that takes over a second shows its progress.

    `True` keeps a line on stderr, `False` shows nothing, and a function gets the text ten times a
    second. `None`, the default, keeps the line in a terminal or a notebook.
    """
    global _progress
    _progress = show


def log_level() -> int:
    return _LOGGER.getEffectiveLevel()


def log(level: int, text: str) -> None:
    _LOGGER.log(level, "%s", text)


def show_progress(text: str, seconds: float) -> None:
    if seconds < _QUIET_SECONDS:
        return
    line = f"{text or 'working'}, {seconds:.0f} s"
    if callable(_progress):
        _progress(line)
    elif _progress or (_progress is None and _is_watched()):
        _draw(line)


def end_progress() -> None:
    if _line_width:
        _draw("")


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _draw(line: str) -> None:
    global _line_width
    if threading.current_thread() is threading.main_thread():
        print("\r" + line.ljust(_line_width), end="" if line else "\r", file=sys.stderr, flush=True)
        _line_width = len(line)
