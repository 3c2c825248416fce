"""shapejit.nn, shapejit.ops and shapejit.compat, with gradients and torch.compile."""

import torch
from common import (
    DEVICE,
    POSITIONS,
    default_process_group,
    hyena_case,
    linear_case,
    masks_case,
    raises,
    rope_case,
    same,
    whole_numbers,
)

import shapejit
import shapejit.ops
from shapejit.compat import hyena, linear, qwen_vl, sam3


def module():
    (x, weight, bias), expected = linear_case()
    layer = shapejit.nn.GatherLinear(
        shards=2, shard_features=8, out_features=5, bias=True, group=None, device=DEVICE, dtype=torch.float32
    )
    layer.load_state_dict({"proj.weight": weight, "proj.bias": bias})
    assert (layer.shards, layer.shard_features, layer.group) == (2, 8, None)
    assert isinstance(layer.proj, torch.nn.Linear)
    assert list(shapejit.nn.GatherLinear(2, 8, 5, False).state_dict()) == ["proj.weight"]
    for step in (layer, torch.compile(layer, backend="aot_eager", fullgraph=True)):
        layer.zero_grad()
        y = step(x=x)
        same(y, expected)
        y.sum().backward()
        same(layer.proj.weight.grad, torch.cat(list(x), dim=1).sum(0).expand(5, 16))


def custom_ops(group):
    ops, name = torch.ops.shapejit, shapejit.ops.group_name(group=group)
    (x, weight, bias), expected = linear_case()
    same(ops.gather_linear(x, weight, bias), expected)
    out = torch.zeros_like(expected)
    ops.gather_linear_into(x, weight, bias, out)
    same(out, expected)
    same(ops.gather_linear_across(torch.cat(list(x), dim=1), weight, bias, name), expected)

    logits, scores, last = masks_case()
    same(ops.gather_masks(logits, scores, None), (logits, scores))
    same(ops.gather_masks_across(logits, scores, [3], name), (logits, scores))
    assert ops.gather_masks(logits, None, None)[1].numel() == 0
    same(ops.mask_iou(logits, logits)[0].cpu(), torch.tensor([1, 0.7, 0.1]))
    case, out = (logits, scores, [3], last, 0.7, False, True), torch.zeros_like(logits)
    into = out, *ops.suppress_masks_into(*case, out)
    for kept, kept_scores, suppressed, areas in (
        ops.suppress_masks(*case),
        ops.suppress_masks_across(*case, name),
        into,
    ):
        assert (suppressed.tolist(), areas.tolist()) == ([False, True, False], [100, 70, 10])
        same((kept, kept_scores), (logits.masked_fill(suppressed[:, None, None], -10), scores))

    case, expected = hyena_case()
    out = torch.zeros(expected.shape, device=DEVICE)
    ops.hyena_conv_into(*case, True, False, False, out)
    for got in (ops.hyena_conv(*case, True, False, False), ops.hyena_conv_across(*case, True, False, False, name), out):
        same(got, expected)

    case = *rope_case(), "qwen2.5-vl", None
    for positions, deltas in (ops.rope_index(*case, True), ops.rope_index_capturable(*case)):
        assert (positions.tolist(), deltas.tolist()) == (POSITIONS, [[1]])


def extensions(world):
    (x1, x2, v, h, bias, _, _), expected = hyena_case()
    same(hyena.solution(x1, x2, v, h, bias, 2, 2), expected)
    got = hyena.solution(
        x1_seq=x1,
        x2_seq=x2,
        v_seq=v,
        h=h,
        conv_bias=bias,
        num_groups=2,
        group_dim=2,
        group=world,
        with_zigzag_splitting=False,
    )
    same(got, expected)

    logits, scores, last = masks_case()
    assert sam3.solution(logits, scores[:, None], [3], last.cpu().float())[2].tolist() == [False, True, False]
    _, kept_scores, suppressed = sam3.solution(
        low_res_masks_local=logits,
        obj_scores_local=scores,
        num_obj_per_gpu=[3],
        last_occluded=last,
        iou_threshold=0.7,
        reverse=True,
        group=world,
    )
    assert (kept_scores.tolist(), suppressed.tolist()) == ([4, 5, 6], [True, False, False])

    assert qwen_vl.get_rope_index(*rope_case())[0].tolist() == POSITIONS

    x = whole_numbers(4, 3, 32)
    for model in (linear.ModelNew().to(DEVICE), shapejit.compat.linear.Model().to(DEVICE)):
        weight, bias = whole_numbers(56, 128), whole_numbers(56)
        model.load_state_dict({"proj.weight": weight, "proj.bias": bias})
        same(model(x), torch.cat(list(x), dim=1) @ weight.T + bias)
        same(linear.vag_linear_forward(x=x, weight=weight, bias=bias), model(x))


module()
with raises(shapejit.ArgumentError):
    hyena.solution(*hyena_case()[0])
with default_process_group() as process_group:
    custom_ops(shapejit.Group(process_group))
    extensions(process_group)
