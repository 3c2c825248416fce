import pytest
import torch
from test_masks import assert_identical, scene, some_prompts

import shapejit


def resized(masks, size):
    """At their own size PyTorch copies them on a GPU, and interpolates on a CPU."""
    if size is None or size == masks.shape[1:]:
        return masks.float()
    return torch.nn.functional.interpolate(masks.float()[:, None], size, mode="bilinear")[:, 0]


def winners(strengths, prompts):
    index = torch.arange(len(strengths), device=strengths.device)
    wins = torch.zeros_like(strengths, dtype=torch.bool)
    for rivals in [index] if prompts is None else [index[prompts == each] for each in prompts.unique()]:
        wins[rivals] = rivals[strengths[rivals].argmax(0)] == rivals[:, None, None]
    return wins


def shares_oracle(masks, size, prompts):
    logits = resized(masks, size)
    inside = logits > 0
    return (inside & winners(logits, prompts)).sum((1, 2)).float() / inside.sum((1, 2)).clamp(min=1).float()


def render_oracle(masks, size, scores=None, prompts=None):
    inside = resized(masks, size) > 0
    areas = inside.sum((1, 2))
    lines = inside.any(1).int(), inside.any(2).int()
    sides = [line.argmax(1) for line in lines] + [line.shape[1] - 1 - line.flip(1).argmax(1) for line in lines]
    if scores is not None:
        inside &= winners(torch.where(inside, scores.float()[:, None, None], -torch.inf), prompts)
    return inside, (torch.stack(sides, 1) * (areas > 0)[:, None]).int(), areas


def assert_like_oracles(masks, size, scores, prompts):
    """The thresholds are objects' own shares and the next floats, so that one pixel too many or too few shows."""
    shares = shares_oracle(masks, size, prompts)
    own = torch.stack([shares.max(), shares[(shares - 0.4).abs().argmin()]])
    for threshold in torch.cat([own, own.nextafter(own + 1)]).tolist():
        keep = shapejit.suppress_shrunken(masks, size, prompts=prompts, threshold=threshold)
        assert_identical(keep, shares >= threshold)
    got = shapejit.render_masks(masks, size, scores=scores, prompts=prompts)
    assert all(
        a.dtype == b.dtype and torch.equal(a, b)
        for a, b in zip(got, render_oracle(masks, size, scores, prompts), strict=True)
    )


@pytest.mark.parametrize("size", [(48, 80), (45, 133), (125, 8), (5, 300), (7, 9), (12, 20), (36, 20), (1, 1)], ids=str)
def test_any_size_equals_the_oracles(device, size):
    masks, scores, _ = scene(11, device)
    masks[4] = -1
    assert_like_oracles(masks, size, scores, None)


@pytest.mark.parametrize("count", [1, 33, 140])
def test_any_number_of_objects_with_prompts_compiles_nothing(device, count):
    masks, scores, _ = scene(count, device)
    assert_like_oracles(masks[:1], (9, 24), scores[:1], None)
    compiles = shapejit.stats()["compiles"]
    assert_like_oracles(masks, (3, 28), scores, some_prompts(count, device))
    assert shapejit.stats()["compiles"] == compiles


def test_wide_masks_are_skipped_only_where_they_are_negative(device):
    masks = torch.full((12, 3, 333), -1.0, device=device)
    masks.view(12, -1).scatter_(1, torch.randint(0, 999, (12, 3), device=device), 50 + 9 * torch.rand(12, 3).to(device))
    for size in (4, 700), (2, 200):
        assert_like_oracles(masks, size, None, None)


@pytest.mark.parametrize("size", [(24, 80), (12, 20), (6, 10)], ids=str)
def test_ties_infinities_and_nans(device, size):
    """Whole numbers, at scales that are powers of two, interpolate without rounding."""
    masks, scores, _ = scene(16, device)
    masks, scores = masks.round().clamp(max=2), scores.round()
    special = torch.tensor([torch.nan, torch.inf, -torch.inf], device=device)
    masks.view(-1)[torch.randint(0, masks.numel(), (30,))] = special.repeat(10)
    masks[15] = -torch.inf
    scores[:6] = special.flip(0).repeat_interleave(2)
    for prompts in None, torch.arange(16, device=device, dtype=torch.int16) % 3:
        assert_like_oracles(masks, size, scores, prompts)
    assert_like_oracles(masks, size, torch.full_like(scores, -torch.inf), prompts)


