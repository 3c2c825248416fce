import itertools

import pytest
import torch
from ranks import on_ranks

import shapejit

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
LIMITS = {BF16: 2.6e-3, F16: 1e-3, F32: 1e-5}
LAYERS = pytest.mark.parametrize("taps", [7, 128, 0], ids=["short", "medium", "long"])


class Layer:
    """One of Evo 2's mixers. No taps means 16 modes."""

    def __init__(self, device, taps, channels=32, dtype=BF16):
        self.device, self.channels, self.dtype, self.depth = device, channels, dtype, taps - 1 if taps else 16
        self.featurizer, self.skip = self.noise(3 * channels, 3) * 0.6, self.noise(channels)
        log_poles = -(10 ** (-5 * torch.rand(channels, 16, device=device)))
        modes = log_poles, torch.randn_like(log_poles) * (-log_poles / 8).sqrt()
        self.filter = self.noise(channels // 16, taps) * taps**-0.5 if taps else modes

    def noise(self, *sizes):
        return torch.randn(sizes, device=self.device).to(self.dtype)

    def z(self, length, batch=1):
        return self.noise(batch, length, 3 * self.channels)

    def state(self, batch=1):
        sizes = (3 * self.channels, 2), (self.channels, self.depth)
        return tuple(torch.zeros(batch, *each, device=self.device) for each in sizes)

    def __call__(self, z, **more):
        return shapejit.hyena_mixer(z, self.featurizer, self.filter, self.skip, **more)

    def exact(self, z, mask=None):
        length, keep = z.shape[1], 1 if mask is None else mask[..., None]
        padded = torch.nn.functional.pad(z.double() * keep, (0, 0, 2, 0))
        features = sum(padded[:, i : i + length] * self.featurizer[:, i].double() for i in range(3)) * keep
        gate, u = features[..., 0::3], features[..., 1::3] * features[..., 2::3]
        if isinstance(self.filter, tuple):
            lags = torch.arange(length, device=self.device)
            modes = zip(*(each.double().T[..., None] for each in self.filter), strict=True)
            h = sum(residue * (log_pole * lags).exp() for log_pole, residue in modes)
        else:
            h = self.filter.double().repeat_interleave(16, 0)[:, :length]
        spectrum = torch.fft.rfft(u, 2 * length, 1) * torch.fft.rfft(h.T, 2 * length, 0)
        return gate * (torch.fft.irfft(spectrum, 2 * length, 1)[:, :length] + self.skip.double() * u)


def worst_channel(got, expected):
    return float(((got - expected).norm(dim=(0, 1)) / expected.norm(dim=(0, 1))).max())


@LAYERS
def test_any_split_gives_the_result_of_one_call(device, taps):
    layer = Layer(device, taps, dtype=F32)
    z, state, whole = layer.z(400, 2), layer.state(2), layer.state(2)
    edges = [0, 1, 2, 3, 5, 5, 6, 140, 141, 170, 400]
    pieces = [layer(z[:, a:b], state=state) for a, b in itertools.pairwise(edges)]
    assert worst_channel(torch.cat(pieces, 1), layer.exact(z)) < LIMITS[F32]
    layer(z, state=whole)
    torch.testing.assert_close(state, whole, rtol=1e-4, atol=1e-4)


@LAYERS
@pytest.mark.parametrize("dtype", LIMITS, ids=str)
def test_each_channel_is_accurate_though_the_filter_cancels_a_large_mean(device, taps, dtype):
    layer = Layer(device, taps, dtype=dtype)
    layer.featurizer, layer.skip = layer.featurizer.abs() / 10 + 0.01, layer.skip * 0
    if taps:
        layer.filter = layer.filter.float() - layer.filter.float().mean(1, keepdim=True)
    z = layer.z(1500) + (10 if dtype == F32 else 50)
    assert worst_channel(layer(z), layer.exact(z)) < LIMITS[dtype]


@pytest.mark.parametrize("dtype", [F32, pytest.param(BF16, marks=pytest.mark.gpu)], ids=str)
def test_poles_that_barely_decay_hold_over_a_long_sequence(device, dtype):
    length, layer = 1 << (20 if device == "cuda" else 15), Layer(device, 0, 16, dtype)
    layer.filter = layer.filter[0] * 1e-4, layer.filter[1].abs()
    z, state = layer.z(length) + 10, layer.state()
    expected = layer.exact(z)
    assert worst_channel(layer(z), expected) < LIMITS[dtype]
    in_chunks = [layer(chunk, state=state) for chunk in z.split(length // 100, 1)]
    assert worst_channel(torch.cat(in_chunks, 1), expected) < LIMITS[dtype]


@LAYERS
def test_sequence_first_with_padding_that_holds_garbage(device, taps):
    layer = Layer(device, taps)
    z, mask = layer.z(2, 600).transpose(0, 1), torch.rand(2, 600, device=device) > 0.2
    out = torch.empty(600, 2, 32, device=device, dtype=BF16).transpose(0, 1)
    expected = layer.exact(z, mask)
    z[~mask] = torch.nan
    assert layer(z, mask=mask, out=out) is out
    assert worst_channel(out, expected) < LIMITS[BF16]


@LAYERS
def test_a_nan_stays_in_its_channel_and_row(device, taps):
    layer = Layer(device, taps)
    z = layer.z(500, 2)
    clean = layer(z)
    z[1, 300, 3 * 17 + 1] = torch.nan
    changed = (layer(z) != clean).nonzero()
    assert {(int(row), int(channel)) for row, _, channel in changed} == {(1, 17)}
    assert 300 - 16 < changed[:, 1].min() <= 300


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        ("z", lambda z: z[..., 1:], r"z is \[1, 9, 95\], but must be \[B, L, 3\*D\]"),
        ("featurizer", lambda w: w[3:], r"featurizer is \[93, 3\], but must be \[96, 3\]"),
        ("featurizer", lambda w: w.repeat(1, 2), "with 1 to 4 taps"),
        ("filter", lambda f: (f[0][:5], f[1][:5]), "log_poles is .* must divide the 32 channels"),
        ("filter", lambda f: (f[0].bfloat16(), f[1]), "log_poles is bf16, but must be f32"),
        ("filter", lambda f: (f[0], f[1][:, :8]), r"residues is \[32, 8\], but must be \[32, 16\]"),
        ("filter", lambda f: (*f, f[0]), "filter is a tuple, but must be a torch.Tensor"),
        ("skip", lambda skip: skip.double(), "skip is f64"),
        ("flip_taps", lambda _: True, "no taps to flip"),
        ("state", lambda state: state[0], "only one of recent and inner"),
        ("state", lambda state: (state[0], state[1].half()), "inner is f16, but .* must be f32"),
        ("state", lambda state: (state[0], state[1][..., 1:]), r"inner is \[1, 32, 15\], but must be \[1, 32, 16\]"),
        ("state", lambda state: (state[1].view(-1)[:192].view(1, 96, 2), state[1]), "inner overlaps recent"),
    ],
)
def test_a_refused_call_names_its_argument_and_leaves_the_state(device, name, wrong, message):
    layer = Layer(device, 0)
    state = tuple(each + 1 for each in layer.state())
    given = {
        "z": layer.z(9),
        "featurizer": layer.featurizer,
        "filter": layer.filter,
        "skip": layer.skip,
        "state": state,
    }
    with pytest.raises(shapejit.ArgumentError, match=message):
        shapejit.hyena_mixer(**given | {name: wrong(given.get(name))})
    assert all((each == 1).all() for each in state)


def test_the_state_stays_when_another_rank_refuses(device):
    layer = Layer(device, 7)
    z, states = layer.z(8), [tuple(each + 1 for each in layer.state()) for _ in range(2)]
    results = on_ranks(2, device, lambda group: layer(z[..., group.rank :], state=states[group.rank], group=group))
    assert all(isinstance(each.exception(), shapejit.Error) for each in results)
    assert all((each == 1).all() for state in states for each in state)


def test_compiled_calls_update_the_state_and_gradients_are_refused(device):
    layer = Layer(device, 0)
    z, eager, traced = layer.z(30), layer.state(), layer.state()
    compiled = torch.compile(lambda z, state: layer(z, state=state), fullgraph=True, backend="aot_eager")
    for piece in z.split([28, 1, 1], 1):
        assert torch.equal(compiled(piece, traced), layer(piece, state=eager))
    assert all(map(torch.equal, traced, eager))
    assert eager[1].any()
    with pytest.raises(shapejit.Error, match="hyena_mixer has no backward while it updates recent"):
        compiled(z.requires_grad_(), traced).sum().backward()


@pytest.mark.gpu
@LAYERS
def test_a_step_replays_in_a_graph(device, taps):
    layer = Layer(device, taps)
    z, state, graph = layer.z(600), layer.state(), torch.cuda.CUDAGraph()
    token = z[:, :1].clone()
    with torch.cuda.graph(graph):
        out = layer(token, state=state)
    results = []
    for each in z.split(1, 1):
        token.copy_(each)
        graph.replay()
        results.append(out.clone())
    assert worst_channel(torch.cat(results, 1), layer.exact(z)) < LIMITS[BF16]


@pytest.mark.gpu
@LAYERS
def test_more_than_2_to_31_elements(device, taps):
    layer = Layer(device, taps, 4096)
    z = layer.z(1024).repeat(1, 520, 1)
    out, state = layer(z), layer.state()
    for chunk in z.split(1 << 16, 1):
        last = layer(chunk, state=state)
    assert out.numel() > 2**31
    assert worst_channel(out[:, -last.shape[1] :].double(), last.double()) < 2 * LIMITS[BF16]
