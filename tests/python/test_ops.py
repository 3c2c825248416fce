"""The custom ops themselves, and the tracers other than torch.compile."""

import gc
import subprocess
import sys

import pytest
import test_gather_linear as linear
import test_hyena_conv as hyena
import test_hyena_mixer as mixer
import test_masks as masks
import test_rope_index as rope
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad

import shapejit.ops

ops = torch.ops.shapejit


def tracked(*tensors):
    return tuple(each.detach().requires_grad_() for each in tensors)


def examples(device, group):
    x, weight, bias = linear.inputs(device)
    logits, scores, last = masks.scene(9, device)
    conv = *hyena.arguments(device, 600, 7), True, False, False
    prompt = *rope.prompts(device, 1, 2), *rope.SETTINGS, "qwen2.5-vl", None
    layer = mixer.Layer(device, 7)
    mixing = layer.z(9), layer.featurizer, layer.filter, None, layer.skip, None, None, *layer.state(), False, True
    unmixing = *mixing[:7], layer.noise(1, 9, 32), False, True, True, True, True, False, True, False
    return {
        "gather_linear": tracked(x, weight, bias),
        "gather_linear_into": (x, weight, bias, x.new_zeros(12, 56)),
        "gather_linear_across": (*tracked(x[0], weight[:, :32].contiguous()), None, group),
        "all_gather_across": (*tracked(x[0]), group),
        "reduce_scatter": tracked(x),
        "gather_masks": (*tracked(logits), None, [9]),
        "gather_masks_across": (logits, scores, [9], group),
        "suppress_masks": (*tracked(logits, scores), [9], last, 0.6, False, True),
        "suppress_masks_into": (logits, None, None, last, 0.6, False, False, torch.zeros_like(logits)),
        "suppress_masks_across": (logits, scores, [9], last, 0.6, True, False, group),
        "suppress_masks_with_prompts": (*tracked(logits, scores), [9], last, 0.6, False, last % 2, True),
        "suppress_masks_with_prompts_into": (logits, None, None, last, 0.6, False, last % 2, False, logits.clone()),
        "suppress_masks_with_prompts_across": (logits, scores, [9], last, 0.6, True, last % 2, False, group),
        "nms_masks": (*tracked(logits, scores), -0.5, 0.1),
        "suppress_shrunken": (*tracked(logits), 30, 44, last % 2, 0.3),
        "render_masks": (*tracked(logits), 30, 44, None, scores),
        "mask_iou": (*tracked(logits), logits[:4].clone()),
        "fill_holes": (*tracked(logits), 4),
        "fill_holes_into": (logits, 4, torch.zeros_like(logits)),
        "hyena_conv": (*tracked(*conv[:5]), *conv[5:]),
        "hyena_conv_into": (*conv, conv[0].new_zeros(1, 600, 4)),
        "hyena_conv_across": (*conv, group),
        "hyena_conv_backward": (*conv[:5], conv[0].mT, *conv[5:], True, False, True, True, False),
        "hyena_mixer": mixing,
        "hyena_mixer_into": (*mixing, layer.noise(1, 9, 32)),
        "hyena_mixer_across": (*mixing, group),
        "hyena_mixer_backward": unmixing,
        "hyena_mixer_backward_across": (*unmixing, group),
        "rope_index": (*prompt, True),
        "rope_index_capturable": prompt,
    }


@pytest.mark.parametrize("name", examples("cpu", None))
def test_each_op_passes_opcheck(device, name):
    (group,) = shapejit.Group.threads(1)
    arguments = examples(device, shapejit.ops.group_name(group))[name]
    assert set(torch.library.opcheck(getattr(ops, name).default, arguments).values()) == {"SUCCESS"}


def test_eager_calls_stay_clear_of_the_dispatcher(device):
    x, weight, bias = linear.inputs(device)
    with torch.autograd.profiler.profile() as profile:
        shapejit.gather_linear(x, weight, bias)
        shapejit.gather_linear(x, *tracked(weight, bias))
        ops.gather_linear(x, weight, bias)
    assert [event.name for event in profile.function_events if "shapejit::" in event.name] == [
        "shapejit::gather_linear"
    ]


def test_fake_tensors_give_shapes_and_export_keeps_the_op(device):
    x, weight, bias = linear.inputs(device)
    with FakeTensorMode() as mode:
        assert shapejit.gather_linear(*map(mode.from_tensor, (x, weight, bias))).shape == (12, 56)
    layer = shapejit.nn.GatherLinear(4, 32, 56, device=device)
    program = torch.export.export(layer, (x,))
    assert ops.gather_linear.default in [node.target for node in program.graph.nodes]
    assert torch.equal(program.module()(2 * x), layer(2 * x))


def test_an_op_that_fills_out_never_drops_or_spoils_a_gradient(device):
    x, weight, bias = linear.inputs(device)
    out = x.new_zeros(12, 56)
    with pytest.raises(shapejit.ArgumentError, match="out= cannot carry gradients"):
        ops.gather_linear_into(x, *tracked(weight, bias), out)
    version = out._version
    ops.gather_linear_into(x, weight, bias, out)
    assert out._version > version


def test_forward_mode_tangents_are_refused(device):
    x, weight, bias = linear.inputs(device)
    logits, _, last = masks.scene(9, device)
    x1, *rest = hyena.arguments(device, 600, 7)
    with forward_ad.dual_level():
        for primal, call in [
            (weight, lambda dual: shapejit.gather_linear(x, dual, bias)),
            (logits, lambda dual: shapejit.gather_masks(dual, None, None)),
            (logits, lambda dual: shapejit.suppress_masks(dual, None, None, last)),
            (x1, lambda dual: shapejit.hyena_conv(dual, *rest)),
        ]:
            with pytest.raises(shapejit.ArgumentError, match="no forward-mode derivative"):
                call(forward_ad.make_dual(primal, torch.ones_like(primal)))
        linear.assert_matches(shapejit.gather_linear(x, weight, bias), x, weight, bias)


def test_a_name_does_not_keep_its_group_alive(device):
    name = shapejit.ops.group_name(shapejit.Group.threads(1)[0])
    gc.collect()
    with pytest.raises(shapejit.ArgumentError, match="no group is named"):
        ops.gather_masks_across(masks.scene(9, device)[0], None, [9], name)


def test_what_is_no_tensor_reaches_the_native_call_without_importing_pytorch():
    program = """
import sys, shapejit
for call in [
    lambda a: shapejit.gather_linear(a, a, a, out=a),
    lambda a: shapejit.gather_masks(a, a, None),
    lambda a: shapejit.suppress_masks(a, a, None, a, out=a),
    lambda a: shapejit.mask_iou(a, a),
    lambda a: shapejit.hyena_conv(a, a, a, a, a, 1, 1, out=a),
    lambda a: shapejit.rope_index(a, None, None, None, None, 2, 3, 4, 5, 1.0),
]:
    try:
        call(1j)
    except shapejit.ArgumentError as error:
        print(error)
assert "torch" not in sys.modules
"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert ["is a complex" in line for line in lines] == [True] * 6
