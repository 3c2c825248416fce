"""What the programs that use PyTorch share."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import torch

import shapejit

DEVICE = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"
IMAGE, VIDEO, START = 151655, 151656, 151652
POSITIONS = [[[1, 0, 1, 1, 3, 4, 7, 8]], [[1, 0, 1, 1, 3, 4, 4, 8]], [[1, 0, 1, 2, 3, 4, 4, 8]]]


def tensor(values):
    return torch.tensor(values, device=DEVICE)


def whole_numbers(*sizes):
    """Sums of their products are exact."""
    return torch.randint(-3, 4, sizes, generator=torch.Generator().manual_seed(sum(sizes))).float().to(DEVICE)


def same(got, expected):
    torch.testing.assert_close(got, expected)


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


def linear_case():
    x, weight, bias = whole_numbers(2, 3, 8), whole_numbers(5, 16), whole_numbers(5)
    return (x, weight, bias), torch.cat(list(x), dim=1) @ weight.T + bias


def masks_case():
    """The first two masks have an IoU of exactly 0.7."""
    masks = (torch.arange(100, device=DEVICE) < tensor([[100], [70], [10]])).float().view(3, 10, 10) * 2 - 1
    return masks, tensor([4.0, 5.0, 6.0]), tensor([2, 5, 7])


def hyena_case():
    (x1, x2, v), h, bias = whole_numbers(3, 1, 4, 8), whole_numbers(2, 3), whole_numbers(4)
    u, taps = x2 * v, h.repeat_interleave(2, 0)
    mixed = sum(taps[:, [lag]] * torch.nn.functional.pad(u, (lag, 0))[..., :8] for lag in range(3))
    return (x1, x2, v, h, bias, 2, 2), (x1 * (mixed + bias[:, None] * u)).transpose(1, 2)


def rope_case():
    """Its positions are POSITIONS, and its delta is 1."""
    ids, mask = tensor([[0, START, IMAGE, IMAGE, START, VIDEO, VIDEO, 7]]), tensor([[0, 1, 1, 1, 1, 1, 1, 1]])
    return ids, tensor([[1, 2, 4]]), tensor([[2, 2, 2]]), tensor([1.5]), mask, 2, IMAGE, VIDEO, START, 2.0


def on_ranks(groups, body):
    def run(group):
        with torch.cuda.stream(torch.cuda.Stream()) if DEVICE == "cuda" else contextlib.nullcontext():
            body(group)
            shapejit.check()

    if DEVICE == "cuda":
        torch.cuda.synchronize()
    with ThreadPoolExecutor(len(groups)) as pool:
        list(pool.map(run, groups))


@contextlib.contextmanager
def default_process_group():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", init_method=f"file://{os.path.abspath('store')}", rank=0, world_size=1)
    yield torch.distributed.group.WORLD
    torch.distributed.destroy_process_group()
