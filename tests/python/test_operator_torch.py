"""A user's operator under PyTorch's autograd, tracers and graphs, and in a pickle."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from own_operators import all_gather, make_scale, scale

import shapejit

ADD = "__global__ void add(int k, float* x, const float* by) { x[threadIdx.x] += by ? k * by[threadIdx.x] : k; }"
add = shapejit.operator("test.add", "k: int, x!: f32[n], by?: f32[n]", source=ADD, entry="add", grid=1, block="n")


@pytest.fixture
def compiled(device):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    return lambda function, **rest: torch.compile(function, fullgraph=True, backend=backend, **rest)


@pytest.fixture
def inputs(device):
    return [torch.randn(size, device=device, requires_grad=True) for size in [(2, 3, 71), 71]]


def test_the_declared_backward_runs_eagerly_and_compiled(inputs, compiled):
    expected = torch.autograd.grad((inputs[0] * inputs[1] * 2).sum(), inputs)
    for op in scale, compiled(scale):
        torch.testing.assert_close(torch.autograd.grad(op(*inputs, by=2.0).sum(), inputs), expected)


def test_a_backward_gets_the_outputs_that_it_names(inputs, compiled):
    op = make_scale("test.saved", backward=lambda grad, x, _w, _by, y: (grad * y / x, None, None))
    for call in op, compiled(op):
        (gradient,) = torch.autograd.grad(call(*inputs).sum(), inputs[0])
        torch.testing.assert_close(gradient, inputs[1].expand(2, 3, 71))


@pytest.mark.parametrize(
    ("backward", "message"), [(None, "test.other has no backward"), (lambda grad, *_: grad, "returned 1 values")]
)
def test_no_gradient_is_lost_silently(backward, message, inputs):
    with pytest.raises(shapejit.Error, match=message):
        make_scale("test.other", backward=backward)(*inputs).sum().backward()
    with pytest.raises(shapejit.ArgumentError, match="it updates x"):
        add(1, inputs[1].detach(), inputs[1] * 2)


def test_an_update_is_seen_by_autograd(inputs):
    saved = torch.ones_like(inputs[1])
    loss = (inputs[1] * saved).sum()
    add(1, saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_one_graph_serves_every_size_and_integer(device, compiled):
    def step(x, w, k):
        add(k, w, None)
        return scale(x, w)

    step = compiled(step, dynamic=True)
    for rows, k in (2, 3), (5, 4):
        x, w = torch.randn(rows, 7, 71, device=device), torch.ones(71, device=device)
        with torch.compiler.set_stance("default" if rows == 2 else "fail_on_recompile"):
            torch.testing.assert_close(step(x, w, k), x * (1 + k))
        assert w[0].item() == 1 + k


def test_a_compiled_call_is_refused_like_an_eager_one(inputs, compiled):
    with pytest.raises(shapejit.ArgumentError, match=r"w is \[70\]"):
        compiled(scale)(inputs[0], inputs[1][:70])


def test_a_collective_one_compiles(device, compiled):
    (group,) = shapejit.Group.threads(1, shared_bytes=16)
    x = torch.randn(4, device=device)
    assert torch.equal(compiled(lambda x: all_gather(x, group) * 2)(x), 2 * x[None])


class Scaled(torch.nn.Module):
    def __init__(self, w):
        super().__init__()
        self.op, self.w = scale, torch.nn.Parameter(w)

    def forward(self, x):
        return self.op(x, self.w, 2.0)


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_the_call(strict, inputs, tmp_path):
    x, w = (each.detach() for each in inputs)
    program = torch.export.export(Scaled(w), (x,), dynamic_shapes=[{0: torch.export.Dim("rows")}], strict=strict)
    torch.export.save(program, tmp_path / "model.pt2")
    x = x.repeat(2, 1, 1)
    torch.testing.assert_close(torch.export.load(tmp_path / "model.pt2").module()(x), x * w * 2)


@pytest.mark.gpu
def test_a_cuda_graph_replays_it():
    x, w = torch.randn(3, 71, device="cuda"), torch.randn(71, device="cuda")
    scale(x, w)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = scale(x, w, 2.0)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, x * w * 2)


def test_a_pickle_is_the_same_operator_in_the_process_that_made_it(inputs):
    assert pickle.loads(pickle.dumps(scale)) is scale
    assert pickle.loads(pickle.dumps(add)) is add
    assert copy.deepcopy(Scaled(inputs[1].detach())).op is scale


def test_a_pickle_works_in_another_process(device):
    local = make_scale("test.local", backward=lambda *_: (None,) * 3)
    program = f"""
import pickle, sys, torch
named, local = pickle.load(sys.stdin.buffer)
x = torch.ones(2, 71, device="{device}", requires_grad=True)
named(x, x[0].detach(), 3).sum().backward()
print(x.grad[0, 0].item(), local(x, x[0], 2)[0, 0].item())
local(x, x[0]).sum().backward()"""
    command = [sys.executable, "-c", f"import sys; sys.path.append({str(Path(__file__).parent)!r})" + program]
    done = subprocess.run(command, input=pickle.dumps((scale, local)), capture_output=True, timeout=120)
    assert done.stdout == b"3.0 2.0\n"
    assert b"could not be pickled with it" in done.stderr
