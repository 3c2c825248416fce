import runpy
import sys
from pathlib import Path

import pytest
import torch
from ranks import on_ranks

import shapejit

MASK = (12, 20)  # one shape for most tests, so that they share kernels


def iou_oracle(a, b):
    rows, columns = ((each > 0).flatten(1).double() for each in (a, b))
    shared = rows @ columns.T
    return shared.float() / (rows.sum(1)[:, None] + columns.sum(1) - shared).clamp(min=1).float()


def oracle(masks, scores, last_occluded, threshold=0.7, reverse=False, prompts=None):
    mine, other = last_occluded[:, None], last_occluded[None, :]
    yields = (mine < other) if reverse else (mine > other)
    if prompts is not None:
        yields &= prompts[:, None] == prompts
    suppressed = ((iou_oracle(masks, masks) >= threshold) & yields & (other > -1)).any(1)
    out = masks.float().clone()
    out[suppressed] = -10.0
    return out, None if scores is None else scores.float(), suppressed


def scene(count, device, dtype=torch.float32, mask=MASK):
    """Noisy discs, of which every fourth has a near twin, with their scores and last_occluded."""
    height, width = mask
    y, x, radius = torch.rand(3, count, 1, 1, device=device)
    for each in (y, x, radius):
        each[1::4] = each[: count - 1 : 4] if count else 0
    rows, columns = torch.arange(height, device=device)[:, None], torch.arange(width, device=device)
    masks = (0.1 + 0.2 * radius) * width - torch.hypot(rows - y * height, columns - x * width)
    masks += torch.randn_like(masks)
    return masks.to(dtype), torch.randn(count, device=device).to(dtype), torch.randint(-1, 9, (count,), device=device)


def some_prompts(count, device):
    """Their values agree in the low or in the high half, or as doubles."""
    values = torch.tensor([-(2**63), 0, 2**62, 2**62 + 1], device=device)
    return values[torch.randint(0, 4, (count,), device=device)]


def assert_identical(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int16])
@pytest.mark.parametrize("reverse", [False, True])
def test_each_type_equals_the_oracle(device, dtype, reverse):
    masks, scores, last = scene(40, device, dtype)
    if dtype.is_floating_point:
        masks[::3, 5] = torch.nan
    masks[7] = -1
    expected = oracle(masks, scores, last, 0.6, reverse)
    assert expected[2].any()
    assert_identical(shapejit.suppress_masks(masks, scores, [40], last, 0.6, reverse), expected)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_any_number_of_objects_equals_the_oracle(device, count):
    masks, scores, last = scene(count, device)
    assert_identical(shapejit.suppress_masks(masks, scores, None, last.to(torch.int16)), oracle(masks, scores, last))
    assert_identical(shapejit.gather_masks(masks, scores, [count]), (masks, scores))


def test_an_iou_of_15_in_25_reaches_a_threshold_of_six_tenths(device):
    masks = torch.full((2, *MASK), -1.0, device=device)
    masks.view(2, -1)[0, :20] = masks.view(2, -1)[1, 5:25] = 1
    last = torch.tensor([3, 1], device=device)
    assert shapejit.suppress_masks(masks, None, None, last, 0.6)[2].tolist() == [True, False]


def test_each_call_returns_fresh_contiguous_tensors(device):
    inputs = [scene(9, device, mask=MASK[::-1]) for _ in range(2)]
    results = [shapejit.suppress_masks(masks.mT, scores, [9], last) for masks, scores, last in inputs]
    for (masks, scores, last), result in zip(inputs, results, strict=True):
        assert_identical(result, oracle(masks.mT, scores, last))
        assert all(each.is_contiguous() for each in result)
        assert result[1].data_ptr() != scores.data_ptr()


def test_suppression_in_place_returns_the_areas_from_before(device):
    masks, _, last = scene(40, device)
    expected = (*oracle(masks, None, last), (masks > 0).sum((1, 2)))
    version = masks._version
    result = shapejit.suppress_masks(masks, None, None, last, out=masks, return_areas=True)
    assert result[0] is masks
    assert masks._version > version
    assert_identical(result, expected)


@pytest.mark.parametrize(("count", "threshold"), [(40, 0.3), (300, 0.7), (300, 0.2)])
def test_only_objects_of_one_prompt_compete_also_in_place_on_bf16(device, count, threshold):
    masks, _, last = scene(count, device, torch.bfloat16)
    prompts = some_prompts(count, device)
    out, _, suppressed = oracle(masks, None, last, threshold, prompts=prompts)
    assert 0 < suppressed.sum() < oracle(masks, None, last, threshold)[2].sum()
    for target in (torch.empty_like(masks), masks):
        got = shapejit.suppress_masks(masks, None, None, last, threshold, out=target, prompts=prompts)
        assert got[0] is target
        assert_identical(got, (out.bfloat16(), None, suppressed))


