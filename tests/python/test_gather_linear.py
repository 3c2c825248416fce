import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import shapejit

TOLERANCE = {torch.float32: 1e-6, torch.bfloat16: 2.2e-3, torch.float16: 3e-4}


def inputs(device, r=4, b=12, h=32, k=56, dtype=torch.float32):
    x, weight, bias = torch.randn(r, b, h), torch.randn(k, r * h) / (r * h) ** 0.5, torch.randn(k)
    return [tensor.to(device, dtype) for tensor in (x, weight, bias)]


def reference(x, weight, bias=None):
    y = torch.cat(list(x.double()), dim=-1) @ weight.double().T
    return y if bias is None else y + bias.double()


def assert_matches(got, x, weight, bias=None):
    expected = reference(x, weight, bias)
    assert (got.shape, got.dtype, got.device) == (expected.shape, x.dtype, x.device)
    assert (got.double() - expected).norm() <= TOLERANCE[x.dtype] * expected.norm()


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_result_is_a_fresh_ordinary_tensor(device, dtype):
    x, weight, bias = inputs(device, dtype=dtype)
    y = shapejit.gather_linear(x, weight, bias)
    assert_matches(y, x, weight, bias)
    assert y.is_contiguous()
    assert y.data_ptr() != shapejit.gather_linear(x, weight, bias).data_ptr()
    y.resize_(10_000)  # a tensor rewrapped from DLPack cannot grow


def test_views_and_out(device):
    x, weight, _ = inputs(device, b=24, h=33)
    x, weight = x[:, ::2, 1:], weight[:, 4:].T.contiguous().T
    wide = torch.zeros(12, 60, device=device)
    out = wide[:, 2:58]
    assert shapejit.gather_linear(x, weight, out=out) is out
    assert_matches(out, x, weight)
    assert not wide[:, [0, 1, 58, 59]].any()


def test_misaligned_weights_as_mapped_from_a_file(device):
    x, weight, bias = inputs("cpu")
    mapped = torch.frombuffer(bytearray(b"." + weight.numpy().tobytes()), dtype=torch.float32, offset=1).view(56, 128)
    x, mapped, weight, bias = (each.to(device) for each in (x, mapped, weight, bias))
    assert_matches(shapejit.gather_linear(x, mapped, bias), x, weight, bias)


def test_empty_tensors(device):
    x, weight, bias = inputs(device, b=0)
    assert shapejit.gather_linear(x, weight, bias).shape == (0, 56)
    y = shapejit.gather_linear(torch.empty(4, 3, 0, device=device), torch.empty(56, 0, device=device), bias)
    assert torch.equal(y, bias.expand(3, 56))


def test_large_batches_use_workspace_from_pytorch(device):
    x, weight, bias = inputs(device, 2, 600, 256, 300)
    assert_matches(shapejit.gather_linear(x, weight, bias), x, weight, bias)


def test_a_shape_compiles_once(device):
    arguments = inputs(device, k=57)
    before = shapejit.stats()
    for _ in range(3):
        shapejit.gather_linear(*arguments)
    # A shared SHAPEJIT_TEST_CACHE may hold it already.
    assert shapejit.stats() in [{**before, source: before[source] + 1} for source in ("compiles", "disk_hits")]
    assert {"compiles", "disk_hits", "generic_launches"} <= before.keys()


@pytest.mark.parametrize(
    ("position", "spoil", "message"),
    [
        (
            1,
            lambda weight: weight[:, :120],
            r"weight is \[56, 120\], but must be \[56, 128\].* where x is \[4, 12, 32\]",
        ),
        (0, lambda x: x[0, 0], r"x is \[32\], but must be \[R, B, H\]"),
        (0, lambda x: x.double(), "x is f64, but must be f32, bf16 or f16"),
        (2, lambda bias: bias.half(), "bias is f16, but x is f32"),
        (0, lambda x: x.to(torch.complex64), "x is c64, but must be f32"),
        (1, lambda weight: weight.to("meta"), "weight must be a plain, strided tensor"),
        (1, lambda weight: weight.tolist(), "weight is a list, but must be a torch.Tensor"),
        (0, lambda x: None, "x is a NoneType"),
        (0, lambda x: 1, "x is an int"),
        (0, lambda x: torch.complex(x, x).conj().imag, "x is negated lazily"),
        pytest.param(
            1, lambda weight: weight.cpu(), "weight is on the host, but x is on cuda:0", marks=pytest.mark.gpu
        ),
    ],
)
def test_a_wrong_argument_is_named_and_the_next_call_works(device, position, spoil, message):
    arguments = inputs(device)
    wrong = [spoil(each) if i == position else each for i, each in enumerate(arguments)]
    with pytest.raises(shapejit.Error, match=message) as caught:
        shapejit.gather_linear(*wrong)
    assert isinstance(caught.value, ValueError)
    assert_matches(shapejit.gather_linear(*arguments), *arguments)


