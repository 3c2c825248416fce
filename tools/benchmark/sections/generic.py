"""GPU time of the generic plans, at the shapes and by the method of `operators`.

They serve as in a deployment that never compiles: from a bundle that has the right types, and none of these shapes.
"""

import os
import subprocess
from functools import partial

import shapejit
from benchmark.places import program
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import gpu_time
from benchmark.workloads import WORKLOADS, Trial, Workload

OTHER_SHAPES = """
{"op": "gather_linear", "R": 1, "B": 1, "H": 8, "K": 8, "dtype": ["f32", "bf16"]}
{"op": "rope_index", "B": 64, "S": 16384}
{"op": "suppress_masks", "N": 1, "H": 1, "W": 1}
{"op": "hyena_conv", "D": 1, "L": 1, "h_dtype": ["f32", "bf16"]}
"""


def prepare(request: Request) -> dict[str, Job]:
    bundle = str(request.folder / "bundle")
    command = [program("shapejit"), "precompile", "-", "-o", bundle]
    done = subprocess.run(command, input=OTHER_SHAPES, capture_output=True, text=True, timeout=request.timeout)
    if done.returncode:
        raise RuntimeError(f"precompile failed: {' '.join(done.stderr.split())}")
    os.environ.update(SHAPEJIT_BUNDLE=bundle, SHAPEJIT_CACHE_DIR=str(request.folder / "cache"), SHAPEJIT_JIT="off")
    os.environ["SHAPEJIT_LOG"] = "error"  # each shape would warn that the generic plan serves it
    return {name: partial(measure, work) for name, work in WORKLOADS.items() if request.wants(name)}


def measure(work: Workload) -> Row:
    before = shapejit.stats()["generic_launches"]
    trial = Trial(work)
    if shapejit.stats()["generic_launches"] == before:
        raise RuntimeError("the bundle has this shape's exact plan, so the generic one did not serve")
    replay = trial.capture(work.ours)
    return {"us": gpu_time(replay, rounds=3)} | trial.verdict(trial.errors({"": replay})[""])
