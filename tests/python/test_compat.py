"""shapejit.compat and shapejit.nn."""

import copy

import pytest
import test_hyena_conv as hyena
import test_masks as masks
import test_rope_index as rope
import torch
import torch.distributed as dist

import shapejit
from shapejit import compat


@pytest.fixture
def _default_group(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", init_method=f"file://{tmp_path / 'store'}", rank=0, world_size=1)
    yield
    dist.destroy_process_group()


class Concatenating(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = torch.nn.Linear(128, 56)

    def forward(self, x):
        return self.proj(x.transpose(0, 1).flatten(1))


@pytest.mark.usefixtures("_default_group")
@pytest.mark.parametrize("compiled", [False, True])
def test_collectives_use_the_default_group(device, compiled):
    conv = hyena.arguments(device, 600, 7)
    logits, scores, last = masks.scene(40, device)

    def both(column, frames):
        return compat.hyena.solution(*conv), compat.sam3.solution(logits, column, [40], frames, iou_threshold=0.6)

    function = torch.compile(both, backend="aot_eager", fullgraph=True) if compiled else both
    mixed, suppressed = function(scores[:, None], last.cpu().float())
    hyena.assert_within_bound(mixed, hyena.oracle(*conv))
    masks.assert_identical(suppressed, masks.oracle(logits, scores, last, 0.6))


def test_a_missing_default_group_is_never_taken_for_one_rank(device):
    logits, scores, last = masks.scene(4, device)
    with pytest.raises(shapejit.ArgumentError, match="call init_process_group"):
        compat.sam3.solution(logits, scores, [4], last)
    with pytest.raises(shapejit.ArgumentError, match="call init_process_group"):
        compat.hyena.solution(*hyena.arguments(device, 600, 7))


def test_get_rope_index_equals_the_oracle(device):
    arguments = *rope.prompts(device, 1, 2), *rope.SETTINGS
    rope.assert_same(compat.qwen_vl.get_rope_index(*arguments), rope.oracle(*arguments))


@pytest.mark.parametrize("make", [compat.linear.ModelNew, lambda: shapejit.nn.GatherLinear(4, 32, 56)])
def test_the_layer_loads_a_plain_models_state_and_trains_like_it(device, make):
    plain, layer = Concatenating().to(device), make().to(device)
    layer.load_state_dict(plain.state_dict())
    x, target = torch.randn(4, 12, 32, device=device), torch.randn(12, 56, device=device)
    torch.testing.assert_close(compat.linear.vag_linear_forward(x, *layer.parameters()), plain(x))
    start = copy.deepcopy(layer)
    for model in (plain, layer):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
        for _ in range(10):
            optimiser.zero_grad()
            (model(x) - target).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(layer.state_dict(), plain.state_dict())
    assert (layer(x) - target).norm() < (start(x) - target).norm() / 2


def test_the_layer_follows_autocast(device):
    layer, x = shapejit.nn.GatherLinear(4, 32, 56, device=device), torch.randn(4, 12, 32, device=device)
    with torch.autocast(device, torch.bfloat16):
        got, expected = layer(x), layer.proj(x.transpose(0, 1).flatten(1))
    torch.testing.assert_close(got, expected, atol=2e-2, rtol=2e-2)
    gradients = (torch.autograd.grad(each.sum(), layer.proj.weight) for each in (got, expected))
    torch.testing.assert_close(*gradients, atol=2e-2, rtol=2e-2)


def test_the_layer_names_a_wrong_size():
    with pytest.raises(shapejit.ArgumentError, match="shards is 0"):
        shapejit.nn.GatherLinear(0, 32, 56)
