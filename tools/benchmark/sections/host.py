"""The host's time for an eager Python call of each operator, and for gather_linear also PyTorch's."""

from collections.abc import Callable
from functools import partial

import shapejit
from benchmark import inputs
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import Arguments, host_time
from benchmark.workloads import BF16, F32, WORKLOADS

SIDE = 32

# So small that the GPU keeps up with the host.
SMALL_CALLS: dict[str, Callable[[], Arguments]] = {
    "gather_linear": WORKLOADS["linear/tiny"].make,
    "rope_index": lambda: inputs.prompts(2, 64, [(1, 4, 4)], [], most_text=48),
    "gather_masks": lambda: (inputs.two_stacks(4, 4, F32, SIDE)[0], None, None),
    "suppress_masks": lambda: inputs.discs(4, SIDE),
    "mask_iou": lambda: inputs.two_stacks(4, 4, F32, SIDE),
    "nms_masks": lambda: (*inputs.discs(4, SIDE)[:2], 0.0, 0.1),
    "fill_holes": lambda: (inputs.discs(4, SIDE)[0], 16),
    "suppress_shrunken": lambda: (inputs.discs(4, SIDE)[0], (SIDE, SIDE)),
    "render_masks": lambda: (inputs.discs(4, SIDE)[0], (SIDE, SIDE)),
    "all_gather": lambda: (inputs.noise((4, 12, SIDE), F32),),
    "reduce_scatter": lambda: (inputs.noise((4, 12, SIDE), F32),),
    "hyena_conv": lambda: inputs.hyena(1, 64, 256, 64, 7, BF16),
    "hyena_mixer": lambda: tuple(inputs.noise(sizes, BF16) for sizes in ((1, 1, 192), (192, 3), (4, 7))),
}


def prepare(request: Request) -> dict[str, Job]:
    return {op: partial(measure, op) for op in SMALL_CALLS if request.wants(op)}


def measure(op: str) -> Row:
    arguments = SMALL_CALLS[op]()
    call = partial(shapejit.rope_index, check=False) if op == "rope_index" else getattr(shapejit, op)
    times = {"shapejit": host_time(call, arguments)}
    if op == "gather_linear":
        times["torch"] = min(host_time(form, arguments) for form in WORKLOADS["linear/tiny"].baselines)
    return {"title": op, "us": times}
