"""A tracer that cannot see a kernel is refused: its graph would return memory that nothing has written."""

import ctypes

import pytest
import test_gather_linear as linear
import test_hyena_conv as hyena
import test_masks as masks
import test_rope_index as rope
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import shapejit
import shapejit.ops

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.:DeprecationWarning")

DOUBLE = "__global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }"
REFUSAL = "torch.jit.trace cannot record this call"


def arguments_of(op, device):
    logits, scores, last = masks.scene(5, device)
    return {
        "gather_linear": linear.inputs(device),
        "gather_masks": (logits, scores, None),
        "suppress_masks": (logits, scores, None, last),
        "mask_iou": (logits, logits),
        "hyena_conv": hyena.arguments(device, 64, 7),
        "rope_index": (*rope.prompts(device, 2, 30), *rope.SETTINGS),
    }[op]


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize(
    "op", ["gather_linear", "gather_masks", "suppress_masks", "mask_iou", "hyena_conv", "rope_index"]
)
def test_every_operator_refuses(device, op, gradient):
    first, *rest = arguments_of(op, device)
    first.requires_grad_(gradient and first.is_floating_point())
    with pytest.raises(shapejit.ArgumentError, match=f"{op}: {REFUSAL}"):
        torch.jit.trace(lambda x: getattr(shapejit, op)(x, *rest), first)


def test_out_is_refused_before_it_is_written(device):
    x, weight, bias = linear.inputs(device)
    out = torch.zeros_like(shapejit.gather_linear(x, weight, bias))
    with pytest.raises(shapejit.ArgumentError, match=REFUSAL):
        torch.jit.trace(lambda x: shapejit.gather_linear(x, weight, bias, out=out), x)
    assert not out.any()


@pytest.mark.parametrize("gradient", [False, True])
def test_the_module_refuses_and_still_runs_afterwards(device, gradient):
    layer, x = shapejit.nn.GatherLinear(4, 32, 56, device=device), torch.randn(4, 12, 32, device=device)
    with torch.set_grad_enabled(gradient), pytest.raises(shapejit.ArgumentError, match=REFUSAL):
        torch.jit.trace(layer, x)
    torch.testing.assert_close(layer(x), layer.proj(torch.cat(list(x), -1)), atol=1e-4, rtol=1e-4)


def test_a_custom_op_is_recorded(device):
    x, weight, bias = linear.inputs(device)
    traced = torch.jit.trace(lambda x: torch.ops.shapejit.gather_linear(x, weight, bias), x)
    assert torch.equal(traced(x + 1), shapejit.gather_linear(x + 1, weight, bias))


def test_a_template_refuses_both_tracers_but_not_a_mode_that_only_watches(device):
    kernel, x = shapejit.compile(DOUBLE, "twice"), torch.arange(4.0, device=device)

    def by_array(x):
        return kernel(x, shapejit.Output(4, x.dtype), grid=1, block=4)

    def by_address(x):
        y = torch.empty_like(x)
        kernel(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), grid=1, block=4)
        return y

    for function in (by_array, by_address):
        with pytest.raises(shapejit.ArgumentError, match=f"twice: {REFUSAL}"):
            torch.jit.trace(function, x)
        with pytest.raises(shapejit.ArgumentError, match=r"twice: make_fx and torch\.export cannot record"):
            make_fx(function)(x)
        with FlopCounterMode(display=False):
            assert function(x).tolist() == [0, 2, 4, 6]

    wrapped = torch.library.custom_op("jit_trace_test::twice", by_array, mutates_args=(), schema="(Tensor x) -> Tensor")
    for traced in (torch.jit.trace(lambda x: wrapped(x), x), make_fx(lambda x: wrapped(x))(x)):
        assert traced(x + 1).tolist() == [2, 4, 6, 8]


def test_a_barrier_refuses(device):
    (group,) = shapejit.Group.threads(1)

    def waits(x):
        group.barrier()
        return x + 1

    with pytest.raises(shapejit.ArgumentError, match=f"barrier: {REFUSAL}"):
        torch.jit.trace(waits, torch.ones(1, device=device))
