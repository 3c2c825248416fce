"""A patched Evo 2 answers as the real vortex does, and as one call over the whole sequence does where vortex cannot."""

import copy
import gc
import pickle
import weakref
from types import SimpleNamespace

import pytest
import tiny_evo2
import torch
from tiny_evo2 import error, feed, generate, new_params, states, tokens

import shapejit
from shapejit.integrations.vortex import patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:.*vortex's own")
CLOSE = 2e-4


@pytest.fixture(autouse=True)
def _inference_in_full_f32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with torch.no_grad():
        yield


@pytest.fixture
def calls(monkeypatch):
    """The length of each call of the operator."""
    lengths, operator = [], shapejit.hyena_mixer

    def counted(z, *args, **kwargs):
        lengths.append(z.shape[1])
        return operator(z, *args, **kwargs)

    monkeypatch.setattr(shapejit, "hyena_mixer", counted)
    return lengths


def pair(*args, **changes):
    original = tiny_evo2.model(*args, **changes)
    patched = copy.deepcopy(original)
    assert patch(patched) == 3
    return original, patched


@pytest.mark.parametrize("changes", [{}, {"short_filter_bias": True, "qkv_proj_bias": True}], ids=["plain", "biases"])
def test_logits(changes, calls):
    original, patched = pair(**changes)
    ids = tokens(200)
    calls.clear()
    assert error(patched(ids)[0], original(ids)[0]) < CLOSE
    assert calls == [200] * 3


def test_logits_in_bf16_are_as_near_to_those_in_f32_as_vortexs_are():
    original, patched = pair(torch.bfloat16)
    ids = tokens(200)
    exact = copy.deepcopy(original).float()(ids)[0]
    ours, theirs = ((each(ids)[0].float() - exact).norm() / exact.norm() for each in (patched, original))
    assert ours < 1.05 * theirs < 0.1


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float32])
def test_padding_on_either_side(dtype):
    original, patched = pair(short_filter_bias=True, qkv_proj_bias=True)
    ids = tokens(200)
    mask = torch.ones_like(ids, dtype=dtype)
    mask[0, :9] = mask[1, 170:] = 0
    ours, theirs = (each(ids, padding_mask=mask)[0][mask != 0] for each in (patched, original))
    assert error(ours, theirs) < CLOSE < error(ours, original(ids)[0][mask != 0])


@pytest.mark.parametrize("threshold", [None, 90], ids=["prefilled", "forced"])
def test_64_generated_tokens(threshold, calls):
    original, patched = pair()
    prompt = tokens(100)
    calls.clear()
    ours, theirs = (generate(each, prompt, 64, force_prompt_threshold=threshold) for each in (patched, original))
    assert torch.equal(ours[0], theirs[0])
    assert len(theirs[0].unique()) > 32
    assert error(ours[1], theirs[1]) < CLOSE
    prefilled = threshold or 100
    assert calls == [prefilled] * 3 + [1] * 3 * (163 - prefilled)


def test_a_prefill_in_chunks_is_one_call():
    original, patched = pair()
    ids = tokens(200)
    assert error(feed(patched, new_params(patched), *ids.split([100, 1, 9, 90], 1)), original(ids)[0]) < CLOSE


@pytest.mark.parametrize("length", [1, 2, 5])
def test_decoding_after_a_prompt_that_is_too_short_for_vortex(length):
    original, patched = pair()
    prompt = tokens(length)

    def error_from_one_call(model):
        generated, logits, _ = generate(model, prompt, 8)
        return error(logits, original(torch.cat([prompt, generated], 1))[0][:, length - 1 : -1])

    assert error_from_one_call(patched) < CLOSE
    assert error_from_one_call(original) > 0.01


@pytest.mark.parametrize(("first", "length"), [("vortex", 100), ("vortex", 1), ("shapejit", 100), ("shapejit", 1)])
def test_either_continues_from_the_others_state(first, length):
    original, patched = pair()
    models = (original, patched) if first == "vortex" else (patched, original)
    ids, params = tokens(length + 3), new_params(original)
    feed(models[0], params, ids[:, :length])
    logits = [feed(models[step % 2 == 0], params, ids[:, length + step, None]) for step in range(3)]
    assert error(torch.cat(logits, 1), original(ids)[0][:, length:]) < CLOSE


