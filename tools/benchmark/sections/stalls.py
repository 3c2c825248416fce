"""The longest that a call holds its caller while kernels compile behind it. tests/speed/background.cpp measures."""

from benchmark import speed_program
from benchmark.places import program
from benchmark.results import Row
from benchmark.sections import Job, Request

OPERATORS = ("gather_linear", "rope_index", "suppress_masks", "hyena_conv")


def prepare(request: Request) -> dict[str, Job]:
    path = program("shapejit_speed")
    if not request.wants("calls"):
        return {}
    return {"calls": lambda: row_of(speed_program.run(path, "Stalls.*", request))}


def row_of(printed: speed_program.Printed) -> Row:
    return {
        "idle_ms": {op: printed.one(f"{op} on an idle GPU") for op in OPERATORS},
        "busy_ms": {op: printed.one(f"{op} beside kernels") for op in OPERATORS},
        "blocking_ms": printed.one("^a blocking compile"),
    } | printed.verdict()
