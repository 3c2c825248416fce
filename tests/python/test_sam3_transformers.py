"""The patch of transformers' SAM 3, against the installed release."""

import copy
import gc
import pickle

import pytest
import tiny_sam3
import torch
from tiny_sam3 import assert_same

import shapejit
from shapejit.integrations.transformers import patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:.*(goes to the original|steps stay)")
modeling = pytest.importorskip("transformers.models.sam3_video.modeling_sam3_video")

FUNCTIONS = ("mask_iou", "nms_masks", "fill_holes_in_mask_scores")
METHODS = ("_suppress_overlapping_based_on_recent_occlusion", "_suppress_object_pw_area_shrinkage")
ORIGINALS = {name: getattr(modeling, name) for name in FUNCTIONS}


def replaced_functions():
    return [name for name in FUNCTIONS if getattr(modeling, name) is not ORIGINALS[name]]


@pytest.fixture
def model(monkeypatch, device):
    monkeypatch.setattr(modeling, "cv_utils_kernel", tiny_sam3.KERNELS)
    thresholds = {"score_threshold_detection": 0.1, "new_det_thresh": 0.1, "det_nms_thresh": 0.6}
    made = tiny_sam3.model(hotstart_delay=0, max_num_objects=6, **thresholds).to(device)
    yield made
    unpatch(made)
    assert replaced_functions() == []


def forbid_originals(monkeypatch, model, processor):
    def fail(*_, **__):
        pytest.fail("a call went to the original")

    for owner, name in [*((modeling, each) for each in FUNCTIONS), *((model, each) for each in METHODS)]:
        monkeypatch.setattr(getattr(owner, name), "__wrapped__", fail)
    monkeypatch.setattr(processor.postprocess_outputs, "__wrapped__", fail)


def through_the_film(model, processor, device, dtype, reverse):
    """What each step gives in each frame."""
    torch.manual_seed(1)
    session, results = tiny_sam3.session(device), []
    session.obj_id_to_prompt_id = tiny_sam3.PROMPTS
    for frame, ids, masks in tiny_sam3.film(device, dtype):
        scores = (0.3 + 0.1 * torch.randperm(len(ids))).to(device, dtype)
        step = {"nms": modeling.nms_masks(scores, masks, 0.3, 0.1), "iou": modeling.mask_iou(masks[1:] > 0, masks > 0)}
        step["filled"] = modeling.fill_holes_in_mask_scores(masks[:, None], max_area=4)

        session.obj_ids, metadata, before = ids, {}, masks.clone()
        assert getattr(model, METHODS[0])(session, frame, masks, metadata, {4}, reverse) is masks
        session.obj_id_to_last_occluded = step["last"] = metadata["obj_id_to_last_occluded"]
        step |= {"masks": masks, "suppressed": (masks != before).any()}
        step["shrunken"] = [
            getattr(model, METHODS[1])(before[:, None], each)
            for each in (None, [tiny_sam3.PROMPTS[key] for key in ids])
        ]

        session.hotstart_removed_obj_ids = {2} if frame == 4 else set()
        outputs = modeling.Sam3VideoSegmentationOutput(
            obj_id_to_mask=dict(zip(ids, masks.split(1), strict=True)),
            obj_id_to_score=dict(zip(ids, scores.tolist(), strict=True)),
            obj_id_to_tracker_score=dict(zip(ids[1:], scores.tolist(), strict=False)),
            suppressed_obj_ids=set(ids) if frame == 6 else set(),
        )
        results.append(step | {"shown": processor.postprocess_outputs(session, outputs)})
    return results


@pytest.mark.parametrize(("dtype", "reverse"), tiny_sam3.SETTINGS)
def test_each_step_equals_the_original_while_objects_appear_cross_and_leave(model, device, dtype, reverse):
    processor = tiny_sam3.processor()
    expected = through_the_film(model, processor, device, dtype, reverse)
    assert any(step["suppressed"] for step in expected)
    assert any(not torch.equal(*step["shrunken"]) for step in expected)
    assert patch(model, processor) == (*FUNCTIONS, *METHODS, "postprocess_outputs")
    with pytest.MonkeyPatch.context() as monkeypatch:
        forbid_originals(monkeypatch, model, processor)
        assert_same(through_the_film(model, processor, device, dtype, reverse), expected)


def test_a_whole_model_tracks_alike_and_needs_no_optional_kernels(model, device, monkeypatch):
    def track():
        torch.manual_seed(2)
        session = tiny_sam3.session(device, frames=3)
        frames = list(model.propagate_in_video_iterator(session))
        shown = [processor.postprocess_outputs(session, each) for each in frames]
        return [each.obj_id_to_mask for each in frames], session.obj_id_to_last_occluded, shown

    processor = tiny_sam3.processor()
    expected = track()
    assert len(expected[1]) > 1
    assert any(len(each["masks"]) > 1 for each in expected[2])
    monkeypatch.setattr(modeling, "cv_utils_kernel", False)
    patch(torch.nn.Sequential(model))
    assert patch(processor) == ("postprocess_outputs",)
    assert_same(track(), expected)


