"""Runs each section in a process of its own. All import and compile at once; then one at a time measures."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmark import places, worker
from benchmark.results import Card, Row, Section, brief
from benchmark.sections import Request


class SectionError(Exception):
    pass


class Faults(NamedTuple):
    certain: list[str]
    crowded: dict[Request, list[str]]  # of what may have lacked only the memory or time that other sections took

    def all(self) -> list[str]:
        return self.certain + [fault for each in self.crowded.values() for fault in each]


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
    together = _run_together(requests, store)
    if len(requests) == 1:
        return together.all()
    faults = together.certain
    for request in together.crowded:
        alone = request._replace(folder=request.folder.with_name(f"{request.section}-alone"))
        faults += _run_together([alone], store).all()
    return faults


def _run_together(requests: list[Request], store: Callable[[Card], None]) -> Faults:
    faults, ready, start = Faults([], {}), [], time.monotonic()
    with ExitStack() as stack:
        processes = []
        for request in requests:
            processes.append(Process(request))
            stack.callback(processes[-1].end)
        for process in processes:
            try:
                ready.append((process, process.receive(start + process.request.timeout)))
            except SectionError as error:
                faults.crowded[process.request] = [f"{process.request.section} cannot run: {error}"]
                print(f"{process.request.section} could not prepare: {error}", flush=True)
        print(f"Prepared in {time.monotonic() - start:.0f} s", flush=True)
        for process, (gpu, software) in ready:
            start = time.monotonic()
            _measure(process, gpu, software, store, faults)
            print(f"{process.request.section} took {time.monotonic() - start:.0f} s on the {gpu}", flush=True)
    return faults


def _set_environment(scratch: Path) -> None:
    """Default plans, which no bundle or tuning record overrides, unless the user names a cache."""
    places.find_package()
    os.environ.setdefault("SHAPEJIT_CACHE_DIR", str(scratch / "kernels"))
    for name in ("SHAPEJIT_BUNDLE", "SHAPEJIT_JIT", "SHAPEJIT_TRACE", "SHAPEJIT_DEBUG_DIR"):
        os.environ.pop(name, None)


def _measure(
    process: Process, gpu: str, software: dict[str, str], store: Callable[[Card], None], faults: Faults
) -> None:
    request, section = process.request, process.request.section
    rows: dict[str, Row] = {}
    process.begin()
    try:
        while message := process.receive(time.monotonic() + request.timeout):
            name, row = message
            rows[name] = row
            print(f"{section}/{name}".ljust(29), brief(row), flush=True)
            store(Card(gpu, {section: Section(software, rows, whole=False)}))
    except SectionError as error:
        faults.certain.append(f"{section} stopped after {len(rows)} rows: {error}")
    else:
        process.end()
        if rows:
            store(Card(gpu, {section: Section(software, rows, whole="" in request.prefixes)}))
        else:
            faults.certain.append(f"{section} has no row that begins with {' or '.join(request.prefixes)}")

    starved = tuple(name for name, row in rows.items() if "out of memory" in brief(row))
    for name, row in rows.items():
        kept = faults.crowded.setdefault(request._replace(prefixes=starved), []) if name in starved else faults.certain
        kept += [f"{section}/{name}: {row[key]}" for key in ("failure", "missed") if key in row]
