import itertools

import pytest
import torch
from torch.nn.functional import avg_pool2d, max_pool2d

import shapejit

LARGE = 482, 350  # its labels fit no block's shared memory


def component_areas(inside):
    """Of [N, H, W]: for each pixel that is set, the area of its 8-connected component."""
    labels = torch.arange(1, inside.numel() + 1, device=inside.device).view_as(inside) * inside
    while True:
        spread = max_pool2d(labels.double(), 3, 1, 1).long() * inside
        # Each label's own pixel hears of the highest one that has met it, and passes that on.
        spread = spread.flatten().scatter_reduce(0, (labels - 1).clamp(min=0).flatten(), spread.flatten(), "amax")
        spread = spread[(spread - 1).clamp(min=0)].view_as(inside) * inside
        if torch.equal(spread, labels):
            return torch.bincount(labels.flatten())[labels]
        labels = spread


def oracle(masks, max_area):
    masks = masks.masked_fill((masks <= 0) & (component_areas(masks <= 0) <= max_area), 0.1)
    most = ((masks > 0).sum((1, 2), keepdim=True) // 2).clamp(max=max_area)
    return masks.masked_fill((masks > 0) & (component_areas(masks > 0) <= most), -0.1)


def scene(device, height=32, width=32, dtype=torch.float32):
    """Noise from sparse to dense, smooth logits, a checkerboard, a winding path, two tiny objects, and odd values."""
    masks = torch.randn(9, height, width)
    masks[0] -= 0.5
    masks[1] += 0.5
    masks[2:4] = avg_pool2d(masks[2:4], 5, 1, 2)
    y, x = torch.arange(height)[:, None], torch.arange(width)
    masks[4] = (x + y) % 2
    masks[5] = (y % 2 == 0) | (x == y % 4 // 2 * (width - 1))
    masks[6] = (y == 0) & ((x < 3) | (x >= width - 2))
    masks[7] = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1e-40])[torch.randint(6, (height, width))]
    masks[8] = 1
    return masks.to(device, dtype)


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("size", "dtype"), [((32, 32), torch.float32), ((21, 99), torch.bfloat16)])
def test_any_area_matches_the_oracle_in_place_or_not(device, size, dtype):
    masks = scene(device, *size, dtype)
    for max_area in (-1, 0, 1, 2, 16, 100, size[0] * size[1] - 1, 2**40):
        expected, own = oracle(masks, max_area), masks.clone()
        assert_same(shapejit.fill_holes(masks, max_area), expected)
        assert shapejit.fill_holes(own, max_area, out=own) is own
        assert_same(own, expected)


@pytest.mark.gpu
def test_masks_that_outgrow_shared_memory(device):
    masks = scene(device, *LARGE)[[0, 2]].mT.contiguous().mT
    assert_same(shapejit.fill_holes(masks, 300), oracle(masks, 300))


def test_views_and_other_counts_compile_nothing_more(device):
    masks = scene(device, 21, 99, torch.bfloat16)
    shapejit.fill_holes(masks, 4)
    before = shapejit.stats()
    interleaved = masks.permute(1, 2, 0).contiguous().permute(2, 0, 1)
    for view in masks[:0], masks[2:3].expand(4, -1, -1), masks[::2], interleaved:
        room = torch.full((len(view), 23, 2 * 99), 7.0, device=device, dtype=masks.dtype)
        out = room[:, 1:-1, ::2]
        shapejit.fill_holes(view, 5, out=out)
        assert_same(out, oracle(view, 5) if len(view) else view)
        out.fill_(7)
        assert (room == 7).all()
    assert shapejit.stats() == before


def test_gradients_pass_where_nothing_changes(device):
    masks = scene(device)[:4].requires_grad_()
    weights = torch.rand_like(masks)
    assert_same(*(torch.autograd.grad(each(masks, 6), masks, weights) for each in (shapejit.fill_holes, oracle)))


@pytest.mark.gpu
def test_a_compiled_call_works_in_place(device):
    masks = scene(device)
    expected = oracle(masks, 6)
    torch.compile(shapejit.fill_holes, fullgraph=True, dynamic=True, backend="aot_eager")(masks, 6, out=masks)
    assert_same(masks, expected)


def test_bad_arguments_are_named(device):
    masks = scene(device)
    for arguments, out, words in [
        ((masks[0], 1), None, r"masks is \[32, 32\], but must be \[N, H, W\]"),
        ((masks > 0, 1), None, "masks is bool"),
        ((masks, 1.5), None, "max_area"),
        ((masks, 1), masks.half(), "out is f16"),
        ((masks, 1), masks[1:].clone(), r"out is \[8, 32, 32\]"),
        ((masks[1:], 1), masks[:-1], "out overlaps masks"),
        ((masks, 1), masks.mT, "out overlaps masks"),
        ((masks[:1, :1, :1].expand(1, 2**16, 2**15), 1), None, r"masks .* at most 2\^30 pixels"),
    ]:
        with pytest.raises(shapejit.ArgumentError, match=words):
            shapejit.fill_holes(*arguments, out=out)


@pytest.mark.gpu
def test_sizes_and_types_on_a_gpu(device):
    sizes = [(288, 288), (1080, 1920), (1, 4100), (3001, 1), (255, 33)]
    for size, dtype in zip(sizes, itertools.cycle([torch.float32, torch.float16, torch.bfloat16])):
        masks = scene(device, *size, dtype)
        for max_area in 16, 2**30:
            assert_same(shapejit.fill_holes(masks, max_area), oracle(masks, max_area))
    assert shapejit.fill_holes(masks[:, :0], 3).shape == (9, 0, 33)


@pytest.mark.gpu
def test_more_than_two_billion_pixels_in_a_graph(device):
    few = scene(device, 288, 288, torch.float16)
    masks, graph = few.repeat(2900, 1, 1), torch.cuda.CUDAGraph()
    shapejit.fill_holes(few, 16)
    with torch.cuda.graph(graph):
        shapejit.fill_holes(masks, 16, out=masks)
    graph.replay()
    assert (masks.view(torch.int16).unflatten(0, (-1, 9)) == oracle(few, 16).view(torch.int16)).all()
