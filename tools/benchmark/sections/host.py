"""The host's time for an eager Python call, beside PyTorch's."""

from functools import partial

from benchmark import oracles
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import host_time
from benchmark.workloads import WORKLOADS, Workload


def prepare(request: Request) -> dict[str, Job]:
    return {name: partial(measure, WORKLOADS[name]) for name in ["linear/tiny"] if request.wants(name)}


def measure(work: Workload) -> Row:
    arguments = work.make()
    oracles.verify(work.ours(*arguments), work.expected(arguments), work.tolerance)
    times = {
        "torch": min(host_time(form, arguments) for form in work.baselines),
        "shapejit": host_time(work.ours, arguments),
    }
    return {"title": f"{work.op} {work.title}", "us": times}
