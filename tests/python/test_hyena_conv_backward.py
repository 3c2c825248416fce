"""hyena_conv's gradients, against autograd through the reference in f64."""

import itertools

import pytest
import torch
from ranks import on_ranks
from test_hyena_conv import BF16, F16, F32, arguments, oracle
from torch.utils.checkpoint import checkpoint

import shapejit

BOUNDS = {BF16: 5e-3, F16: 1e-3, F32: 1e-5}
NAMES = "x1", "x2", "v", "h", "bias"


def gradients(function, args, incoming, wanted=NAMES):
    leaves = [each.detach().requires_grad_(name in wanted) for name, each in zip(NAMES, args, strict=False)]
    return torch.autograd.grad(function(*leaves, *args[5:]), [each for each in leaves if each.requires_grad], incoming)


def exact(args, incoming, wanted=NAMES, function=oracle):
    return gradients(function, [each.double() for each in args[:5]], incoming.double(), wanted)


def noise_for(args):
    return torch.randn_like(args[0].mT, memory_format=torch.contiguous_format)


def assert_near(got, expected, dtype):
    """A few sums do not average their errors out."""
    for own, wanted in zip(got, expected, strict=True):
        assert own.shape == wanted.shape
        assert (own - wanted).norm() <= BOUNDS[dtype] * (1 if own.numel() > 100 else 3) * wanted.norm()


@pytest.mark.parametrize("taps", [7, 128, 1200])
def test_each_method_gives_any_choice_of_gradients(device, taps):
    args = arguments(device, 600, taps, batch=2, filter_type=F32)
    incoming = noise_for(args)
    for wanted in NAMES, *([name] for name in NAMES), ("x1", "h"), ("v", "bias"):
        got = gradients(shapejit.hyena_conv, args, incoming, wanted)
        assert [each.dtype for each in got] == [args[NAMES.index(name)].dtype for name in wanted]
        assert_near(got, exact(args, incoming, wanted), BF16)


@pytest.mark.parametrize("taps", [7, 600])
def test_views_of_one_projection_with_no_bias_under_a_sum(device, taps):
    """The gradient of a sum has strides of zero."""
    *_, h, _, groups, group_dim = arguments(device, 600, taps, channels=8, groups=8, filter_type=F32)
    z = torch.randn(1, 600, 3 * 8, device=device, dtype=BF16)

    def of_sum(function, z, h):
        leaves = z.requires_grad_(), h.requires_grad_()
        return torch.autograd.grad(function(*z.mT.chunk(3, 1), h, None, groups, group_dim).sum(), leaves)

    assert_near(of_sum(shapejit.hyena_conv, z, h), of_sum(oracle, z.detach().double(), h.detach().double()), BF16)


def test_flipped_taps_get_a_flipped_gradient(device):
    args = arguments(device, 600, 7, filter_type=F32)
    incoming = noise_for(args)
    got = gradients(lambda *given: shapejit.hyena_conv(*given, flip_taps=True), args, incoming)
    expected = exact(args, incoming, function=lambda x1, x2, v, h, bias: oracle(x1, x2, v, h.flip(1), bias))
    assert_near(got, expected, BF16)


def test_only_the_inputs_are_saved(device):
    args = arguments(device, 600, 7, filter_type=F32)
    result = shapejit.hyena_conv(*(each.requires_grad_() for each in args[:5]), *args[5:])
    assert [each.data_ptr() for each in result.grad_fn.saved_tensors] == [each.data_ptr() for each in args[:5]]


def checkpointed(function):
    return lambda *args: checkpoint(function, *args, use_reentrant=False)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("wanted", [NAMES, ("x2", "h")])
def test_compiled_and_checkpointed_calls_give_the_same_bits(device, backend, wanted):
    args = arguments(device, 600, 7, batch=2, filter_type=F32)
    incoming = noise_for(args)
    expected = gradients(shapejit.hyena_conv, args, incoming, wanted)
    torch.compiler.reset()
    for function in (
        checkpointed(shapejit.hyena_conv),
        torch.compile(shapejit.hyena_conv, backend=backend, fullgraph=True),
        torch.compile(checkpointed(shapejit.hyena_conv), backend=backend, fullgraph=True),
    ):
        assert all(map(torch.equal, gradients(function, args, incoming, wanted), expected))


