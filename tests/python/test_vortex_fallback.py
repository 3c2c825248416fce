"""What hyena_mixer cannot serve goes to vortex's own code, with one warning."""

import copy
import functools
import warnings

import pytest
import tiny_evo2
import torch
from tiny_evo2 import feed, new_params, states, tokens

import shapejit
from shapejit.integrations.vortex import patch, unpatch


def one_warning(run, match):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = run()
    ours = [each for each in caught if "vortex's own" in str(each.message)]
    assert [(each.category, match in str(each.message)) for each in ours] == [(RuntimeWarning, True)], ours
    return result


def pair():
    original = tiny_evo2.model()
    patched = copy.deepcopy(original)
    patch(patched)
    return original, patched


def test_training():
    original, patched = pair()
    ids = tokens(20)
    for model in (original, patched):
        model.train()
    original(ids)[0].square().mean().backward()
    one_warning(lambda: [patched(ids)[0].square().mean().div(2).backward() for _ in range(2)], "needs gradients")
    for ours, theirs in zip(patched.parameters(), original.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert patched.blocks[2].filter.log_poles.grad.abs().max() > 0


@torch.no_grad()
def test_a_mask_of_weights():
    original, patched = pair()
    ids = tokens(20)
    mask = torch.rand(ids.shape, device=ids.device)
    logits = one_warning(lambda: patched(ids, padding_mask=mask)[0], "other than 0 and 1")
    assert torch.equal(logits, original(ids, padding_mask=mask)[0])


@torch.no_grad()
def test_a_mask_for_a_mixer_whose_input_no_block_has_masked(device):
    mixer = tiny_evo2.block("short").float().filter
    z, mask = torch.randn(2, 20, 192, device=device), torch.rand(2, 20, device=device) > 0.5
    expected = mixer(z, padding_mask=mask)[0]
    patch(mixer)
    assert torch.equal(one_warning(lambda: mixer(z, padding_mask=mask)[0], "without its block"), expected)


@torch.no_grad()
def test_a_type_that_the_operator_refuses():
    original, patched = (each.double() for each in pair())
    ids = [tokens(20), tokens(21)]
    logits = one_warning(lambda: [patched(each)[0] for each in ids], "hyena_mixer")
    assert all(torch.equal(ours, original(each)[0]) for ours, each in zip(logits, ids, strict=True))


@torch.no_grad()
def test_an_input_on_the_cpu(monkeypatch):
    mixer = tiny_evo2.block("short").float().filter.cpu()
    z = torch.randn(2, 20, 192)
    expected = mixer(z)[0]
    patch(mixer)
    monkeypatch.setattr(shapejit._native, "emulates", lambda: False)
    assert torch.equal(one_warning(lambda: mixer(z)[0], "not on a GPU"), expected)


@pytest.mark.parametrize(("batch", "grad", "reason"), [(2, True, "no_grad"), (3, False, "another batch size")])
def test_a_chunk_that_neither_can_continue_is_refused_and_the_state_stays(batch, grad, reason):
    _, patched = pair()
    params = new_params(patched)
    with torch.no_grad():
        feed(patched, params, tokens(100))
    before = copy.deepcopy(states(params))
    with torch.set_grad_enabled(grad), pytest.raises(shapejit.ArgumentError, match=f"{reason}.*last of its 9 tokens"):
        feed(patched, params, tokens(9, batch))
    torch.testing.assert_close(states(params), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("changes", "served", "reason"),
    [
        ({"interleave": False}, 0, "interleave is off"),
        ({"column_split_hyena": True}, 0, "column_split_hyena is set"),
        ({"hyena_flip_x1x2": True}, 0, "hyena_flip_x1x2 is set"),
        ({"long_fir_threshold": 8}, 2, "long_fir_threshold is set"),
        ({"state_size": 40}, 2, "on a probe, hyena_mixer"),
    ],
)
@torch.no_grad()
def test_settings_that_no_released_model_has(changes, served, reason):
    model, ids = tiny_evo2.model(**changes), tokens(200)
    expected = model(ids)[0]
    assert one_warning(lambda: patch(model), reason) == served
    assert tiny_evo2.error(model(ids)[0], expected) < 2e-3


def test_a_release_that_computes_something_else(monkeypatch):
    model = tiny_evo2.model()
    engine = type(model.blocks[0].filter.engine)
    step = engine.step_iir
    monkeypatch.setattr(
        engine, "step_iir", lambda self, gate, key, *rest, **named: step(self, key, gate, *rest, **named)
    )
    assert one_warning(lambda: patch(model), "vortex's result differs") == 2
    assert "forward" not in vars(model.blocks[2].filter)


def test_a_forward_that_something_else_has_replaced_is_left_alone():
    model = tiny_evo2.model()
    mixer = model.blocks[0].filter
    mixer.forward = wrapper = functools.partial(mixer.forward)
    assert one_warning(lambda: patch(model), "replaced forward") == 2
    unpatch(model)
    assert mixer.forward is wrapper


@pytest.mark.parametrize("function", [patch, unpatch])
@pytest.mark.parametrize(("model", "message"), [("evo2_7b", "is a str"), (torch.nn.ReLU(), "this ReLU holds none")])
def test_something_that_is_no_evo2(function, model, message):
    with pytest.raises(shapejit.ArgumentError, match=message):
        function(model)


def test_a_machine_without_a_gpu(monkeypatch):
    model = tiny_evo2.model()
    monkeypatch.setattr(shapejit._native, "emulates", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(shapejit.Error, match="no CUDA device, so hyena_mixer"):
        patch(model)
