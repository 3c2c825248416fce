import pytest
import torch
from test_masks import MASK, assert_identical, iou_oracle, scene

import shapejit


def oracle(masks, scores, score_threshold, iou_threshold):
    overlaps = (iou_oracle(masks, masks) > iou_threshold).cpu()
    candidates, keep = (scores > score_threshold).cpu(), torch.zeros(len(masks), dtype=torch.bool)
    for index in scores.argsort(descending=True, stable=True).tolist():
        if candidates[index]:
            keep[index] = True
            candidates &= ~overlaps[index]
    return keep.to(masks.device)


def assert_like_oracle(*arguments):
    assert_identical(shapejit.nms_masks(*arguments), oracle(*arguments))


@pytest.mark.parametrize("count", [0, 1, 33, 140])
def test_any_number_of_objects_equals_the_oracle(device, count):
    masks, scores, _ = scene(count, device)
    masks[5::9] = -1
    assert_like_oracle(masks, scores, -0.5, 0.4)


@pytest.mark.parametrize("iou_threshold", [-1.0, 0.0, 0.3, 1.0, torch.nan])
def test_equal_and_non_finite_scores(device, iou_threshold):
    masks, scores, _ = scene(70, device)
    masks[::3, 5], masks[7] = torch.nan, masks[8]
    scores = scores.round()  # with zeros of both signs
    scores[10:16] = torch.tensor([torch.nan, torch.inf, -torch.inf] * 2)
    assert_like_oracle(masks, scores, -torch.inf, iou_threshold)


def test_a_dropped_mask_drops_no_other(device):
    count = 100
    masks = torch.full((count, *MASK), -1.0, device=device)
    for index, mask in enumerate(masks):
        mask.view(-1)[index : index + 2] = 1
    scores = torch.arange(count, device=device)
    assert shapejit.nms_masks(masks, scores, -1, 0.3).tolist() == [False, True] * (count // 2)
    assert shapejit.nms_masks(masks, scores, -1, 1 / 3).all(), "an IoU that equals the threshold is not above it"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_score_threshold_has_the_type_of_the_scores(device, dtype):
    scores = torch.tensor([0.1, 0.3, 0.7, 0.9], dtype=dtype, device=device)
    for above, threshold in [(3, 0.1), (2, 0.3), (1, 0.7)]:
        keep = shapejit.nms_masks(scene(4, device)[0], scores, threshold, 1.0)
        assert torch.equal(keep, scores > threshold)
        assert keep.sum() == above


def test_strided_bools_and_scores(device):
    masks, scores, _ = scene(80, device, mask=MASK[::-1])
    assert_like_oracle((masks > 0).mT[::2], scores[::2], 0.0, 0.2)


def test_wrong_arguments_are_named(device):
    masks, scores, _ = scene(4, device)
    many = masks[:1].expand(2**18 + 1, -1, -1), scores[:1].expand(2**18 + 1)
    for arguments, message in [
        ((masks, scores[:3], 0, 0.5), r"scores is \[3\], but must be \[4\]"),
        ((masks, None, 0, 0.5), "scores is a NoneType"),
        ((masks, scores, None, 0.5), "score_threshold is None"),
        ((*many, 0, 0.5), r"masks is .* the limit is 2\^18 objects"),
    ]:
        with pytest.raises(shapejit.ArgumentError, match=f"nms_masks: {message}"):
            shapejit.nms_masks(*arguments)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("count", "mask", "dtype"),
    [(200, (288, 288), torch.float32), (700, (101, 99), torch.float16), (10000, (64, 64), torch.bfloat16)],
)
def test_large_stacks_equal_the_oracle(device, count, mask, dtype):
    masks, scores, _ = scene(count, device, dtype, mask)
    assert_like_oracle(masks, scores, -1.0, 0.6)
    compiles = shapejit.stats()["compiles"]
    assert_like_oracle(masks[:77], scores[:77], -1.0, 0.1)
    assert shapejit.stats()["compiles"] == compiles
