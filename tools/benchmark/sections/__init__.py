"""Each section is a module with `prepare(request) -> dict[str, Job]`, which gives a job for each row that is wanted.

`prepare` shares the machine with the other sections', so it does what is slow and untimed. A job has the machine alone.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmark.results import Row

SECTIONS = (
    "operators",
    "generic",
    "transformers",
    "mixer",
    "training",
    "evo2",
    "sam3",
    "ranks",
    "host",
    "start_up",
    "launch",
    "sweep",
    "cliffs",
    "stalls",
)

Job = Callable[[], Row]


class Request(NamedTuple):
    section: str
    prefixes: tuple[str, ...]
    seeds: tuple[int, ...]
    verbose: bool
    timeout: float
    folder: Path  # empty, and removed afterwards

    def wants(self, row: str) -> bool:
        return row.startswith(self.prefixes)


def reason_of(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