def test_states_hold_only_their_own_bytes():
    _, patched = pair()
    inputs = []
    for each in patched.blocks[:3]:
        each.filter.register_forward_pre_hook(lambda _, args: inputs.append(weakref.ref(args[0].untyped_storage())))
    params = new_params(patched)
    feed(patched, params, tokens(200))
    gc.collect()
    assert [each() for each in inputs] == [None] * 3
    assert [each.untyped_storage().nbytes() - each.nbytes for each in states(params).values()] == [0] * 6


def test_a_state_that_was_kept_is_not_written():
    _, patched = pair()
    with torch.inference_mode():
        params = new_params(patched)
        feed(patched, params, tokens(100))
    kept = states(params)
    values = copy.deepcopy(kept)
    with torch.inference_mode():
        feed(patched, params, tokens(1))
    assert all(torch.equal(kept[key], values[key]) for key in kept)
    assert not any(torch.equal(states(params)[key], values[key]) for key in kept)


@pytest.mark.parametrize("layer", tiny_evo2.MIXERS)
def test_a_state_that_is_expanded_to_more_beams(layer, device):
    block = tiny_evo2.block(layer).float()
    x, params = torch.randn(2, 101, 64, device=device), tiny_evo2.no_state(layer)
    x[1, :100] = x[0, :100]
    expected = block(x)[0][:, 100:]
    assert patch(block) == 1
    block(x[:1, :100], params)
    for each in (value for value in vars(params).values() if isinstance(value, dict)):
        each.update({key: state.expand(2, -1, -1) for key, state in each.items()})
    assert error(block(x[:, 100:], params)[0], expected) < CLOSE


def test_a_mixer_alone_with_poles_in_bf16_as_vortex_builds_it(device):
    mixer = tiny_evo2.block("long").filter.bfloat16()
    z = torch.randn(2, 200, 192, device=device, dtype=torch.bfloat16)
    expected = mixer(z)[0]
    assert patch(mixer) == 1
    assert error(mixer(z)[0], expected) < 0.03


def test_the_state_dict_stays_and_weights_that_are_loaded_later_count():
    model, other = tiny_evo2.model(), tiny_evo2.model()
    parameters, before = list(model.parameters()), copy.deepcopy(model.state_dict())
    random_state = torch.get_rng_state()
    patch(model)
    assert torch.equal(torch.get_rng_state(), random_state)
    ids = tokens(200)
    model(ids)
    assert all(now is then for now, then in zip(model.parameters(), parameters, strict=True))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    model.load_state_dict(other.state_dict())
    assert error(model(ids)[0], other(ids)[0]) < CLOSE


def test_unpatch_undoes_any_number_of_patches_of_one_model(calls):
    original, patched = pair()
    wrapper = SimpleNamespace(model=patched)  # as evo2.Evo2 holds it
    assert patch(wrapper) == 3
    unpatch(wrapper)
    unpatch(patched)
    ids = tokens(9)
    calls.clear()
    assert torch.equal(patched(ids)[0], original(ids)[0])
    assert calls == []


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_patched_and_uses_its_own_weights(clone, calls):
    _, patched = pair()
    twin, other, ids = clone(patched), tiny_evo2.model(), tokens(200)
    twin.load_state_dict(other.state_dict())
    unpatch(patched)
    calls.clear()
    assert error(twin(ids)[0], other(ids)[0]) < CLOSE
    assert len(calls) == 3


@pytest.mark.parametrize("layer", ["short", "long"])
def test_a_compiled_mixer_is_one_graph(layer, device):
    mixer = tiny_evo2.block(layer).float().filter
    z, params = torch.randn(2, 101, 192, device=device), tiny_evo2.no_state(layer)
    expected = mixer(z)[0]
    patch(mixer)
    compiled = torch.compile(mixer, backend="aot_eager", fullgraph=True, dynamic=False)
    try:
        assert error(torch.cat([compiled(part, params)[0] for part in z.split(100, 1)], 1), expected) < CLOSE
    finally:
        torch.compiler.reset()
