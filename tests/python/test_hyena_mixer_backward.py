"""The mixer's gradients, against autograd through its formula in f64."""

import pytest
import torch
from ranks import on_ranks
from torch.utils.checkpoint import checkpoint

import shapejit

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
LIMITS = {BF16: 2.6e-3, F16: 1e-3, F32: 5e-5}

# Each has kernels of its own, so the tests that run everywhere share these.
SHORT = {"taps": 7, "groups": 4, "flip_taps": True, "skip": False}
MEDIUM = {"taps": 40, "groups": 2, "width": 4, "bias": True, "masked": True}
LONG = {"modes": 3, "groups": 8, "dtype": F32}
LAYERS = pytest.mark.parametrize("kind", [SHORT, MEDIUM, LONG], ids=["short", "medium", "long"])


def exact(z, featurizer, filter, residues=None, skip=None, featurizer_bias=None, mask=None, flip_taps=False):
    length, width, keep = z.shape[1], featurizer.shape[1], 1 if mask is None else mask[..., None]
    padded = torch.nn.functional.pad(z * keep, (0, 0, width - 1, 0))
    features = sum(padded[:, i : i + length] * featurizer[:, i] for i in range(width))
    features = features if featurizer_bias is None else features + featurizer_bias
    gate, key, value = (features * keep).unflatten(2, (-1, 3)).unbind(3)
    if residues is not None:
        filter = (residues[..., None] * (filter[..., None] * torch.arange(length, device=z.device)).exp()).sum(1)
    u, h = key * value, (filter.flip(1) if flip_taps else filter)[:, :length]
    h = h.repeat_interleave(u.shape[2] // len(h), 0)
    spectrum = torch.fft.rfft(u, 2 * length, 1) * torch.fft.rfft(h.T, 2 * length, 0)
    y = torch.fft.irfft(spectrum, 2 * length, 1)[:, :length]
    return gate * (y if skip is None else y + skip * u)


def mix(z, featurizer, filter, residues=None, **more):
    return shapejit.hyena_mixer(z, featurizer, filter if residues is None else (filter, residues), **more)


class Case:
    def __init__(
        self,
        device,
        length,
        *,
        batch=2,
        channels=32,
        groups,
        taps=0,
        modes=0,
        width=3,
        dtype=BF16,
        skip=True,
        bias=False,
        masked=False,
        flip_taps=False,
    ):
        def noise(*sizes, scale=1.0):
            return (scale * torch.randn(sizes, device=device)).to(dtype)

        self.inputs = {"z": noise(batch, length, 3 * channels), "featurizer": noise(3 * channels, width, scale=0.6)}
        if modes:
            log_poles = -(10 ** (-5 * torch.rand(groups, modes, device=device)))
            self.inputs |= {"filter": log_poles, "residues": torch.randn_like(log_poles) * (-log_poles / 8).sqrt()}
        else:
            self.inputs["filter"] = noise(groups, taps, scale=taps**-0.5)
        if skip:
            self.inputs["skip"] = noise(channels)
        if bias:
            self.inputs["featurizer_bias"] = noise(3 * channels).float()
        self.mask = torch.rand(batch, length, device=device) > 0.2 if masked else None
        self.grad_out, self.flip_taps = noise(batch, length, channels), flip_taps

    def gradients(self, function=mix, names=None, times=slice(None), **more):
        given = {name: each.double() if function is exact else each for name, each in self.inputs.items()}
        given["z"] = given["z"][:, times]
        wanted = {name: given[name].detach().requires_grad_() for name in names or given}
        mask = None if self.mask is None else self.mask[:, times]
        out = function(**given | wanted, mask=mask, flip_taps=self.flip_taps, **more)
        found = torch.autograd.grad(out, list(wanted.values()), self.grad_out[:, times].to(out.dtype))
        return dict(zip(wanted, found, strict=True))

    def across(self, device, size, zigzag, function=mix):
        """The gradient of z in order, and the sum of the ranks' shares of the others."""
        chunks = torch.arange(self.grad_out.shape[1], device=device).chunk(2 * size if zigzag else size)
        times = [torch.cat([chunks[rank], chunks[-1 - rank]]) if zigzag else chunks[rank] for rank in range(size)]

        def body(group):
            return self.gradients(function, times=times[group.rank], group=group, with_zigzag_splitting=zigzag)

        shares = [each.result() for each in on_ranks(size, device, body)]
        of_z = torch.cat([each.pop("z") for each in shares], 1)[:, torch.cat(times).argsort()]
        return {name: sum(each[name] for each in shares) for name in shares[0]} | {"z": of_z}


def assert_right(found, expected, room=1):
    assert found.keys() == expected.keys()
    errors = {name: float((each - expected[name]).norm() / expected[name].norm()) for name, each in found.items()}
    assert all(errors[name] < room * LIMITS[each.dtype] for name, each in found.items()), errors


@LAYERS
@pytest.mark.parametrize("length", [2, 333])
def test_every_gradient_is_right(device, kind, length):
    case = Case(device, length, **kind)
    assert_right(case.gradients(), case.gradients(exact), 2 if length == 2 else 1)


@LAYERS
def test_compiled_and_checkpointed_calls_give_the_same_bits(device, kind):
    case = Case(device, 100, **kind)
    expected = case.gradients()

    def recomputed(**given):
        return checkpoint(mix, use_reentrant=False, **given)

    for function in torch.compile(mix, fullgraph=True, backend="aot_eager"), recomputed:
        torch.testing.assert_close(case.gradients(function), expected, rtol=0, atol=0)


def test_only_the_inputs_are_saved_and_no_samples_give_zeros(device):
    case, saved = Case(device, 0, **SHORT), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.shape) or each, lambda each: each):
        found = case.gradients()
    assert saved == [each.shape for each in case.inputs.values()]
    assert [(each.shape, bool(each.any())) for each in found.values()] == [(shape, False) for shape in saved]


