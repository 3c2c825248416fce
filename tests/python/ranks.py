"""Running a test's body as several ranks, on threads."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import torch
from torch._subclasses import FakeTensorMode

import shapejit

# Without a GPU, the first thread to trace lends PyTorch a device guard for good, so it must be one that never ends.
with FakeTensorMode():
    pass


def on_ranks(size, device, body, **options):
    def run(group):
        with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext():
            with torch.autograd.set_multithreading_enabled(False):  # or all ranks' backward passes share a thread
                result = body(group)
            shapejit.check()
            return result

    if device == "cuda":
        torch.cuda.synchronize()
    with ThreadPoolExecutor(size) as pool:
        groups = shapejit.Group.threads(size, **{"heap_bytes": 1 << 16, "timeout": 20, **options})
        return [pool.submit(run, group) for group in groups]