def check_ranks(device, size, args, zigzag, sharded, transport="ipc", wrap=lambda function, rank: function):
    incoming = noise_for(args)

    def own(whole, axis, rank):
        chunks = whole.chunk(2 * size, axis)
        return torch.cat([chunks[rank], chunks[~rank]] if zigzag else chunks[2 * rank : 2 * rank + 2], axis)

    def body(group):
        def call(*given):
            return shapejit.hyena_conv(*given, group, zigzag, sharded_filter=sharded)

        parameters = [each.chunk(size)[group.rank] if sharded else each for each in args[3:5]]
        given = *(own(each, 2, group.rank) for each in args[:3]), *parameters, *args[5:]
        return gradients(wrap(call, group.rank), given, own(incoming, 1, group.rank))

    got = [rank.result() for rank in on_ranks(size, device, body, transport=transport, timeout=120)]
    expected = exact(args, incoming)
    for rank in range(size):
        assert_near(got[rank][:3], [own(each, 2, rank) for each in expected[:3]], args[0].dtype)
    parameters = [torch.cat(shares) if sharded else sum(shares) for shares in list(zip(*got, strict=True))[3:]]
    assert_near(parameters, expected[3:], args[0].dtype)


@pytest.mark.parametrize("taps", [7, 600])
@pytest.mark.parametrize(
    ("zigzag", "sharded", "transport"),
    [(True, False, "ipc"), (False, True, "ipc"), (True, True, "nccl"), (False, False, "nccl")],
)
def test_shares_of_whole_parameters_add_up_and_sharded_ones_are_whole(device, taps, zigzag, sharded, transport):
    if transport == "nccl" and device == "cuda":
        pytest.skip("NCCL takes no two ranks of one GPU and host")
    args = arguments(device, 600, taps, channels=6, groups=2 if sharded else 3, dtype=F32)
    check_ranks(device, 2, args, zigzag, sharded, transport)


def test_ranks_may_be_compiled_or_checkpointed(device):
    def wrap(function, rank):
        return torch.compile(function, backend="aot_eager", fullgraph=True) if rank == 0 else function

    args = arguments(device, 600, 7, dtype=F32)
    check_ranks(device, 2, args, True, False, wrap=wrap)
    check_ranks(device, 2, args, True, False, wrap=lambda function, _: checkpointed(function))


@pytest.mark.parametrize("taps", [7, 600])
def test_ranks_that_need_different_gradients_fail(device, taps):
    args = arguments(device, 300, taps, dtype=F32)

    def body(group):
        wanted = NAMES if group.rank == 0 else ["v"]
        gradients(lambda *given: shapejit.hyena_conv(*given, group), args, args[0].mT, wanted)

    assert all("made different calls" in str(rank.exception()) for rank in on_ranks(2, device, body))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [BF16, F16, F32])
@pytest.mark.parametrize("length", [33, 1000, 8191, 16384, 20000, 2**20 + 2])
@pytest.mark.parametrize("taps", [1, 16, 60, 200, None])
def test_any_length_filter_and_group(device, taps, length, dtype):
    for batch, groups in (1, 24), (3, 6):
        args = arguments(device, length, taps or length, batch, 24, groups, dtype, F32)
        incoming = noise_for(args)
        got = gradients(shapejit.hyena_conv, args, incoming)
        assert_near(got, exact(args, incoming), dtype)
        assert all(map(torch.equal, got, gradients(shapejit.hyena_conv, args, incoming)))


@pytest.mark.gpu
@pytest.mark.parametrize(("length", "taps"), [(4096, 7), (4096, 128), (4096, 4096), (40000, 40000)])
def test_four_ranks(device, length, taps):
    for zigzag, sharded in itertools.product([True, False], repeat=2):
        args = arguments(device, length, taps, 2, 24, 4 if sharded else 3, BF16, F32)
        check_ranks(device, 4, args, zigzag, sharded)


@pytest.mark.gpu
@pytest.mark.parametrize("taps", [7, 20000])
def test_a_graph_of_both_passes_follows_its_inputs(device, taps):
    args = arguments(device, 20000, taps, channels=24, groups=12, filter_type=F32)
    incoming, graph = noise_for(args), torch.cuda.CUDAGraph()
    gradients(shapejit.hyena_conv, args, incoming)
    with torch.cuda.graph(graph):
        got = gradients(shapejit.hyena_conv, args, incoming)
    for each in (*args[:5], incoming):
        each.copy_(each.flip(-1))
    graph.replay()
    assert_near(got, exact(args, incoming), BF16)


def test_the_tool_plans_long_filters_on_one_rank_and_across_ranks(tool):
    for ranks in "12":
        plans = tool("explain", "hyena_conv_backward", "D=64", "L=4096", "--ranks", ranks, "--arch", "90", "--json")
        assert plans["plans"]["90"][0]["name"] == "fused"
