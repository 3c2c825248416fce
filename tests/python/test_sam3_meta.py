"""The patch of Meta's SAM 3, against the installed package. Its networks run only on a GPU."""

import importlib
import importlib.machinery
import importlib.util
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import tiny_sam3
import torch
from tiny_sam3 import assert_same

import shapejit
from shapejit.integrations._sam3.upsampling import upsample_and_suppress, upsampled_size
from shapejit.integrations.sam3 import patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:.*(goes to the original|steps stay)")

# The package imports these, and its steps on masks use none.
UNUSED = ["PIL", "decord", "einops", "ftfy", "iopath", "pkg_resources", "psutil", "pycocotools", "timm", "torchvision"]
FUNCTIONS = ("mask_iou", "nms_masks", "fill_holes_in_mask_scores")


class Absent:
    """Imports a mock for each of UNUSED that is not installed."""

    def find_spec(self, name, *_):
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name.split(".")[0] in UNUSED else None

    def create_module(self, spec):
        return mock.MagicMock(__spec__=spec, __path__=[], VisionDataset=object)

    def exec_module(self, module):
        pass


@pytest.fixture(scope="module")
def sam3():
    if importlib.util.find_spec("sam3") is None:
        pytest.skip("needs Meta's sam3 package")
    sys.meta_path.append(Absent())
    tf32 = torch.backends.cuda.matmul.allow_tf32  # which importing it switches on
    try:
        importlib.import_module("sam3.perflib.associate_det_trk")
        importlib.import_module("sam3.perflib.connected_components")
    finally:
        sys.meta_path.pop()
        torch.backends.cuda.matmul.allow_tf32 = tf32
        for name in [name for name, module in sys.modules.items() if isinstance(module, mock.MagicMock)]:
            del sys.modules[name]
    return sys.modules["sam3"]


@pytest.fixture
def model(sam3, device, monkeypatch):
    if device == "cpu":  # where it needs scikit-image, and cannot pin
        monkeypatch.setattr(sam3.perflib.connected_components, "connected_components", tiny_sam3.components)
        monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    predictor = sam3.model.sam3_tracking_predictor.Sam3TrackerPredictor
    tracker = predictor.__new__(predictor)
    torch.nn.Module.__init__(tracker)
    tracker.maskmem_backbone = SimpleNamespace(mask_downsampler=SimpleNamespace(interpol_size=[128, 128]))
    tracker._run_memory_encoder = lambda state, *given, **_: state.update(encoded=given) or (None, None)
    made = sam3.model.sam3_video_inference.Sam3VideoInference(
        detector=torch.nn.Identity(),
        tracker=tracker,
        suppress_overlapping_based_on_recent_occlusion_threshold=0.7,
        fill_hole_area=4,
    )
    yield made
    unpatch(made)


def through_the_film(sam3, model, device, dtype, reverse):
    """What each step gives in each frame. Every tracked object is detected too, and the last is taken for a new one."""
    torch.manual_seed(1)
    base, last, results = sam3.model.sam3_video_base, {}, []
    for frame, ids, masks in tiny_sam3.film(device, dtype):
        detections, scores = masks.roll(1, 2), (0.3 + 0.1 * torch.randperm(len(ids))).to(device, dtype)
        step = {"nms": sam3.model.sam3_image.nms_masks(scores, detections, 0.3, 0.1)}
        step["matches"] = model._associate_det_trk(detections, scores.float().cpu().numpy(), masks, np.array(ids))
        step["filled"] = base.fill_holes_in_mask_scores(masks[:, None], max_area=4)

        before = {"obj_ids_all_gpu": np.array(ids), "obj_id_to_last_occluded": last, "num_obj_per_gpu": [len(ids)]}
        after, whole = {}, masks.clone()
        assert model._suppress_overlapping_based_on_recent_occlusion(frame, masks, before, after, {4}, reverse) is masks
        last = after["obj_id_to_last_occluded"]
        step |= {"last": last, "masks": masks, "suppressed": (masks != whole).any()}

        state = {"obj_ids": ids, "output_dict": {"cond_frame_outputs": {}, "non_cond_frame_outputs": {}}}
        model._tracker_update_memories([state], frame, before, whole)
        step["encoded"] = state["encoded"]

        plan = {"new_det_fa_inds": np.array([len(ids) - 1]), "new_det_obj_ids": np.array([9])}
        plan["trk_id_to_max_iou_high_conf_det"] = {ids[1]: 1}
        shown = model.build_outputs(
            frame,
            tiny_sam3.FRAMES,
            reverse,
            {"mask": detections},
            masks,
            scores,
            before,
            plan,
            *tiny_sam3.VIDEO,
            {*ids[:2]},
        )
        score_of = dict(zip(shown, [*scores.float().cpu().numpy(), 0.95], strict=True))
        out = {"obj_id_to_mask": shown, "obj_id_to_score": score_of, "obj_id_to_tracker_score": score_of}
        sizes = dict(zip(("orig_height", "orig_width"), tiny_sam3.VIDEO, strict=True))
        hidden = {2}, set(ids) if frame == 6 else None, [9] if frame > 4 else []
        results.append(step | {"whole": whole, "built": shown, "shown": model._postprocess_output(sizes, out, *hidden)})
    return results


