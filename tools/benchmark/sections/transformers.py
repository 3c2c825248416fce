"""Wall time of Qwen2.5-VL's get_rope_index in the installed transformers, and of the patched method.

The original waits for the GPU many times, so no CUDA graph can hold it.
"""

import inspect
from functools import partial
from typing import Any

import transformers

from benchmark import oracles
from benchmark.inputs import IMAGE, START, VIDEO
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import Function, wall_time
from benchmark.workloads import WORKLOADS, Workload
from shapejit.integrations.transformers import patch


def prepare(request: Request) -> dict[str, Job]:
    model = small_model()
    original = model.get_rope_index
    patch(model)
    return {
        name: partial(measure, work, original, model.get_rope_index)
        for name, work in WORKLOADS.items()
        if work.op == "rope_index" and request.wants(name)
    }


def small_model() -> Any:
    """The module that has the method. Its weights play no part, so it has no layers."""
    text = {
        "hidden_size": 16,
        "num_hidden_layers": 0,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "rope_scaling": {"rope_type": "default", "mrope_section": [4, 2, 2]},
    }
    config = transformers.Qwen2_5_VLConfig(
        vision_config={"depth": 0, "hidden_size": 16, "out_hidden_size": 16, "num_heads": 1, "tokens_per_second": 2},
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        vision_start_token_id=START,
        **text,
    )
    model = transformers.Qwen2_5_VLForConditionalGeneration(config)
    return model if hasattr(model, "get_rope_index") else model.model


def arguments_for(method: Function, work: Workload) -> dict[str, Any]:
    ids, images, videos, seconds, mask, *_ = work.make()
    if seconds is not None and transformers.__version__.startswith("4."):
        seconds = seconds.cpu()  # early releases multiply them with host tensors
    known = {
        "input_ids": ids,
        "mm_token_type_ids": (ids == IMAGE) + 2 * (ids == VIDEO),
        "image_grid_thw": images,
        "video_grid_thw": videos,
        "second_per_grid_ts": seconds,
        "attention_mask": mask,
    }
    return {name: value for name, value in known.items() if name in inspect.signature(method).parameters}


def measure(work: Workload, original: Function, patched: Function) -> Row:
    arguments = arguments_for(original, work)
    theirs, ours = partial(original, **arguments), partial(patched, **arguments)
    oracles.verify(ours(), theirs(), 0)
    times = {"transformers": wall_time(theirs), "shapejit": wall_time(ours)}
    return {"title": work.title, "version": transformers.__version__, "us": times}
