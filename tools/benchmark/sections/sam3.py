"""Wall time and peak memory of the six steps in which a frame of SAM 3 works on masks, unpatched and patched."""

from functools import partial

import torch
import transformers
from torch import Tensor

from benchmark.results import Row
from benchmark.sam3_frame import Call, Frame, lend_metas_kernels
from benchmark.sections import Job, Request
from benchmark.timing import wall_time
from shapejit.integrations.transformers import patch, unpatch

# For each number of objects, the microseconds that the patched steps may take together; and their bytes.
MOST_US = {8: 1000, 32: 1000, 128: 2000}
MOST_BYTES = 2**30

SECONDS = 0.1  # for each step
TOLERANCE = 1e-6  # the share of pixels that may differ, where interpolation ties


def prepare(request: Request) -> dict[str, Job]:
    lend_metas_kernels()
    return {str(count): partial(measure, count) for count in MOST_US if request.wants(str(count))}


@torch.inference_mode()
def measure(count: int) -> Row:
    frame = Frame(count)
    calls = frame.steps() | frame.totals()
    row: Row = {"title": f"{count} objects", "version": transformers.__version__, "us": {}, "bytes": {}}

    def record(side: str) -> dict[str, tuple[Tensor, ...]]:
        results = frame.results()
        row["bytes"][side] = {name: peak_bytes(call) for name, call in calls.items()}
        row["us"][side] = {name: wall_time(call, SECONDS, frame.reset) for name, call in calls.items()}
        return results

    expected = record("transformers")
    try:
        if len(patch(frame.model, frame.processor)) < 6:
            raise RuntimeError("patch leaves some of this release's steps as they are")
        got = record("shapejit")
    finally:
        unpatch(frame.model, frame.processor)
    for name in got:
        verify(name, got[name], expected[name])
    us, held = (max(row[key]["shapejit"].values()) for key in ("us", "bytes"))
    if us > MOST_US[count] or held >= MOST_BYTES:
        row["missed"] = f"the patched steps may take {MOST_US[count]} us and {MOST_BYTES} bytes"
    return row


def peak_bytes(call: Call) -> int:
    """Beyond the inputs, and with the results."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def verify(name: str, got: tuple[Tensor, ...], expected: tuple[Tensor, ...]) -> None:
    for ours, theirs in zip(got, expected, strict=True):
        alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if not alike or int(torch.count_nonzero(ours != theirs)) > TOLERANCE * theirs.numel():
            raise ValueError(f"the result of the step '{name}' is wrong")
