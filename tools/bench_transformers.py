"""Time Qwen2.5-VL's get_rope_index in the installed transformers, patched and not, on a GPU.

    python tools/bench_transformers.py

Times are wall microseconds per call, from Python until the GPU is idle again: the median of many calls. The exit status
is 1 if the two answers differ, or a speed-up is short of the target.
"""

import inspect
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from shapejit.integrations.transformers import patch

TARGET = 25
IMAGE, VIDEO, START, END = 151655, 151656, 151652, 151653
MERGED = 4  # patches in a token

Grid = tuple[int, int, int]


class Batch(NamedTuple):
    title: str
    rows: int
    length: int
    images: list[Grid]  # in each row
    videos: list[Grid]


BATCHES = [
    Batch("1 of 2,048, with an image", 1, 2048, [(1, 64, 64)], []),
    Batch("32 of 8,192, each with 4 images and a video", 32, 8192, [(1, 32, 48)] * 4, [(8, 32, 32)]),
    Batch("1 of 131,072, with a video", 1, 131072, [], [(500, 32, 32)]),
]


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


def arguments_of(batch: Batch, device: str) -> dict[str, Any]:
    """Blocks between stretches of text. Rows after the first are padded on the right."""
    ids = torch.randint(150000, (batch.rows, batch.length))
    mask = torch.ones_like(ids)
    for row in range(batch.rows):
        end = 0
        for token, grids in ((IMAGE, batch.images), (VIDEO, batch.videos)):
            for frames, height, width in grids:
                start = end + int(torch.randint(5, 60, ()))
                end = start + frames * height * width // MERGED + 2
                ids[row, start:end] = token
                ids[row, start], ids[row, end - 1] = START, END
        if row:
            mask[row, int(torch.randint(end, batch.length, ())) :] = 0

    def table(values: list[Any]) -> Tensor | None:
        return torch.tensor(values * batch.rows, device=device) if values else None

    seconds = table([1.5] * len(batch.videos))
    if seconds is not None and transformers.__version__.startswith("4."):
        seconds = seconds.cpu()  # early releases multiply them with host tensors
    return {
        "input_ids": ids.to(device),
        "mm_token_type_ids": ((ids == IMAGE) + 2 * (ids == VIDEO)).to(device),
        "image_grid_thw": table(batch.images),
        "video_grid_thw": table(batch.videos),
        "second_per_grid_ts": seconds,
        "attention_mask": mask.to(device),
    }


def wall_time(method: Callable[..., Any], arguments: dict[str, Any]) -> float:
    """The median of a second's calls, and of at least five."""
    times: list[float] = []
    torch.cuda.synchronize()
    deadline = time.perf_counter() + 1
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        method(**arguments)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def compare(batch: Batch, original: Callable[..., Any], patched: Callable[..., Any], device: str) -> bool:
    taken = inspect.signature(original).parameters
    arguments = {name: value for name, value in arguments_of(batch, device).items() if name in taken}
    right = all(torch.equal(a, b) for a, b in zip(patched(**arguments), original(**arguments), strict=True))
    theirs, ours = wall_time(original, arguments), wall_time(patched, arguments)
    verdict = "WRONG" if not right else "ok" if theirs / ours >= TARGET else "slow"
    print(f"{batch.title:46}{theirs:10.1f}{ours:10.1f}{theirs / ours:10.1f}{TARGET:8}  {verdict}", flush=True)
    return verdict == "ok"


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("bench_transformers.py needs a GPU")
    torch.manual_seed(0)
    model = small_model()
    original = model.get_rope_index
    convention = patch(model)
    print(f"{torch.cuda.get_device_name()}, transformers {transformers.__version__}, {convention}")
    print(f"{'Rows of tokens':46}{'original':>10}{'patched':>10}{'speed-up':>10}{'target':>8}")
    met = [compare(batch, original, model.get_rope_index, "cuda") for batch in BATCHES]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
