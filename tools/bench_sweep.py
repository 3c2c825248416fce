"""Look for cliffs: time seeded shapes of odd sizes, other types and sliced views against eager PyTorch.

    python tools/bench_sweep.py [--shapes 240] [--seed 0] [--only gather_linear] [--all]

Times are GPU microseconds per call. It prints the shapes where shapejit is more than 5% slower or wrong, and its exit
status is 1 if there are any.
"""

import argparse
import math
import random
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as functional
from bench_masks import matmul_iou, matmul_suppress
from graph_timing import measure
from torch import Tensor

import shapejit

MOST_RATIO = 1.05
TYPES = [torch.float32, torch.bfloat16, torch.float16]


@dataclass
class Case:
    name: str
    make: Callable[[], tuple[Any, ...]]
    ours: Callable[..., Any]
    theirs: list[Callable[..., Any]]  # the fastest counts


def size(draw: random.Random, least: int, most: int) -> int:
    """Even on a logarithmic scale. Half are multiples of 8, as most models' sizes are."""
    value = round(math.exp(draw.uniform(math.log(least), math.log(most))))
    return value // 8 * 8 if value > 8 and draw.random() < 0.5 else value


def noise(sizes: tuple[int, ...], dtype: torch.dtype, view: str = "whole", scale: float = 1.0) -> Tensor:
    """A tensor of these sizes, which may be a slice of a larger one."""
    *outer, inner = sizes
    longer, part = {
        "whole": (inner, slice(None)),
        "padded": (inner + 8, slice(inner)),
        "shifted": (inner + 1, slice(1, None)),
        "stepped": (2 * inner, slice(None, None, 2)),
    }[view]
    return torch.empty(*outer, longer, device="cuda", dtype=dtype).normal_(0, scale)[..., part]


def any_view(draw: random.Random) -> str:
    return draw.choice(["whole"] * 5 + ["padded", "shifted", "stepped"])


def linear_case(draw: random.Random) -> Case:
    r, b, dtype = draw.choice([1, 2, 3, 4, 8]), size(draw, 1, 4096), draw.choice(TYPES)
    h, k = size(draw, 16, 8192 // r), size(draw, 16, 8192)
    x_view, weight_view = any_view(draw), draw.choice(["whole", "whole", any_view(draw)])

    def make() -> tuple[Any, ...]:
        return noise((r, b, h), dtype, x_view), noise((k, r * h), dtype, weight_view, h**-0.5), noise((k,), dtype)

    def theirs(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.linear(x.transpose(0, 1).reshape(b, r * h), weight, bias)

    name = f"gather_linear R={r} B={b} H={h} K={k} {dtype} x {x_view}, weight {weight_view}"
    return Case(name, make, shapejit.gather_linear, [theirs])


def masks_case(draw: random.Random) -> Case:
    count, height, width = size(draw, 1, 1024), size(draw, 8, 400), size(draw, 8, 400)
    dtype, view, others = draw.choice(TYPES), any_view(draw), size(draw, 1, 512)
    name = f"N={count} H={height} W={width} {dtype} {view}"

    def stack(masks: int) -> Tensor:
        return noise((masks, height, width), dtype, view).add_(torch.rand(masks, 1, 1, device="cuda") * 4 - 2)

    def scene() -> tuple[Any, ...]:
        return stack(count), noise((count,), torch.float32), None, torch.randint(-1, 50, (count,), device="cuda")

    if draw.random() < 0.3:
        return Case(
            f"mask_iou M={others} {name}", lambda: (stack(count), stack(others)), shapejit.mask_iou, [matmul_iou]
        )
    return Case(f"suppress_masks {name}", scene, shapejit.suppress_masks, [matmul_suppress])


def convolution_case(draw: random.Random) -> Case:
    taps, group_dim = size(draw, 2, 4096), draw.choice([1, 1, 2, 16])
    batch, groups, length = size(draw, 1, 4096), size(draw, 1, 2048 // group_dim), size(draw, max(taps, 16), 65536)
    while batch * groups * group_dim * length > 2**25:
        batch, groups = (batch // 2, groups) if batch > groups else (batch, groups // 2)
    channels, dtype, view = groups * group_dim, draw.choice(TYPES), any_view(draw)

    def make() -> tuple[Any, ...]:
        signals = (noise((batch, channels, length), dtype, view) for _ in range(3))
        return *signals, noise((groups, taps), dtype, scale=taps**-0.5), noise((channels,), dtype), groups, group_dim

    def directly(z: Tensor, filters: Tensor) -> Tensor:
        return functional.conv1d(z, filters.flip(-1)[:, None], padding=taps - 1, groups=channels)[..., :length]

    def by_transforms(z: Tensor, filters: Tensor) -> Tensor:
        n = 1 << (length + taps - 2).bit_length()
        whole: Tensor = torch.fft.irfft(torch.fft.rfft(z.float(), n) * torch.fft.rfft(filters.float(), n), n)
        return whole[..., :length]

    def gated(convolve: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
        def call(x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor, *_: int) -> Tensor:
            z = x2 * v
            filters = h[:, None].expand(groups, group_dim, taps).reshape(channels, taps)
            y: Tensor = x1 * (convolve(z, filters).to(dtype) + z * bias[:, None])
            return y.transpose(1, 2).contiguous()

        return call

    name = f"hyena_conv B={batch} D={channels} G={groups} L={length} K={taps} {dtype} {view}"
    return Case(name, make, shapejit.hyena_conv, [gated(by_transforms), *([gated(directly)] if taps <= 256 else [])])


def time_of(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[float, Tensor]:
    time, (outputs,) = measure([lambda _: function(*arguments)], 4)
    if time < 30:  # so short a graph would time its own launch
        time, _ = measure([lambda _: function(*arguments)], 64)
    return time, (outputs[0] if isinstance(outputs, tuple) else outputs).float()


def compare(case: Case, show_all: bool) -> float:
    """shapejit's time over PyTorch's, or infinity for a wrong result."""
    arguments = case.make()
    baseline, expected = min((time_of(each, arguments) for each in case.theirs), key=lambda result: result[0])
    time, got = time_of(case.ours, arguments)
    right = (got - expected).norm() <= 2e-2 * expected.norm()
    ratio = time / baseline if right else math.inf
    if show_all or ratio > MOST_RATIO:
        verdict = "WRONG" if not right else "slow" if ratio > MOST_RATIO else "ok"
        print(f"{case.name:90}{baseline:10.1f}{time:10.1f}{ratio:7.2f}  {verdict}", flush=True)
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description="Time seeded shapes against eager PyTorch")
    parser.add_argument("--shapes", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="shapes whose names hold this text")
    parser.add_argument("--all", action="store_true", help="print every shape")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("bench_sweep.py needs a GPU")
    draw = random.Random(options.seed)
    kinds = [linear_case, convolution_case, linear_case, masks_case, linear_case, convolution_case]
    cases = [kinds[number % len(kinds)](draw) for number in range(options.shapes)]
    cases = [case for case in cases if options.only in case.name]
    if not cases:
        sys.exit(f"no shape's name holds '{options.only}'")

    def compile_for(case: Case) -> None:
        case.ours(*case.make())

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(compile_for, cases))
    torch.manual_seed(options.seed)
    print(f"{torch.cuda.get_device_name():90}{'PyTorch':>10}{'shapejit':>10}{'ratio':>7}")
    ratios = [compare(case, options.all) for case in cases]
    slow = sum(ratio > MOST_RATIO for ratio in ratios)
    print(f"{slow} of {len(ratios)} are slow or wrong; the median ratio is {statistics.median(ratios):.2f}")
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main())