def test_a_compiled_call_takes_prompts_in_place_on_bf16(device):
    masks, _, last = scene(40, device, torch.bfloat16)
    prompts = torch.arange(40, device=device, dtype=torch.uint8) // 7
    out, _, suppressed = oracle(masks, None, last, 0.3, prompts=prompts)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(logits):
        return shapejit.suppress_masks(logits, None, None, last, 0.3, out=logits, prompts=prompts)[2]

    assert_identical((step(masks), masks), (suppressed, out.bfloat16()))


def test_ranks_suppress_their_rows_of_bf16_in_place(device):
    counts = [11, 0, 29]
    masks, _, last = scene(40, device, torch.bfloat16)
    prompts = some_prompts(40, device)
    outs = torch.zeros(3, *masks.shape, dtype=masks.dtype, device=device)
    own = [out.split(counts)[rank].copy_(masks.split(counts)[rank]) for rank, out in enumerate(outs)]

    def body(group):
        rank = group.rank
        return shapejit.suppress_masks(own[rank], None, counts, last, 0.3, group=group, out=outs[rank], prompts=prompts)

    out, _, suppressed = oracle(masks, None, last, 0.3, prompts=prompts)
    for rank in on_ranks(3, device, body):
        assert_identical(rank.result(), (out.bfloat16(), None, suppressed))


def test_iou_takes_logits_and_bools(device):
    a, b = scene(20, device)[0], scene(7, device)[0]
    for first, second in [(a, b), (a > 0, b), (a.double() * 1e-300, b > 0), (a.int(), b), (a[:0], b)]:
        assert_identical(shapejit.mask_iou(first, second), iou_oracle(first, second))


def test_gradients_pass_through_what_is_not_suppressed(device):
    masks, scores, last = scene(20, device, torch.bfloat16)
    inputs = masks.requires_grad_(), scores.requires_grad_()
    weights = torch.randn(masks.shape, device=device), torch.randn(20, device=device)
    for got, expected in [
        (shapejit.suppress_masks(masks, scores, None, last), oracle(masks, scores, last)),
        (shapejit.gather_masks(masks, scores, None), (masks.float(), scores.float())),
    ]:
        assert_identical(*(torch.autograd.grad(each[:2], inputs, weights) for each in (got, expected)))
    alone = shapejit.suppress_masks(masks, None, None, last)[0], oracle(masks, None, last)[0]
    assert_identical(*(torch.autograd.grad(each, masks, weights[0]) for each in alone))
    with pytest.raises(shapejit.ArgumentError, match="out= cannot carry gradients"):
        shapejit.suppress_masks(masks, None, None, last, out=torch.empty_like(weights[0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"masks": [1.0]}, "masks is a list"),
        ({"scores": 1.0}, "scores is a float"),
        ({"num_obj_per_gpu": [10**7]}, r"masks is \[4, 12, 20\], but num_obj_per_gpu\[0\] gives this rank 10000000"),
        ({"num_obj_per_gpu": []}, "num_obj_per_gpu has 0 entries"),
        ({"num_obj_per_gpu": 4}, "num_obj_per_gpu is 4, but must be a list"),
        ({"num_obj_per_gpu": [4.0]}, "num_obj_per_gpu is"),
        ({"last_occluded": torch.zeros(4)}, "last_occluded is f32, but must be i64 or i32"),
        ({"last_occluded": None}, "last_occluded is a NoneType"),
        ({"prompts": torch.zeros(4)}, "prompts is f32, but must be i64 or i32"),
        ({"iou_threshold": None}, "iou_threshold is None"),
        ({"out": torch.zeros(4, *MASK, dtype=torch.int32)}, "out is i32, but must be f32"),
    ],
)
def test_wrong_arguments_are_value_errors_that_name_them(device, change, message):
    masks, scores, last = scene(4, device)
    with pytest.raises(ValueError, match=f"suppress_masks: {message}"):
        shapejit.suppress_masks(
            **{"masks": masks, "scores": scores, "num_obj_per_gpu": [4], "last_occluded": last, **change}
        )