@pytest.mark.parametrize(("dtype", "reverse"), tiny_sam3.SETTINGS)
def test_each_step_equals_the_original_while_objects_appear_cross_and_leave(sam3, model, device, dtype, reverse):
    expected = through_the_film(sam3, model, device, dtype, reverse)
    assert any(step["suppressed"] for step in expected)
    names = patch(SimpleNamespace(model=model))
    assert len(names) == 7
    owners = model, sam3.model.sam3_video_base, sam3.model.sam3_image
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in set(names) - {"_tracker_update_memories"}:  # that one runs the original's other lines
            stand_in = next(vars(each)[name] for each in owners if name in vars(each))
            monkeypatch.setattr(stand_in, "__wrapped__", lambda *_, **__: pytest.fail("a call went to the original"))
        if dtype is torch.float32:
            monkeypatch.setattr(model.tracker, "_suppress_object_pw_area_shrinkage", None)
        assert_same(through_the_film(sam3, model, device, dtype, reverse), expected)


def test_the_memory_encoder_gets_the_same_while_warming_up_and_at_other_sizes(model, device):
    def encoded():
        found, (_, ids, masks) = [], list(tiny_sam3.film(device))[5]
        for model._warm_up_complete, side in (False, 128), (True, 64), (True, 128):
            model.tracker.maskmem_backbone.mask_downsampler.interpol_size = [side, side]
            state = {"obj_ids": ids[2:], "output_dict": {"cond_frame_outputs": {}, "non_cond_frame_outputs": {}}}
            model._tracker_update_memories([state], 5, {"num_obj_per_gpu": [2, len(ids) - 2]}, masks.mT)
            found.append(state["encoded"])
        return found

    model.rank = 1
    torch.manual_seed(1)
    expected = encoded()
    assert not torch.equal(expected[0][2], expected[2][2])
    patch(model)
    torch.manual_seed(1)
    assert_same(encoded(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", [(20, 288, 288), (3, 1, 1), (2, 37, 5), (0, 4, 4)])
def test_upsampling_rounds_as_pytorch_does(device, sizes):
    masks = 9 * torch.randn(sizes, device=device)
    masks[:1] += 20
    size = upsampled_size(masks)
    logits = torch.nn.functional.interpolate(masks[:, None], size, mode="bilinear")
    keep = shapejit.suppress_shrunken(masks, size).view(-1, 1, 1, 1)
    assert_same(upsample_and_suppress(masks), logits.where(keep, logits.clamp(max=-10)))


@pytest.fixture
def whole_model(sam3, monkeypatch):
    """With random weights, shallow encoders, and thresholds that let it find objects."""
    pytest.importorskip("timm")
    builder, vision, text = sam3.model_builder, sam3.model_builder.ViT, sam3.model_builder.VETextEncoder

    def tokenize(texts, context_length):
        return torch.arange(context_length, 0, -1).repeat(len(texts), 1)

    monkeypatch.setattr(builder, "ViT", lambda **given: vision(**given | {"depth": 2, "global_att_blocks": (1,)}))
    monkeypatch.setattr(builder, "_create_text_encoder", lambda _: text(256, tokenize, layers=1))
    made = builder.build_sam3_video_model(load_from_HF=False, bpe_path="").eval()
    with torch.no_grad():
        for parameter in made.detector.backbone.language_backbone.encoder.parameters(recurse=False):
            parameter.normal_(0, 0.02)  # it leaves these as they lie in memory
        made.tracker.sam_mask_decoder.pred_obj_score_head.layers[-1].bias.fill_(5)
    made.score_threshold_detection = made.new_det_thresh = 0.01
    made.det_nms_thresh, made.max_num_objects = 0.95, 6
    yield made
    unpatch(made)
    made.tracker.bf16_context.__exit__(None, None, None)


@pytest.mark.gpu
def test_a_whole_model_tracks_alike(whole_model):
    def track():
        state = whole_model.init_state([image.fromarray(np.roll(pixels, 9 * frame, 1)) for frame in range(4)])
        return [whole_model.add_prompt(state, 0, "cat"), *whole_model.propagate_in_video(state)]

    image = pytest.importorskip("PIL.Image")
    pixels = torch.randint(256, (6, 8, 3), dtype=torch.uint8).numpy().repeat(60, 0).repeat(80, 1)
    expected = track()
    assert len(patch(whole_model)) == 7
    assert_same(track(), expected)
    assert len(expected[-1][1]["out_obj_ids"]) > 0


def test_every_module_that_has_a_function_changes_and_changes_back(sam3, model):
    def bound():
        modules = [module for name, module in sys.modules.items() if name.startswith("sam3.")]
        return {(each.__name__, name): vars(each)[name] for each in modules for name in FUNCTIONS if name in vars(each)}

    before, attributes = bound(), set(vars(model))
    assert sum(name == "mask_iou" for _, name in before) >= 4
    patch(model)
    assert {key: each.__wrapped__ for key, each in bound().items()} == before
    unpatch(model)
    assert (bound(), set(vars(model))) == (before, attributes)


def test_another_upsampling_is_not_taken_for_the_known_one(sam3, model, monkeypatch):
    def interpolate(masks, size, **_):
        return torch.nn.functional.interpolate(masks, size, mode="bilinear", align_corners=True)

    monkeypatch.setattr(sam3.model.sam3_video_base, "F", SimpleNamespace(interpolate=interpolate))
    with pytest.warns(RuntimeWarning, match="2 of 7 steps .* in _tracker_update_memories, .* in build_outputs, "):
        assert len(patch(model)) == 5


def test_other_models_are_refused():
    with pytest.raises(shapejit.ArgumentError, match="model is a str, but must be a Sam3VideoPredictor or"):
        patch("facebook/sam3")
    with pytest.raises(shapejit.ArgumentError, match=r"Sam3VideoBase, but this Linear holds 0"):
        patch(torch.nn.Linear(1, 1))
