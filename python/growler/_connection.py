"""How tables are reached, in whichever process a handle finds itself."""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _native

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A native handle, which is made again after a fork or in a process that has unpickled it."""

    def __init__(self, handle: T | None = None) -> None:
        self.latest = handle
        self._process = os.getpid()

    def get(self, make: Callable[[], T]) -> T:
        if self.latest is None or self._process != os.getpid():
            self.latest, self._process = make(), os.getpid()
        return self.latest

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, ()


class Connection:
    """The settings that reach a store or a catalog."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self._handle: PerProcess[_native.Connection] = PerProcess()

    @property
    def native(self) -> _native.Connection:
        return self._handle.get(lambda: _native.Connection(self.settings))

    @property
    def has_catalog(self) -> bool:
        return "catalog" in self.settings