def test_padding_may_hold_anything_and_a_nan_stays_in_its_channel(device):
    case = Case(device, 200, **MEDIUM)
    case.mask[1, 100] = True
    clean = case.gradients()
    case.inputs["z"][~case.mask] = case.grad_out[~case.mask] = torch.nan
    torch.testing.assert_close(case.gradients(), clean, rtol=0, atol=0)
    assert not clean["z"][~case.mask].any()
    case.grad_out[1, 100, 17] = torch.nan
    spoiled = case.gradients()
    assert {(int(row), int(column) // 3) for row, _, column in spoiled["z"].isnan().nonzero()} == {(1, 17)}
    assert torch.equal(spoiled["filter"][0], clean["filter"][0])


@pytest.mark.gpu
def test_one_gradient_alone_from_a_sequence_first_z_and_an_expanded_grad_out(device):
    case = Case(device, 150, **SHORT)
    case.inputs["z"] = case.inputs["z"].transpose(0, 1).contiguous().transpose(0, 1)
    case.grad_out = case.grad_out[:1, :1, :1].expand_as(case.grad_out)
    assert_right(case.gradients(names=["z"]), case.gradients(exact, ["z"]))


def test_a_state_and_a_second_derivative_are_refused(device):
    z, featurizer, taps = Case(device, 8, **SHORT).inputs.values()
    state = z.new_zeros(2, 96, 2), z.new_zeros(2, 32, 6)
    with pytest.raises(shapejit.Error, match="hyena_mixer has no backward while it updates recent"):
        mix(z.requires_grad_(), featurizer, taps, state=state).sum().backward()
    (first,) = torch.autograd.grad(mix(z, featurizer, taps).sum(), z, create_graph=True)
    with pytest.raises(shapejit.Error, match="hyena_mixer_backward has no backward"):
        first.sum().backward()


# With 4 samples, a chunk in zigzag is shorter than the featurizer's reach.
@pytest.mark.parametrize("zigzag", [True, False])
@pytest.mark.parametrize(
    "kind", [SHORT | {"dtype": F32}, pytest.param(LONG, marks=pytest.mark.gpu)], ids=["short", "long"]
)
def test_the_shares_of_two_ranks_add_up(device, kind, zigzag):
    def recomputed(**given):
        return checkpoint(mix, use_reentrant=False, **given)

    for length, function in (4, mix), (280, recomputed):
        case = Case(device, length, **kind)
        assert_right(case.across(device, 2, zigzag, function), case.gradients(exact))


@pytest.mark.gpu
def test_ranks_that_ask_for_different_gradients_fail(device):
    case = Case(device, 8, **SHORT | {"dtype": F32})
    results = on_ranks(2, device, lambda group: case.gradients(names=[None, ["filter"]][group.rank], group=group))
    assert all(isinstance(each.exception(), shapejit.Error) for each in results)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "kind",
    [
        {"taps": 7, "groups": 120},
        {"taps": 128, "groups": 120},
        {"taps": 128, "groups": 128, "dtype": F16},
        {"taps": 300, "groups": 1, "dtype": F32},
        {"modes": 16, "groups": 1920},
    ],
    ids=str,
)
def test_a_full_gpu_is_right_and_replays_in_a_graph(device, kind):
    case, graph = Case(device, 3001, channels=1920, **kind), torch.cuda.CUDAGraph()
    case.gradients()
    with torch.cuda.graph(graph):
        found = case.gradients()
    case.grad_out.normal_()
    graph.replay()
    assert_right(found, case.gradients(exact))
    torch.testing.assert_close(found, case.gradients(), rtol=0, atol=0)


@pytest.mark.gpu
def test_poles_that_barely_decay_hold_over_a_long_sequence(device):
    case = Case(device, 1 << 20, batch=1, **LONG)
    case.inputs["filter"] *= 1e-4
    assert_right(case.gradients(), case.gradients(exact))


@pytest.mark.gpu
def test_more_than_2_to_31_elements(device):
    case = Case(device, 1024, batch=1, channels=4096, taps=128, groups=256)
    case.inputs["z"], case.grad_out = case.inputs["z"].repeat(1, 520, 1), case.grad_out.repeat(1, 520, 1)
    found, last = case.gradients()["z"], case.gradients(times=slice(-2048, None))["z"]
    assert case.grad_out.numel() > 2**31
    assert_right({"z": found[:, -1024:]}, {"z": last[:, -1024:].double()}, 2)
