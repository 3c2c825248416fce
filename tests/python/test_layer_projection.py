"""GatherLinear gives what its `proj` gives, whatever has been done to that."""

import copy

import pytest
import torch
from ranks import on_ranks
from torch.nn.modules import module as modules
from torch.nn.utils import parametrizations, prune
from torch.testing._internal.two_tensor import TwoTensor

import shapejit

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|global hooks|backward hook|Sparse CSR)")


class LowRank(torch.nn.Module):
    """Like a LoRA layer, it shows its base's parameters as its own."""

    def __init__(self, base):
        super().__init__()
        self.base = base
        self.down = torch.nn.Linear(base.in_features, 2, device=base.weight.device)
        self.up = torch.nn.Linear(2, base.out_features, device=base.weight.device)

    weight = property(lambda self: self.base.weight)
    bias = property(lambda self: self.base.bias)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


class Doubling(torch.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Scaled(torch.Tensor):
    """Like a quantised weight, it means something other than what it stores."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs or {})
        return 3 * result if func is torch.nn.functional.linear else result


def scale_weight(layer):
    weight = layer.proj.weight.detach()
    del layer.proj.weight
    layer.proj.weight = weight.as_subclass(Scaled)


def replace_forward(layer):
    proj = layer.proj
    proj.forward = lambda x: torch.nn.functional.linear(x, proj.weight).tanh()


def doubled(_module, gradients, *_):
    return tuple(None if each is None else 2 * each for each in gradients)


def on_linear(hook):
    return lambda module, *rest: hook(module, *rest) if isinstance(module, torch.nn.Linear) else None


CHANGES = {
    "forward hook": lambda layer: layer.proj.register_forward_hook(lambda _, args, y: y + args[0][:, :3]),
    "pre-hook": lambda layer: layer.proj.register_forward_pre_hook(lambda _, args: args[0].flip(1)),
    "backward hook": lambda layer: layer.proj.register_full_backward_hook(doubled),
    "backward pre-hook": lambda layer: layer.proj.register_full_backward_pre_hook(doubled),
    "global hook": lambda _: modules.register_module_forward_hook(on_linear(lambda _, args, y: y + 1)),
    "global pre-hook": lambda _: modules.register_module_forward_pre_hook(on_linear(lambda _, args: args[0] + 1)),
    "global backward hook": lambda _: modules.register_module_full_backward_hook(on_linear(doubled)),
    "global backward pre-hook": lambda _: modules.register_module_full_backward_pre_hook(on_linear(doubled)),
    "low rank": lambda layer: setattr(layer, "proj", LowRank(layer.proj)),
    "no weight": lambda layer: setattr(layer, "proj", torch.nn.Sequential(layer.proj, torch.nn.ReLU())),
    "subclass": lambda layer: setattr(layer.proj, "__class__", Doubling),
    "own forward": replace_forward,
    "pruned": lambda layer: prune.l1_unstructured(layer.proj, "weight", 0.5),
    "weight_norm": lambda layer: torch.nn.utils.weight_norm(layer.proj),
    "parametrised": lambda layer: parametrizations.weight_norm(layer.proj),
    "weight subclass": scale_weight,
}


@pytest.fixture
def layer(device):
    torch.compiler.reset()
    return shapejit.nn.GatherLinear(2, 4, 3, device=device)


@pytest.fixture
def x(device):
    return torch.randn(2, 5, 4, device=device, requires_grad=True)


@pytest.fixture
def changed(layer, change, monkeypatch):
    monkeypatch.setattr(modules, "_global_is_full_backward_hook", None)  # which removing a hook leaves set
    handle = CHANGES[change](layer)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(1.5)  # as an optimiser would, so that a weight which a hook computes is stale
    yield layer
    if isinstance(handle, torch.utils.hooks.RemovableHandle):
        handle.remove()


def with_gradients(y, *inputs):
    return y, torch.autograd.grad(y.float().square().sum(), inputs, allow_unused=True)


def assert_as_proj(function, layer, x):
    inputs = x, *layer.parameters()
    got = with_gradients(function(x), *inputs)
    torch.testing.assert_close(got, with_gradients(layer.proj(torch.cat(list(x), 1)), *inputs))


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_results_and_gradients_are_the_projections_own(changed, x, device, autocast):
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        assert_as_proj(changed, changed, x)


# PyTorch compiles a module with a backward hook only with a break in the graph, and cannot compile Scaled.
@pytest.mark.parametrize("change", [change for change in CHANGES if change != "weight subclass"])
def test_compiled_too(changed, x, change):
    whole = "backward" not in change
    assert_as_proj(torch.compile(lambda x: changed(x), fullgraph=whole, backend="aot_eager"), changed, x)


def test_a_weight_that_is_a_wrapper_subclass_compiled_or_not(layer, x):
    weight = layer.proj.weight.detach()
    layer.proj.weight = torch.nn.Parameter(TwoTensor(weight, 2 * weight))
    expected = layer.proj(torch.cat(list(x), 1))
    for function in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        got = function(x)
        torch.testing.assert_close((got.a, got.b), (expected.a, expected.b))


def test_a_forward_that_was_replaced_for_every_linear(layer, x, monkeypatch):
    original = torch.nn.Linear.forward
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda self, x: original(self, x) + 1)
    assert_as_proj(layer, layer, x)


def test_a_sparse_weight(layer, x):
    expected = layer(x)
    layer.proj.weight = torch.nn.Parameter(layer.proj.weight.detach().to_sparse_csr())
    torch.testing.assert_close(layer(x), expected)


def test_dynamic_quantisation():
    layer, x = shapejit.nn.GatherLinear(2, 4, 3), torch.randn(2, 5, 4)
    quantised = torch.ao.quantization.quantize_dynamic(layer, {torch.nn.Linear})
    assert type(quantised.proj) is not torch.nn.Linear
    assert torch.equal(quantised(x), quantised.proj(torch.cat(list(x), 1)))


def test_only_a_plain_projection_is_fused(layer, x):
    def fused():
        graphs = []
        torch.compiler.reset()
        torch.compile(layer, fullgraph=True, backend=lambda graph, _: graphs.append(graph.code) or graph)(x)
        return "GatherLinear" in type(layer(x).grad_fn).__name__, "shapejit.gather_linear" in graphs[0]

    assert fused() == (True, True)
    with layer.proj.register_forward_hook(lambda *_: None):
        assert fused() == (False, False)
    assert fused() == (True, True)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_wrong_input_is_refused_as_by_the_fused_layer(layer, x, compiled):
    layer.proj.register_forward_hook(lambda *_: None)
    function = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    with pytest.raises(shapejit.ArgumentError, match=r"x is \[5, 4\], but must be \[R, B, H\]"):
        function(x[0].detach())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_ranks_gather_exactly_and_get_their_parameters_gradients(layer, device, dtype):
    shards = torch.randn(2, 5, 4, device=device).to(dtype)
    shards[0, 1, 2], shards[1, 1, 0], shards[1, 3, 3] = float("inf"), float("nan"), -float("inf")
    joined, seen = torch.cat(list(shards), 1), []
    layer.to(dtype).proj.register_forward_pre_hook(lambda _, args: seen.append(args[0]) or args[0].nan_to_num(0, 1, -1))

    def body(group):
        mine = copy.deepcopy(layer)
        mine.group = group
        return with_gradients(mine(shards[group.rank]), *mine.parameters())

    results = [each.result() for each in on_ranks(2, device, body)]
    torch.testing.assert_close(seen, [joined] * 2, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(results, [with_gradients(layer.proj(joined), *layer.parameters())] * 2)


def test_a_compiled_rank_and_an_eager_one(layer, x, device):
    layer.proj = LowRank(layer.proj)

    def body(group):
        mine = copy.deepcopy(layer)
        mine.group = group
        function = torch.compile(mine, fullgraph=True, dynamic=True, backend="aot_eager") if group.rank == 0 else mine
        return [function(x.detach()[group.rank, :rows].clone()) for rows in (5, 3)]

    torch.compile(layer, backend="aot_eager")(x)  # the first compile of a process outlasts the group's timeout
    expected = layer.proj(torch.cat(list(x), 1))
    for rank in on_ranks(2, device, body):
        torch.testing.assert_close(rank.result(), [expected, expected[:3]])


def test_a_shard_gets_its_gradient_from_all_ranks(layer, x, device):
    layer.proj.register_forward_hook(lambda *_: None)

    def body(group):
        mine = copy.deepcopy(layer)
        mine.group, mine.shards = group, group.size
        shard = x[group.rank] if group.size == 2 else torch.cat(list(x), 1)
        return with_gradients(mine(shard), x)

    of_x = sum(rank.result()[1][0] for rank in on_ranks(2, device, body))
    torch.testing.assert_close(of_x, 2 * with_gradients(layer(x), x)[1][0])
    torch.testing.assert_close(on_ranks(1, device, body)[0].result(), with_gradients(layer(x), x))


def test_ranks_that_disagree_on_fusing_all_fail(layer, x, device):
    def body(group):
        mine = copy.deepcopy(layer)
        mine.group = group
        if group.rank == 0:
            mine.proj.register_forward_hook(lambda *_: None)
        mine(x.detach()[group.rank])

    assert all(isinstance(rank.exception(), shapejit.Error) for rank in on_ranks(2, device, body))
