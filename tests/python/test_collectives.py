"""all_gather and reduce_scatter, and the gradients of gather_linear across ranks."""

import pytest
import torch
from ranks import on_ranks
from torch.utils.checkpoint import checkpoint

import shapejit


def in_order(shards):
    total = torch.zeros_like(shards[0], dtype=torch.float32)
    for shard in shards:
        total += shard
    return total.to(shards.dtype)


def results_of(ranks):
    return [each.result() for each in ranks]


@pytest.mark.parametrize(("dtype", "width"), [(torch.bfloat16, 16), (torch.float32, 5)])
def test_one_rank(device, dtype, width):
    x = torch.randn(3, 7, 2 * width, device=device).to(dtype)[..., width:].requires_grad_()
    for function, plain in [
        (shapejit.all_gather, lambda x: torch.cat(list(x), 1)),
        (shapejit.reduce_scatter, in_order),
    ]:
        got, expected = function(x), plain(x)
        assert torch.equal(got, expected)
        incoming = torch.randn_like(got)
        assert torch.equal(*(torch.autograd.grad(y, x, incoming)[0] for y in (got, expected)))
        assert function(x[:, :0]).shape == expected[:0].shape


@pytest.mark.parametrize("transport", ["ipc", "nccl"])
def test_ranks_with_different_layouts_in_several_pieces(device, transport):
    if transport == "nccl" and device == "cuda":
        pytest.skip("NCCL takes no two ranks of one GPU and host")
    x = torch.randn(2, 300, 2 * 64, device=device).bfloat16()

    def body(group):
        mine = x[group.rank] if group.rank == 0 else x[1].T.contiguous().T
        return shapejit.all_gather(mine, group), shapejit.reduce_scatter(mine, group)

    for rank, (joined, summed) in enumerate(results_of(on_ranks(2, device, body, transport=transport))):
        assert torch.equal(joined, torch.cat(list(x), 1))
        assert torch.equal(summed, in_order(x).chunk(2, 1)[rank])


def test_an_operator_with_no_backward_across_ranks_says_so(device):
    def body(group):
        masks = torch.ones(1, 4, device=device, requires_grad=True)
        shapejit.gather_masks(masks, None, [1, 1], group)[0].sum().backward()

    assert all("has no backward across ranks" in str(rank.exception()) for rank in on_ranks(2, device, body))


def test_columns_that_do_not_split_are_refused(device):
    for rank in on_ranks(2, device, lambda group: shapejit.reduce_scatter(torch.ones(3, 5, device=device), group)):
        assert "x is [3, 5], but its columns must split evenly over 2 ranks" in str(rank.exception())


@pytest.mark.parametrize("mode", ["eager", "compiled", "checkpointed"])
def test_the_gradients_of_gather_linear_are_those_of_the_sum_of_all_ranks_losses(device, mode):
    """Rank 1 is never compiled, and has weights of another size."""
    x = torch.randn(2, 12, 32, device=device)
    weights, biases = torch.randn(64, 64, device=device).split(56), torch.randn(64, device=device).split(56)
    incoming = torch.randn(12, 64, device=device).split(56, 1)

    def gradients(function, dtype, x, weights, biases, incoming):
        inputs = [each.to(dtype).detach().requires_grad_() for each in (x, *weights, *biases)]
        outputs = [function(inputs[0], *inputs[1 + at :: len(weights)]) for at in range(len(weights))]
        return torch.autograd.grad(outputs, inputs, [each.to(dtype) for each in incoming])

    def body(group):
        def call(*args):
            return shapejit.gather_linear(*args, group)

        versions = {
            "compiled": torch.compile(call, backend="aot_eager", fullgraph=True),
            "checkpointed": lambda *args: checkpoint(call, *args, use_reentrant=False, early_stop=False),
        }
        function = versions.get(mode, call) if group.rank == 0 or mode == "checkpointed" else call
        own = slice(group.rank, group.rank + 1)
        return gradients(function, torch.float32, x[group.rank], weights[own], biases[own], incoming[own])

    def plain(x, weight, bias):
        return torch.cat(list(x), 1) @ weight.T + bias

    of_x, *of_parameters = gradients(plain, torch.float64, x, weights, biases, incoming)
    for rank, got in enumerate(results_of(on_ranks(2, device, body, timeout=120))):
        expected = [of_x[rank], *of_parameters[rank::2]]
        torch.testing.assert_close(list(got), [each.float() for each in expected], atol=1e-4, rtol=1e-4)
