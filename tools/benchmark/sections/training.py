"""GPU time of a forward pass, and of one with its backward pass: hyena_conv beside cuDNN, and hyena_mixer."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import shapejit
from benchmark import baselines, libcudnn, oracles
from benchmark.apart import Apart
from benchmark.cudnn_conv import CudnnConv
from benchmark.mixer import work
from benchmark.mixer.contenders import leave_the_gpu
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.sections.mixer import MEASURING, PREPARING
from benchmark.timing import Function, Replay, gpu_times
from benchmark.workloads import MOST_SETS, ROTATED_BYTES, WORKLOADS, Workload

CONVOLUTIONS = {name: each for name, each in WORKLOADS.items() if each.op == "hyena_conv"}
MIXERS = {name: work.SHAPES[name] for name in ("mixer/short", "mixer/medium", "mixer/long")}
TOLERANCE = 5e-3

Calls = dict[str, tuple[Function, list[Any]]]  # each with its sets of arguments


def prepare(request: Request) -> dict[str, Job]:
    deadline = time.monotonic() + PREPARING * request.timeout
    kinds: dict[str, Callable[[], Job]] = {name: partial(Convolution, each) for name, each in CONVOLUTIONS.items()}
    kinds |= {name: partial(Mixer, shape) for name, shape in MIXERS.items()}
    processes = {name: Apart(kind) for name, kind in kinds.items() if request.wants(name)}
    for each in processes.values():
        each.wait(deadline)
    return {name: partial(row_of, each, MEASURING * request.timeout) for name, each in processes.items()}


def row_of(process: Apart, seconds: float) -> Row:
    return process.result(seconds) or {"failure": process.failure}


def both_ways(function: Function, *arguments: Any) -> tuple[Tensor, ...]:
    """The last argument is the result's gradient. Returns the result, then the gradient of each other tensor."""
    inputs = [each.detach().requires_grad_() if isinstance(each, Tensor) else each for each in arguments[:-1]]
    result = function(*inputs)
    return result.detach(), *torch.autograd.grad(result, oracles.tensors(tuple(inputs)), arguments[-1].to(result.dtype))


def require(got: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> None:
    error = max(oracles.error(*pair) for pair in zip(got, expected, strict=True))
    if error > tolerance:
        raise ValueError(f"a result or a gradient is wrong: its error is {error:.2g}, but may be {tolerance:g}")


def times_of(calls: Calls) -> dict[str, float]:
    return gpu_times({name: Replay(call, sets, max(len(sets), 2)) for name, (call, sets) in calls.items()}, 5)


class Convolution:
    def __init__(self, workload: Workload) -> None:
        libcudnn.library()
        self.workload, self.given = workload, workload.make()
        self.incoming = torch.randn_like(self.given[0])
        self.peer = CudnnConv(*self.given)
        self.ours(*self.given, self.incoming.mT.contiguous())
        leave_the_gpu()

    @staticmethod
    def ours(*arguments: Any) -> tuple[Tensor, ...]:
        return both_ways(shapejit.hyena_conv, *arguments)

    def verify(self) -> None:
        """Ours in the first filter's channels against f64, and cuDNN's in all against ours."""
        got, width = self.ours(*self.given, self.incoming.mT.contiguous()), self.given[6]

        def first(x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor) -> list[Tensor]:
            return [*(each[:, :width].double() for each in (x1, x2, v)), h[:1].double(), bias[:width].double()]

        exact = both_ways(oracles.hyena_conv, *first(*self.given[:5]), 1, width, self.incoming.mT[..., :width])
        require([got[0][..., :width], *first(*got[1:])[:4]], exact[:5], TOLERANCE)
        x1, x2, v = self.given[:3]
        require(self.peer.both_ways(x1, x2, v, self.incoming), got, baselines.TOLERANCE)

    def __call__(self) -> Row:
        self.verify()
        more = min(MOST_SETS - 1, ROTATED_BYTES // (4 * self.incoming.nbytes))
        sets = [self.given, *(self.workload.make() for _ in range(more))]
        last = self.incoming.mT.contiguous()
        forward: Calls = {
            "cudnn": (self.peer.forward, [each[:3] for each in sets]),
            "shapejit": (shapejit.hyena_conv, sets),
        }
        both: Calls = {
            "cudnn": (self.peer.both_ways, [(*each[:3], self.incoming) for each in sets]),
            "shapejit": (self.ours, [(*each, last) for each in sets]),
        }
        return {"op": "hyena_conv", "title": self.workload.title, "us": times_of(forward), "both_us": times_of(both)}


class Mixer:
    def __init__(self, shape: work.Shape) -> None:
        self.shape, self.given = shape, shape.make()
        self.incoming = torch.randn_like(self.given.z[..., ::3]).contiguous()
        own = work.checked(shape.channels)
        columns = (3 * own[:, None] + torch.arange(3, device=own.device)).flatten()
        got = self.ours(*self.given, self.incoming)
        exact = both_ways(lambda *given: work.expected(work.Arguments(*given)), *self.given, self.incoming[..., own])
        require([got[0][..., own], got[1][..., columns]], [exact[0], exact[1][..., columns]], TOLERANCE)
        leave_the_gpu()

    @staticmethod
    def ours(*arguments: Any) -> tuple[Tensor, ...]:
        return both_ways(lambda *given: work.ours(work.Arguments(*given)), *arguments)

    def __call__(self) -> Row:
        forward = times_of({"shapejit": (work.ours, [(self.given,)])})
        both = times_of({"shapejit": (self.ours, [(*self.given, self.incoming)])})
        return {"op": "hyena_mixer", "title": self.shape.title, "us": forward, "both_us": both}