@pytest.mark.parametrize(("dtype", "allowed"), [(torch.float32, "f32$"), (torch.float16, "f32, or f16 like masks")])
def test_out_is_f32_or_like_the_masks(device, dtype, allowed):
    masks, _, last = scene(4, device, dtype)
    with pytest.raises(shapejit.ArgumentError, match=f"suppress_masks: out is bf16, but must be {allowed}"):
        shapejit.suppress_masks(masks, None, None, last, out=masks.bfloat16())


def test_ranks_with_uneven_counts_all_equal_the_oracle(device):
    counts = [11, 0, 29]
    masks, scores, last = scene(40, device, torch.bfloat16)
    masks.requires_grad_()

    def body(group):
        own = masks.split(counts)[group.rank], scores.split(counts)[group.rank]
        return shapejit.suppress_masks(*own, counts, last, group=group), shapejit.gather_masks(*own, counts, group)

    for rank in on_ranks(3, device, body):
        assert_identical(rank.result(), (oracle(masks, scores, last), (masks.float(), scores.float())))
        for result in rank.result():
            with pytest.raises(shapejit.Error, match="no backward across ranks"):
                result[0].sum().backward()


@pytest.mark.parametrize("counts", ["three", [3, 3, 3]])
def test_a_rank_that_refuses_its_arguments_fails_the_others_at_once(device, counts):
    masks = scene(2, device, torch.bfloat16)[0]
    ranks = on_ranks(3, device, lambda g: shapejit.gather_masks(masks, None, [2] * 3 if g.rank else counts, g))
    assert isinstance(ranks[0].exception(), shapejit.ArgumentError)
    assert all("refused its arguments" in str(rank.exception()) for rank in ranks[1:])


def test_the_example_suppresses_the_track_that_sticks_to_another(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["track_masks.py", "--frames", "6", "--side", "48"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "track_masks.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "frame  0: counts [1, 2], showing [0, 1, 2], suppressed []"
    assert lines[-2:] == ["frame  5: counts [2, 2], showing [0, 2, 3], suppressed [1]", "2 ranks agree"]


@pytest.mark.gpu
@pytest.mark.parametrize("count", [16, 128, 256, 1024, 3000, 10000])
def test_full_size_masks_equal_the_oracle(device, count):
    masks, scores, last = scene(count, device, mask=(288, 288))
    got, expected = shapejit.suppress_masks(masks, scores, [count], last), oracle(masks, scores, last)
    assert all(torch.equal(a, b) for a, b in zip(got, expected, strict=True))
    assert torch.equal(shapejit.mask_iou(masks[:200], masks), iou_oracle(masks[:200], masks))


@pytest.mark.gpu
@pytest.mark.parametrize(("count", "mask"), [(100, (288, 288)), (600, (101, 99))])
def test_full_size_f16_masks_are_suppressed_in_place_by_prompt(device, count, mask):
    masks, _, last = scene(count, device, torch.float16, mask)
    prompts = some_prompts(count, device)
    out, _, suppressed = oracle(masks, None, last, 0.4, prompts=prompts)
    got = shapejit.suppress_masks(masks, None, None, last, 0.4, out=masks, prompts=prompts)
    assert_identical(got, (out.half(), None, suppressed))


@pytest.mark.gpu
def test_more_than_two_to_the_31_pixels(device):
    count = 9
    masks = torch.full((count, 1 << 14, 1 << 14), -1.0, dtype=torch.bfloat16, device=device)
    masks[0, 100:] = masks[-1, 200:] = 2
    last = torch.arange(count, device=device)
    out, _, suppressed, areas = shapejit.suppress_masks(masks, None, None, last, return_areas=True)
    assert suppressed.tolist() == [False] * (count - 1) + [True]
    assert areas.tolist() == [int((mask > 0).sum()) for mask in masks]
    assert all(torch.equal(out[i], masks[i].float()) for i in range(count - 1))
    assert bool((out[-1] == -10).all())


@pytest.mark.gpu
def test_a_thousand_random_counts_leave_compiles_and_memory_flat(device):
    masks, scores, last = scene(600, device, mask=(128, 128))
    compiles = shapejit.stats()["compiles"]
    before = torch.cuda.memory_allocated()
    peaks = []
    for counts in ([600], torch.randint(0, 601, (1000,)).tolist()):
        torch.cuda.reset_peak_memory_stats()
        for count in counts:
            shapejit.suppress_masks(masks[:count], scores[:count], [count], last[:count])
        peaks.append(torch.cuda.max_memory_allocated())
    assert shapejit.stats()["compiles"] - compiles <= 12
    assert peaks[1] <= peaks[0] + (2 << 20), "the allocator rounds blocks up"
    assert torch.cuda.memory_allocated() == before
