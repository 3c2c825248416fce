"""What a call costs in C++: the first, a warm one, and one of four ranks. tests/speed/launch.cpp measures."""

from benchmark import speed_program
from benchmark.places import program
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.sections.host import SMALL_CALLS


def prepare(request: Request) -> dict[str, Job]:
    path = program("shapejit_speed")
    if not request.wants("calls"):
        return {}
    return {"calls": lambda: row_of(speed_program.run(path, "Speed.*", request))}


def row_of(printed: speed_program.Printed) -> Row:
    def warm(op: str) -> dict[str, float]:
        return {"driver": printed.one(f"^bare launches of {op}$"), "shapejit": printed.one(f"^warm call of {op}$")}

    return {
        "compiled_ms": printed.all("^first call, compiled"),
        "disk_ms": printed.all("^first call, from disk"),
        "warm_us": warm("gather_linear"),
        "operators_us": {op: warm(op) for op in SMALL_CALLS},
        "ranks_us": {"reference": printed.one("^bare barrier"), "ranks": printed.one("^gather_linear, 4 ranks")},
    } | printed.verdict()
