"""Each prepares for a shape when it is made, and returns its checked times, by name, when it is called."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from benchmark import baselines, libcudnn
from benchmark.compiling import compiled_ahead
from benchmark.mixer import cudnn, formulas, work
from benchmark.mixer.work import Arguments, Shape
from benchmark.timing import Replay, gpu_time
from benchmark.workloads import MOST_SETS, ROTATED_BYTES

Times = dict[str, float]
LARGE_BYTES = 2 << 30  # a baseline then takes tens of milliseconds


def leave_the_gpu() -> None:
    """To the other processes, which prepare and measure on it."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


class Contender:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.given = shape, shape.make()
        self.bytes, self.exact = work.bytes_of(self.given), work.expected(self.given)
        leave_the_gpu()

    def verify(self, got: Tensor, tolerance: float = baselines.TOLERANCE) -> None:
        if (error := work.error(got, self.exact)) > tolerance:
            raise ValueError(f"the result is wrong: its error is {error:.2g}, but may be {tolerance:g}")

    def sets(self) -> list[Arguments]:
        """Enough to miss the L2."""
        return [self.given, *(self.shape.make() for _ in range(min(MOST_SETS - 1, ROTATED_BYTES // self.bytes)))]

    def time_of(self, function: Callable[[Any], Tensor], sets: Sequence[Any]) -> float:
        calls, rounds = (1, 3) if self.bytes > LARGE_BYTES else (192 if len(sets) == MOST_SETS else 8, 7)
        return gpu_time(Replay(function, [(each,) for each in sets], calls), rounds)


class Ours(Contender):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.verify(work.ours(self.given), shape.tolerance)

    def __call__(self) -> Times:
        return {"shapejit": self.time_of(work.ours, self.sets())}


class Compiled(Contender):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.formula = compiled_ahead(formulas.formula_for(self.given), self.given)

    def __call__(self) -> Times:
        self.verify(self.formula(self.given))
        return {"torch.compile": self.time_of(self.formula, self.sets())}


class Cudnn(Contender):
    def __init__(self, shape: Shape) -> None:
        libcudnn.library()
        super().__init__(shape)
        self.mixer = cudnn.mixer_for(self.given)
        leave_the_gpu()

    def __call__(self) -> Times:
        self.verify(self.mixer(self.given.z))
        signals = [each.z for each in self.sets()]
        whole = self.time_of(self.mixer, signals)
        torch.cuda.empty_cache()
        inputs = [self.mixer.input, *(self.mixer.input.clone() for _ in signals[1:])]
        return {"cudnn": whole, "cudnn-alone": self.time_of(self.mixer.kernel, inputs)}


def baselines_of(shape: Shape) -> dict[str, type[Compiled | Cudnn]]:
    """cuDNN keeps no state, so it cannot decode."""
    return {"torch.compile": Compiled} | ({"cudnn": Cudnn} if shape.length > 1 else {})