def test_the_functions_stay_replaced_while_any_copy_is_patched(model):
    names = set(vars(model))
    patch(model)
    patch(model)
    twin, pickled = copy.deepcopy(model), pickle.dumps(model)
    assert getattr(twin, METHODS[0]).__wrapped__.__self__ is twin
    unpatch(model)
    assert (set(vars(model)), replaced_functions()) == (names, list(FUNCTIONS))
    unpatch(twin)
    assert replaced_functions() == []

    opened = pickle.loads(pickled)
    assert (set(METHODS) <= set(vars(opened)), replaced_functions()) == (True, list(FUNCTIONS))
    patch(model)
    gc.disable()
    del opened
    unpatch(model)
    gc.enable()
    assert replaced_functions() == []


def test_a_patched_processor_is_saved_as_before(device):
    processor = tiny_sam3.processor()
    processor.target_size = 9
    before = processor.to_json_string()
    patch(processor)
    assert processor.to_json_string() == before
    unpatch(processor)
    assert list(vars(processor)) == ["target_size"]


def test_steps_that_differ_stay_with_one_warning(model, monkeypatch):
    def nms_masks(pred_probs, pred_masks, prob_threshold, iou_threshold):
        return ORIGINALS["nms_masks"](pred_probs, pred_masks, prob_threshold - 1e-3, iou_threshold)

    shrink = next(name for name in dir(model) if name.startswith("_suppress_shr"))
    with monkeypatch.context() as changes:
        changes.setattr(getattr(type(model), shrink), "__defaults__", (0.25,))
        changes.setattr(modeling, "nms_masks", nms_masks)
        changes.setattr(modeling, "fill_holes_in_mask_scores", lambda mask, max_area, connectivity=4: mask)
        changes.delattr(type(model), METHODS[0])
        with pytest.warns(RuntimeWarning) as caught:
            assert patch(model) == ("mask_iou",)
        assert modeling.nms_masks is nms_masks
    (warning,) = caught
    assert warning.filename == __file__
    for words in (
        "4 of 5 steps",
        "nms_masks, the model's result[12] is True",
        "connectivity=4",
        "occlusion is not there",
    ):
        assert words in str(warning.message)
    assert not set(METHODS) & set(vars(model))


def test_calls_that_the_operators_do_not_serve_go_to_the_original(model, device):
    patch(model)
    masks = next(tiny_sam3.film(device))[2][:, None]
    for arguments in (masks, 0), (masks, 9, False), (masks, 9, True, False), (masks.double(), 9):
        assert_same(modeling.fill_holes_in_mask_scores(*arguments), ORIGINALS[FUNCTIONS[2]](*arguments))
    flat, tall = masks[:, 0] > 0, masks.view(len(masks), 64, 16) > 0
    with pytest.warns(RuntimeWarning, match=r"b is \[2, 64, 16\].*goes to the original mask_iou"):
        assert_same(modeling.mask_iou(flat, tall), ORIGINALS["mask_iou"](flat, tall))
    assert getattr(model, METHODS[1])(masks.clone().requires_grad_()).requires_grad
    with pytest.raises(ValueError, match="same length"):
        getattr(model, METHODS[1])(masks, [0])


def test_a_mask_that_vanishes_in_resizing_is_not_shown(device):
    processor, session = tiny_sam3.processor(), tiny_sam3.session(device)
    masks = torch.full((3, tiny_sam3.SIDE, tiny_sam3.SIDE), -8.0, device=device)
    masks[0, 5, 5], masks[2, :9] = 0.25, 1
    session.obj_id_to_prompt_id, scores = tiny_sam3.PROMPTS, dict.fromkeys(range(3), 0.0)
    outputs = {"obj_id_to_mask": dict(enumerate(masks.split(1))), "suppressed_obj_ids": None}
    outputs |= {"obj_id_to_score": scores, "obj_id_to_tracker_score": scores}
    session.video_height, sizes = None, torch.tensor([tiny_sam3.VIDEO])
    expected = processor.postprocess_outputs(session, outputs, sizes)
    assert expected["object_ids"].tolist() == [2]
    patch(processor)
    assert_same(processor.postprocess_outputs(session, outputs, sizes), expected)


def test_wrong_arguments_are_named(model):
    with pytest.raises(shapejit.ArgumentError, match="processor is a str"):
        patch(model, "processor")
    with pytest.raises(shapejit.ArgumentError, match="model must hold one Sam3VideoModel, but this Linear holds 0"):
        patch(torch.nn.Linear(1, 1), tiny_sam3.processor())
