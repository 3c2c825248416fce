"""A baseline in a process of its own, where it compiles beside the others, and can crash or hang without harm."""

import multiprocessing
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from benchmark.sections import reason_of


class Apart:
    """Calls `prepare` at once, and what that returns when asked."""

    def __init__(self, prepare: Callable[[], Callable[[], Any]]) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(prepare, other_end))
        self._process.start()
        other_end.close()
        self.failure: str | None = None

    def wait(self, deadline: float) -> None:
        """Until it is prepared, or has failed."""
        self._receive(deadline)

    def result(self, seconds: float) -> Any:
        """None after a failure. The process ends either way, which frees its share of the GPU."""
        found = None
        if self.failure is None:
            with suppress(OSError):  # the next receive says what became of it
                self._pipe.send("measure")
            found = self._receive(time.monotonic() + seconds)
        self._end()
        return found

    def _receive(self, deadline: float) -> Any:
        found = None
        try:
            if self._pipe.poll(max(deadline - time.monotonic(), 0)):
                self.failure, found = self._pipe.recv()
            else:
                self.failure = "it gave no answer in time; raise --timeout"
        except (EOFError, OSError):
            self._process.join(5)
            self.failure = f"its process ended with status {self._process.exitcode}"
        if self.failure is not None:
            self._end()
        return found

    def _end(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(prepare: Callable[[], Callable[[], Any]], parent: Connection) -> None:
    warnings.simplefilter("ignore")
    try:
        measure = prepare()
        parent.send((None, None))
        parent.recv()
        parent.send((None, measure()))
    except Exception as error:
        traceback.print_exc()
        parent.send((reason_of(error), None))
