import itertools
import time

import pytest
import torch
from ranks import on_ranks

import shapejit

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
BOUNDS = {BF16: 2.6e-3, F16: 1e-3, F32: 1e-5}


def oracle(x1, x2, v, h, bias, *_):
    channels, length = x1.shape[1:]
    u = (x2 * v).double()
    taps = h[:, :length].double().repeat_interleave(channels // len(h), dim=0)
    size = 1 << (2 * length - 1).bit_length()
    y = torch.fft.irfft(torch.fft.rfft(u, size) * torch.fft.rfft(taps, size), size)[..., :length]
    if bias is not None:
        y += u * bias.double()[:, None]
    return (x1.double() * y).transpose(1, 2)


def arguments(device, length, taps, batch=1, channels=4, groups=2, dtype=BF16, filter_type=None):
    """Every other filter decays."""
    activations = [torch.randn(batch, channels, length, device=device, dtype=dtype) for _ in range(3)]
    h = torch.randn(groups, taps, device=device)
    h[::2] *= taps**-0.5
    h[1::2] *= torch.exp(-torch.arange(taps, device=device) / 20) / 3
    bias = torch.randn(channels, device=device)
    return *activations, h.to(filter_type or dtype), bias.to(filter_type or dtype), groups, channels // groups


def assert_within_bound(got, expected):
    """For each channel of each batch row."""
    assert got.shape == expected.shape
    assert ((got.double() - expected).norm(dim=1) / expected.norm(dim=1)).max() < BOUNDS[got.dtype]


@pytest.mark.parametrize("taps", [7, 128, 1200])
def test_each_method_is_within_the_bound(device, taps):
    args = arguments(device, 1000, taps, batch=2, filter_type=F32)
    got = shapejit.hyena_conv(*args)
    assert got.is_contiguous()
    assert got.dtype == BF16
    assert_within_bound(got, oracle(*args))


def test_flipped_taps_are_those_of_conv1d(device):
    x1, x2, v, h, _, groups, group_dim = arguments(device, 600, 7)
    weight = h.double().repeat_interleave(group_dim, 0)[:, None]
    y = torch.conv1d(torch.nn.functional.pad((x2 * v).double(), (6, 0)), weight, groups=4)
    assert_within_bound(shapejit.hyena_conv(x1, x2, v, h, None, groups, group_dim, flip_taps=True), (x1 * y).mT)


def test_views_of_one_projection_go_into_a_given_output(device):
    *_, h, bias, groups, group_dim = arguments(device, 600, 7)
    x1, x2, v = torch.randn(1, 600, 4, 3, device=device, dtype=BF16).mT.permute(2, 0, 3, 1)
    out = torch.empty(1, 4, 600, device=device, dtype=BF16).mT
    assert shapejit.hyena_conv(x1, x2, v, h, bias, groups, group_dim, out=out) is out
    assert_within_bound(out, oracle(x1, x2, v, h, bias))


@pytest.mark.parametrize("taps", [7, 600])
def test_two_ranks_in_zigzag_give_the_whole_result(device, taps):
    args = arguments(device, 600, taps, dtype=F32)

    def own(whole, axis, rank):
        chunks = whole.chunk(4, axis)
        return torch.cat([chunks[rank], chunks[3 - rank]], axis)

    def body(group):
        return shapejit.hyena_conv(*(own(x, 2, group.rank) for x in args[:3]), *args[3:], group)

    for rank, future in enumerate(on_ranks(2, device, body)):
        assert_within_bound(future.result(), own(oracle(*args), 1, rank))


def test_a_given_output_carries_no_gradient(device):
    args = arguments(device, 600, 7)
    args[3].requires_grad_()
    result = shapejit.hyena_conv(*args)
    with pytest.raises(ValueError, match="out= cannot carry gradients"):
        shapejit.hyena_conv(*args, out=torch.empty_like(result))
    with torch.no_grad():
        assert not shapejit.hyena_conv(*args).requires_grad


@pytest.mark.parametrize(
    ("index", "value", "words"),
    [
        (0, None, "x1"),
        (3, [1.0], "h"),
        (5, 3, "num_groups is 3 and group_dim is 2"),
        (5, 2.0, "num_groups is 2.0"),
        (6, 2**70, "group_dim is 1180591620717411303424"),
    ],
)
def test_wrong_arguments_are_value_errors_that_name_them(device, index, value, words):
    args = list(arguments(device, 600, 7))
    args[index] = value
    with pytest.raises(ValueError, match=f"hyena_conv: {words}"):
        shapejit.hyena_conv(*args)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("length", "dtype"), [(2**18, BF16), (2**18 + 1, F16), (999_983, F32), (2**20, BF16), (2**20 + 1, F32)]
)
def test_the_longest_sequences_are_within_the_bound(device, length, dtype):
    # Rounds begin and end in the middle of a group.
    for taps in (length, 7):
        args = arguments(device, length, taps, batch=3, channels=14, dtype=dtype, filter_type=F32)
        assert_within_bound(shapejit.hyena_conv(*args), oracle(*args))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [BF16, F16, F32])
@pytest.mark.parametrize("channels_last", [False, True])
def test_many_short_sequences_are_right(device, channels_last, dtype):
    """Only a large call gives a block many channels."""
    for length, taps, groups in itertools.product([5, 33, 129, 257, 601, 1025], [7, 100, 2000], [255, 2040]):
        args = list(arguments(device, length, taps, max(4096 // length, 2), 2040, groups, dtype, F32))
        if channels_last:
            args[:3] = (each.mT.contiguous().mT for each in args[:3])
        expected = oracle(*args)
        errors = (shapejit.hyena_conv(*args) - expected).norm(dim=(0, 1)) / expected.norm(dim=(0, 1))
        assert errors.max() < BOUNDS[dtype], (length, taps, groups)


@pytest.mark.gpu
@pytest.mark.parametrize(("length", "taps"), [(8192, 7), (8192, 128), (8192, 8192), (2**18, 2**18)])
def test_more_than_two_to_the_31_elements(device, length, taps):
    batch = 2**31 // (64 * length) + 1
    x1, x2, v, *filters = arguments(device, length, taps, batch=batch, channels=64, filter_type=F32)
    got = shapejit.hyena_conv(x1, x2, v, *filters)
    for row in (0, batch // 2, batch - 1):
        assert_within_bound(got[row, None], oracle(x1[row, None], x2[row, None], v[row, None], *filters))
    del x1, x2, v, got
    torch.cuda.empty_cache()


@pytest.mark.gpu
def test_a_thousand_random_lengths_compile_few_kernels_and_none_for_long(device):
    # No other test has these types, so all is compiled here.
    x1, x2, v, h, *rest = arguments(device, 65536, 65536, channels=16, dtype=F16, filter_type=BF16)
    before, slowest = shapejit.stats()["compiles"], 0.0
    for length in torch.randint(1, 65537, (1000,)).tolist():
        args = [whole[..., :length].contiguous() for whole in (x1, x2, v, h)]
        start = time.perf_counter()
        got = shapejit.hyena_conv(*args, *rest)
        slowest = max(slowest, time.perf_counter() - start)
        if length % 50 < 2 or length < 4096:
            expected = oracle(*args, *rest)
            assert (got - expected).norm() < BOUNDS[F16] * expected.norm()
    compiles = shapejit.stats()["compiles"] - before
    print(f"{compiles} kernels; the slowest call took {slowest:.2f} s")
    assert 10 <= compiles <= 40
    assert slowest < 4
