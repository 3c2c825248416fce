"""The figures that the C++ program shapejit_speed prints."""

import re
import subprocess

from benchmark.results import Row
from benchmark.sections import Request


class Printed:
    def __init__(self, text: str) -> None:
        self._text = text
        self._figures = re.findall(r"^ *(\d+\.\d+) [um]s  (.*)$", text, re.MULTILINE)

    def all(self, pattern: str) -> list[float]:
        """The figures whose descriptions match."""
        found = [float(figure) for figure, what in self._figures if re.search(pattern, what)]
        if not found:
            raise ValueError(f"shapejit_speed gave no figure for '{pattern}': {' '.join(self._text.split())[-120:]}")
        return found

    def one(self, pattern: str) -> float:
        return self.all(pattern)[0]

    def verdict(self) -> Row:
        """A time over its limit is still a figure. Any other failed expectation voids them all."""
        failures = re.findall(r"^\S.*: Failure\n(.*)", self._text, re.MULTILINE)
        # A test in several processes fails once more for each process in which it failed.
        failures = [each for each in failures if "kRankPassed" not in each] or failures
        if others := [each for each in failures if not re.match(r"Expected: \(.*\) <=? \(", each)]:
            return {"failure": others[0]}
        return {"missed": "; ".join(failures)} if failures else {}


def run(program: str, tests: str, request: Request) -> Printed:
    command = [program, f"--gtest_filter={tests}", "--gtest_color=no"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=request.timeout)
    if done.returncode:
        print(done.stdout)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"shapejit_speed ended with status {done.returncode}")
    return Printed(done.stdout)
