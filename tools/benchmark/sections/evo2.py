"""Wall time of one whole block of Evo 2 7B in the installed vortex, unpatched and patched."""

import copy
import importlib
import importlib.metadata
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmark import inputs, oracles
from benchmark.places import ROOT
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import wall_time
from shapejit.integrations.vortex import patch, unpatch

SIZE, LENGTH = "7b", 8192
LAYERS = ("short", "medium", "long")
WORK = ("scoring", "prefill", "decoding")
TOLERANCE = 3e-2  # between two results in bf16, each rounded many times


def random_evo2() -> Any:
    if str(ROOT / "examples") not in sys.path:
        sys.path.append(str(ROOT / "examples"))
    return importlib.import_module("random_evo2")


def prepare(request: Request) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for layer in LAYERS:
        if wanted := [work for work in WORK if request.wants(f"{layer}/{work}")]:
            block = random_evo2().block(layer, SIZE)
            if not patch(block):
                raise RuntimeError(f"patch leaves this release's {layer} mixer as it is")
            for work in wanted:
                call_of(block, layer, work)()  # compiles
                jobs[f"{layer}/{work}"] = partial(measure, block, layer, work)
    return jobs


def call_of(block: Any, layer: str, work: str) -> Callable[[], Tensor]:
    """The block must be patched, so that making a state for decoding takes little memory."""
    x = inputs.noise((1, LENGTH, block.config.hidden_size), torch.bfloat16)
    params = None if work == "scoring" else random_evo2().no_state(layer)
    if work == "decoding":
        with torch.inference_mode():
            block(x, params)
        x = x[:, :1].clone()

    def call() -> Tensor:
        own = copy.copy(params)  # so that each call starts from the same state
        if own is not None:
            vars(own).update({name: dict(value) for name, value in vars(own).items() if isinstance(value, dict)})
        with torch.inference_mode():
            y: Tensor = block(x, own)[0]
        return y

    return call


def measure(block: Any, layer: str, work: str) -> Row:
    patch(block)
    call = call_of(block, layer, work)
    got, ours = call(), wall_time(call)
    unpatch(block)
    oracles.verify(got, call(), TOLERANCE)
    times = {"vortex": wall_time(call), "shapejit": ours}
    torch.cuda.empty_cache()
    return {"title": f"{layer.capitalize()}, {work}", "version": importlib.metadata.version("vtx"), "us": times}
