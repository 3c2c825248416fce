"""Runs each section in a process of its own. All import and compile at once; then one at a time measures."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from benchmark import places, worker
from benchmark.results import Card, Row, Section, brief
from benchmark.sections import Request


class SectionError(Exception):
    pass


class Process:
    def __init__(self, request: Request) -> None:
        self.request = request
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(target=worker.serve, args=(request, other_end))
        self._process.start()
        self._running = True
        other_end.close()

    def receive(self, deadline: float) -> list[Any]:
        """The next message's contents. A process that fails is ended, so that it disturbs no other."""
        try:
            if self._pipe.poll(max(deadline - time.monotonic(), 0)):
                kind, *contents = self._pipe.recv()
            else:
                kind, contents = "failed", [f"no answer in {self.request.timeout:g} s"]
        except (EOFError, OSError):
            self.end()
            kind, contents = "failed", [f"its process ended with status {self._process.exitcode}"]
        if kind == "failed":
            self.end()
            raise SectionError(contents[0])
        return list(contents)

    def begin(self) -> None:
        with suppress(OSError):  # the next receive says what became of it
            self._pipe.send("measure")

    def end(self) -> None:
        if self._running and self._process.pid is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
        self._running = False


def run(requests: list[Request], scratch: Path, store: Callable[[Card], None]) -> list[str]:
    """Stores each row as it comes, and returns what went wrong."""
    _set_environment(scratch)
    faults, unprepared = _run_together(requests, store)
    if len(requests) > 1:  # together they may have run out of memory or time
        for request in list(unprepared):
            del unprepared[request]
            alone = request._replace(folder=request.folder.with_name(f"{request.section}-alone"))
            more_faults, again = _run_together([alone], store)
            faults += more_faults
            unprepared |= again
    return faults + [f"{request.section} cannot run: {reason}" for request, reason in unprepared.items()]


def _run_together(requests: list[Request], store: Callable[[Card], None]) -> tuple[list[str], dict[Request, str]]:
    """Returns the faults in measuring, and why each section that could not prepare did not."""
    faults, ready, unprepared, start = [], [], {}, time.monotonic()
    with ExitStack() as stack:
        processes = []
        for request in requests:
            processes.append(Process(request))
            stack.callback(processes[-1].end)
        for process in processes:
            try:
                ready.append((process, process.receive(start + process.request.timeout)))
            except SectionError as error:
                unprepared[process.request] = str(error)
                print(f"{process.request.section} could not prepare: {error}", flush=True)
        print(f"Prepared in {time.monotonic() - start:.0f} s", flush=True)
        for process, (gpu, software) in ready:
            start = time.monotonic()
            faults += _measure(process, gpu, software, store)
            print(f"{process.request.section} took {time.monotonic() - start:.0f} s on the {gpu}", flush=True)
    return faults, unprepared


def _set_environment(scratch: Path) -> None:
    """Default plans, which no bundle or tuning record overrides, unless the user names a cache."""
    places.find_package()
    os.environ.setdefault("SHAPEJIT_CACHE_DIR", str(scratch / "kernels"))
    for name in ("SHAPEJIT_BUNDLE", "SHAPEJIT_JIT", "SHAPEJIT_TRACE", "SHAPEJIT_DEBUG_DIR"):
        os.environ.pop(name, None)


def _measure(process: Process, gpu: str, software: dict[str, str], store: Callable[[Card], None]) -> list[str]:
    section, faults = process.request.section, []
    rows: dict[str, Row] = {}
    process.begin()
    try:
        while message := process.receive(time.monotonic() + process.request.timeout):
            name, row = message
            rows[name] = row
            print(f"{section}/{name}".ljust(29), brief(row), flush=True)
            faults += [f"{section}/{name}: {row[key]}" for key in ("failure", "missed") if key in row]
            store(Card(gpu, {section: Section(software, rows, whole=False)}))
    except SectionError as error:
        return [*faults, f"{section} stopped after {len(rows)} rows: {error}"]
    process.end()
    if not rows:
        return [f"{section} has no row that begins with {' or '.join(process.request.prefixes)}"]
    store(Card(gpu, {section: Section(software, rows, whole="" in process.request.prefixes)}))
    return faults