def test_the_masks_own_size_changes_no_logit(device):
    masks = torch.full((2, 3, 4), -1.0, device=device)
    masks[0, 0] = torch.tensor([1e-45, torch.nan, torch.inf, torch.finfo().max])
    assert shapejit.render_masks(masks, (3, 4))[0].equal(masks > 0)
    assert shapejit.suppress_shrunken(masks, threshold=1).tolist() == [True, False]
    assert shapejit.suppress_shrunken(masks, threshold=0).tolist() == [True, True]


def test_strided_bf16_masks_and_lists(device):
    masks, scores, last = scene(20, device, torch.bfloat16)
    assert_like_oracles(masks.mT[::2, 1:], (30, 35), scores[::2], (last.int() % 2)[1::2])


def test_empty_tensors(device):
    masks, scores, last = scene(3, device)
    for count, size in (0, (8, 8)), (3, (0, 8)), (3, (8, 0)):
        rendered, boxes, areas = shapejit.render_masks(masks[:count], size, scores=scores[:count], prompts=last[:count])
        assert (rendered.shape, boxes.tolist(), areas.tolist()) == ((count, *size), [[0] * 4] * count, [0] * count)
        assert shapejit.suppress_shrunken(masks[:count], size).tolist() == [False] * count
    assert shapejit.suppress_shrunken(masks[:, :0]).tolist() == [False] * 3


def test_a_compiled_frame_serves_any_number_of_objects(device):
    def frame(masks, scores, prompts):
        keep = shapejit.nms_masks(masks, scores, -1.0, 0.5) & shapejit.suppress_shrunken(masks, prompts=prompts)
        return keep, *shapejit.render_masks(masks, (20, 32), scores=scores, prompts=prompts)

    compiled = torch.compile(frame, backend="aot_eager", fullgraph=True)
    for count in 5, 9, 14:
        masks, scores, last = scene(count, device)
        with torch.compiler.set_stance("fail_on_recompile" if count == 14 else "default"):
            assert_identical(compiled(masks, scores, last % 2), frame(masks, scores, last % 2))


def test_wrong_arguments_are_named(device):
    masks, scores, last = scene(4, device)
    for change, message in [
        ({"masks": masks[0]}, r"masks is \[12, 20\], but must be \[N, H, W\]"),
        ({"masks": masks[:, :0]}, "masks is .* no pixels to resize to 8 by 8"),
        ({"size": 8}, "size is 8, but must be a height and a width"),
        ({"size": (-1, -1)}, r"size is \(-1, -1\)"),
        ({"size": (8, 8.0)}, r"size\[1\] is 8.0"),
        ({"size": (1, 2**23 + 1)}, "the size is 1 by 8388609; the limits"),
        ({"size": (2**40, 2**40)}, "the size is .* the limits"),
        ({"prompts": last[:3]}, r"prompts is \[3\], but must be \[4\]"),
        ({"prompts": scores}, "prompts is f32, but must be i64 or i32"),
    ]:
        for op in shapejit.suppress_shrunken, shapejit.render_masks:
            with pytest.raises(shapejit.ArgumentError, match=f"{op.__name__}: {message}"):
                op(**{"masks": masks, "size": (8, 8), **change})


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("count", "mask", "size", "dtype"),
    [
        (40, (288, 288), (1152, 1152), torch.float32),
        (40, (288, 288), (1080, 1920), torch.bfloat16),
        (9, (288, 288), (2160, 854), torch.float16),
        (9, (1008, 1008), (481, 640), torch.float32),
        (10000, (24, 24), (72, 100), torch.float32),
    ],
)
def test_large_stacks_equal_the_oracles(device, count, mask, size, dtype):
    masks, scores, _ = scene(count, device, dtype, mask)
    assert_like_oracles(masks, size, scores, some_prompts(count, device))
    assert_like_oracles(torch.randn_like(masks), size, scores, None)


@pytest.mark.gpu
def test_more_than_two_to_the_31_pixels(device):
    side = 1 << 14
    masks = torch.full((9, side, side), -1.0, dtype=torch.bfloat16, device=device)
    masks[0, 100:], masks[-1, 200:, :-8] = 2, 1
    assert shapejit.suppress_shrunken(masks, threshold=0.1).tolist() == [True] + [False] * 8
    rendered, boxes, areas = shapejit.render_masks(masks, (side, side))
    assert all(torch.equal(got, mask > 0) for got, mask in zip(rendered, masks, strict=True))
    assert (boxes[-1].tolist(), int(areas[-1])) == ([0, 200, side - 9, side - 1], (side - 200) * (side - 8))
