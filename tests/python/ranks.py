"""Running a test's body as several ranks, on threads."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import torch

import shapejit


def on_ranks(size, device, body, shared_bytes=0):
    def run(group):
        with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext():
            result = body(group)
            shapejit.check()
            return result

    if device == "cuda":
        torch.cuda.synchronize()
    with ThreadPoolExecutor(size) as pool:
        groups = shapejit.Group.threads(size, heap_bytes=1 << 16, timeout=20, shared_bytes=shared_bytes)
        return [pool.submit(run, group) for group in groups]