def test_importing_needs_neither_pytorch_nor_a_gpu():
    program = """
import sys, shapejit
assert "torch" not in sys.modules
try:
    shapejit.check()
except shapejit.Error as error:
    print(isinstance(error, ValueError), error)
"""
    environment = {**os.environ, "SHAPEJIT_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": "-1"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.startswith("False the NVIDIA driver")
    assert "SHAPEJIT_DEVICE=emulator" in printed


def test_gradients_equal_pytorchs(device):
    arguments = [each.requires_grad_() for each in inputs(device)]
    upstream = torch.randn(12, 56, device=device)
    got = torch.autograd.grad(shapejit.gather_linear(*arguments), arguments, upstream)
    torch.testing.assert_close(got, torch.autograd.grad(reference(*arguments).float(), arguments, upstream))


def test_out_never_drops_or_spoils_a_gradient(device):
    x, weight, bias = inputs(device)
    out = torch.ones(12, 56, device=device)
    with pytest.raises(shapejit.Error, match="cannot carry gradients"):
        shapejit.gather_linear(x, weight, bias.clone().requires_grad_(), out=out)
    product = (torch.ones_like(out, requires_grad=True) * out).sum()
    shapejit.gather_linear(x, weight, bias, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    with torch.inference_mode():
        assert_matches(shapejit.gather_linear(x, weight, bias, out=torch.empty_like(out)), x, weight, bias)


def test_threads_as_ranks(device):
    x, weight, bias = inputs(device, r=3)
    weight.requires_grad_()
    shapejit.check()

    def on_rank(group):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            with pytest.raises(ValueError, match="x is a str"):
                shapejit.gather_linear("x", weight, bias, group)
            y = shapejit.gather_linear(x[group.rank], weight, bias, group)
            shapejit.check()
            return y

    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(on_rank, shapejit.Group.threads(3)))
    for y in results:
        assert_matches(y, x, weight, bias)


def test_wrong_groups_are_refused(device):
    with pytest.raises(ValueError, match="group is 3"):
        shapejit.gather_linear(*inputs(device), 3)
    with pytest.raises(ValueError, match="init_process_group"):
        shapejit.Group()
    with pytest.raises(ValueError, match="heap_bytes is -1"):
        shapejit.Group.threads(2, heap_bytes=-1)


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [12, 4096])
def test_calls_are_ordered_on_the_current_stream(batch):
    x, weight, bias = inputs("cuda", b=batch, k=2048)
    late = torch.zeros_like(x)
    shapejit.gather_linear(late, weight, bias)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        late.copy_(x)
        y = shapejit.gather_linear(late, weight, bias)
        shapejit.check()
        assert torch.cuda.current_stream().query()
    assert_matches(y, x, weight, bias)


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [11, 5000])
def test_a_first_call_can_be_captured(batch):
    x, weight, bias = inputs("cuda", 3, batch, 200, 520, torch.bfloat16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = shapejit.gather_linear(x, weight, bias)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_matches(y, x, weight, bias)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    "shape",
    [
        (3, 4, 4096, 4096),
        (8, 12, 1024, 8192),
        (8, 32, 1024, 8192),
        (8, 8, 4096, 256),
        (4, 100, 512, 1000),
        (8, 2048, 1023, 4097),
    ],
)
def test_model_sized_shapes(shape, dtype):
    x, weight, bias = inputs("cuda", *shape, dtype)
    got, expected = shapejit.gather_linear(x, weight, bias), reference(x, weight, bias)
    # A long f32 sum loses more than one rounding, though far less than TF32's 3e-4.
    assert (got.double() - expected).norm() <= max(TOLERANCE[dtype], 3e-6) * expected.norm()


# Large enough that the operands are copied into rows that start on 16 bytes.
@pytest.mark.parametrize(("width", "outputs"), [(1001, 1051), (1024, 1027), (1001, 1056)])
def test_large_products_of_odd_sizes(device, width, outputs):
    x, weight, bias = (
        torch.randint(-2, 3, sizes, device=device).half()
        for sizes in [(2, 65, width), (outputs, 2 * width), (outputs + 1,)]
    )
    expected = torch.cat(list(x), -1).float() @ weight.float().T + bias[1:]
    for laid_out in (weight, weight.T.contiguous().T):
        assert torch.equal(shapejit.gather_linear(x, laid_out, bias[1:]), expected.half())
