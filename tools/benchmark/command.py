"""Measure shapejit on this GPU, then rewrite the tables of the manual and the README's chart.

    python3 tools/benchmark                             everything, into docs/figures/CARD.json
    python3 tools/benchmark operators/hyena sweep/1     some sections, or the rows that begin so
    python3 tools/benchmark --json FILE                 only measure, into FILE
    python3 tools/benchmark --report [FILE ...]         only report, having taken these files in; needs no GPU

The exit status is 1 if a result is wrong, a section cannot run, or a shape of the sweep is slow.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmark import results, runner
from benchmark.report import pages
from benchmark.sections import SECTIONS, Request


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmark", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefixes", nargs="*", metavar="SECTION[/ROW]", help=", ".join(SECTIONS))
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--json", type=Path, metavar="FILE", help="a file that exists keeps its other rows")
    only.add_argument("--report", type=Path, nargs="*", metavar="FILE", help="the last file's card leads the tables")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], metavar="N", help="of the sweep; 0 1")
    parser.add_argument("--verbose", action="store_true", help="print every shape of the sweep")
    parser.add_argument("--timeout", type=float, default=600, metavar="SECONDS", help="to prepare, and for a row; 600")
    options = parser.parse_args()
    for prefix in options.prefixes:
        if prefix.partition("/")[0] not in SECTIONS:
            parser.error(f"'{prefix}' names no section; choose from {', '.join(SECTIONS)}")
    if options.report is not None and options.prefixes:
        parser.error("--report measures nothing, so it takes no sections")
    if options.report is None and os.environ.get("SHAPEJIT_DEVICE", "").lower() == "emulator":
        parser.error("the emulator's times say nothing about a GPU's; unset SHAPEJIT_DEVICE")
    return options


def measure(options: argparse.Namespace) -> list[str]:
    """Returns what went wrong."""
    chosen = [prefix.partition("/")[::2] for prefix in options.prefixes or SECTIONS]
    with tempfile.TemporaryDirectory(prefix="shapejit-benchmark-") as scratch:
        requests = [
            Request(section, rows, tuple(options.seeds), options.verbose, options.timeout, Path(scratch, section))
            for section in SECTIONS
            if (rows := tuple(row for name, row in chosen if name == section))
        ]
        return runner.run(requests, Path(scratch), lambda card: results.store(card, options.json))


def main() -> int:
    options = parse()
    try:
        faults = measure(options) if options.report is None else []
        for path in options.report or []:
            results.store(results.load(path))
        if options.json is None:
            faults += pages.rewrite(results.stored_cards())
    except (OSError, ValueError) as error:
        faults = [str(error)]
    for fault in faults:
        print(f"benchmark: {fault}", file=sys.stderr)
    return int(bool(faults))
