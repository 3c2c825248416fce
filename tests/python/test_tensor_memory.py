"""Arrays that have sizes and a type, but no memory behind them, are refused by name and kind."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from kinds import kind_named
from ranks import on_ranks
from torch._subclasses.fake_tensor import FakeTensorMode

import shapejit
from shapejit.compat import sam3

pytestmark = pytest.mark.filterwarnings("ignore:.*(nested tensors|Sparse CSR|data pointer of FakeTensor)")

COPY = "__global__ void copy(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }"


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, like, offset=0):
        return torch.Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), offset, dtype=like.dtype, device=like.device
        )

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise NotImplementedError(func)


class Tagged(torch.Tensor):
    pass


def resized(like, offset, bytes_left):
    """A view of a flat buffer, as FSDP holds a parameter. `bytes_left` maps the buffer's size to its new one."""
    view = like.new_zeros(offset + like.numel())[offset:].view(like.shape)
    view.untyped_storage().resize_(bytes_left(view.untyped_storage().nbytes()))
    return view


def gapped(like):
    """Its storage would do for a contiguous tensor."""
    view = like.new_zeros(*like.shape, 2)[..., 0]
    view.untyped_storage().resize_(like.numel() * like.element_size())
    return view


def leaked(transform, like):
    seen = []
    transform(lambda each: seen.append(each) or each)(like)
    return seen[0]


KINDS = {
    "freed": (lambda t: resized(t, 0, lambda _: 0), "storage was freed"),
    "freed at an offset": (lambda t: resized(t, 4096, lambda _: 0), "storage was freed"),
    "a byte short": (lambda t: resized(t, 0, lambda size: size - 1), "storage was shrunk"),
    "a byte short at an offset": (lambda t: resized(t, 64, lambda size: size - 1), "storage was shrunk"),
    "short of its strides": (gapped, "storage was shrunk"),
    "wrapper": (Wrapper, "Wrapper, a wrapper subclass"),
    "wrapper at an offset": (lambda t: Wrapper(t, 4096), "Wrapper, a wrapper subclass"),
    "fake": (lambda t: FakeTensorMode().from_tensor(t), "FakeTensor"),
    "fake at an offset": (lambda t: FakeTensorMode().from_tensor(torch.stack([t, t])[1]), "FakeTensor"),
    "functional": (lambda t: leaked(torch.func.functionalize, t), "functional tensor"),
    "batched": (lambda t: leaked(torch.vmap, t[None]), "batched tensor"),
    "meta": (lambda t: t.to("meta"), "meta tensor"),
    "sparse": (lambda t: t.to_sparse(), "sparse_coo"),
    "nested": (lambda t: torch.nested.nested_tensor([t]), "nested tensor"),
    "zero": (lambda t: torch._efficientzerotensor(t.shape, dtype=t.dtype, device=t.device), "ZeroTensor"),
}


def calls(device):
    """Each function with good arrays, by the names that its errors give them."""

    def ones(*shape, dtype=torch.float32):
        return torch.ones(shape, dtype=dtype, device=device)

    def whole(*shape):
        return ones(*shape, dtype=torch.int64)

    def rope(**given):
        return shapejit.rope_index(
            **given, spatial_merge_size=1, image_token_id=7, video_token_id=8, vision_start_token_id=9,
            tokens_per_second=2, convention="qwen2.5-vl@5.27",
        )  # fmt: skip

    copy = shapejit.compile(COPY, "copy")
    wide = {"masks": ones(2, 4, 4).double(), "scores": ones(2).double()}  # which Python converts first
    return [
        (shapejit.gather_linear, {"x": ones(2, 5, 4), "weight": ones(3, 8), "bias": ones(3), "out": ones(5, 3)}),
        (
            lambda **given: shapejit.hyena_conv(**given, num_groups=2, group_dim=1),
            {name: ones(1, 2, 8) for name in ("x1", "x2", "v")}
            | {"h": ones(2, 3), "bias": ones(2), "out": ones(1, 8, 2)},
        ),
        (lambda **given: shapejit.gather_masks(**given, num_obj_per_gpu=None), wide),
        (
            lambda **given: shapejit.suppress_masks(**given, num_obj_per_gpu=None),
            wide | {"last_occluded": ones(2, dtype=torch.int16), "out": ones(2, 4, 4)},
        ),
        (shapejit.mask_iou, {"a": ones(2, 4, 4).double(), "b": whole(2, 4, 4)}),
        (
            rope,
            {name: whole(1, 6) for name in ("input_ids", "attention_mask", "token_types")}
            | {"image_grid_thw": whole(1, 3), "video_grid_thw": whole(1, 3), "second_per_grid_ts": ones(2)},
        ),
        (lambda **given: copy(*given.values(), grid=1, block=4), {"argument 1": ones(4), "argument 2": ones(4)}),
    ]


def refusal(function, *args, **kwargs):
    """The message, without a traceback through which pytest would print the tensors."""
    try:
        function(*args, **kwargs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "accepted"


def assert_refused(message, name, words):
    assert message.startswith("ArgumentError: ")
    assert f": {name} must be a plain, strided tensor" in message
    assert words in message


@pytest.mark.parametrize("kind", KINDS)
def test_every_argument_of_every_call_is_refused_by_name_and_kind(device, kind):
    make, words = KINDS[kind]
    for function, good in calls(device):
        for name in good:
            assert_refused(refusal(function, **good | {name: make(good[name])}), name, words)


@pytest.mark.parametrize("kind", ["freed at an offset", "wrapper", "meta"])
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("hooked", [False, True])
def test_the_layer_refuses_such_an_input(device, kind, autocast, hooked):
    make, words = KINDS[kind]
    layer, x = shapejit.nn.GatherLinear(2, 4, 3, device=device), torch.ones(2, 5, 4, device=device)
    if hooked:
        layer.proj.register_forward_hook(lambda *_: None)
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        assert_refused(refusal(layer, make(x)), "x", words)


@pytest.mark.parametrize("autocast", [False, True])
def test_the_layer_refuses_parameters_that_are_freed_or_not_loaded(device, autocast):
    layer, x = shapejit.nn.GatherLinear(2, 4, 3, device=device), torch.ones(2, 5, 4, device=device)
    layer.proj.weight.untyped_storage().resize_(0)
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        assert_refused(refusal(layer, x), "weight", "Parameter whose storage was freed")
        assert_refused(refusal(shapejit.nn.GatherLinear(2, 4, 3, device="meta"), x), "weight", "meta tensor")


@pytest.mark.parametrize(("name", "at"), [("scores", 1), ("last_occluded", 3)])
def test_the_sam3_extension_converts_nothing_that_is_freed(device, name, at):
    given = [torch.ones(2, 4, 4, device=device), torch.ones(2, 1, device=device), [2], torch.ones(2, device=device)]
    given[at] = resized(given[at], 4096, lambda _: 0)
    assert_refused(refusal(sam3.solution, *given, group=shapejit.Group.threads(1)[0]), name, "freed")


def test_transforms_are_refused_also_when_a_gradient_is_required(device):
    layer, x = shapejit.nn.GatherLinear(2, 4, 3, device=device), torch.ones(2, 5, 4, device=device)
    assert_refused(refusal(torch.vmap(layer), x[None]), "x", "batched tensor")
    assert_refused(refusal(torch.func.grad(lambda x: layer(x).sum()), x), "x", "gradient-tracking tensor")


def test_the_other_ranks_hear_of_it(device):
    def body(group):
        x = torch.ones(5, 4, device=device)
        x = Wrapper(x, 64) if group.rank == 0 else x
        shapejit.gather_linear(x, torch.ones(3, 8, device=device), None, group)

    first, second = (each.exception() for each in on_ranks(2, device, body))
    assert "wrapper subclass" in str(first)
    assert "refused" in str(second)


def test_a_dtensor_and_an_fsdp_parameter_between_uses(device, tmp_path):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    if not hasattr(getattr(torch, device).Stream, "record_event"):
        pytest.skip("this PyTorch's FSDP needs a GPU")
    dist.init_process_group("gloo", init_method=f"file://{tmp_path / 'store'}", rank=0, world_size=1)
    try:
        layer, x = shapejit.nn.GatherLinear(2, 4, 3, device=device), torch.randn(2, 5, 4, device=device)
        expected, gathered = layer(x), []
        fully_shard(layer, mesh=init_device_mesh(device, (1,)), reshard_after_forward=True)
        layer.register_forward_pre_hook(lambda module, _: gathered.append(module.proj.weight))
        torch.testing.assert_close(layer(x), expected)
        layer.reshard()
        assert_refused(refusal(shapejit.gather_linear, x, layer.proj.weight), "weight", "DTensor")
        assert_refused(refusal(shapejit.gather_linear, x, gathered[0]), "weight", "storage was freed")
    finally:
        dist.destroy_process_group()


def test_subclasses_with_memory_views_that_just_fit_and_empty_tensors_work(device):
    x, weight = torch.randn(2, 5, 4, device=device), torch.randn(3, 8, device=device)
    at_the_end = torch.cat([weight.new_zeros(7), weight.flatten()])[7:].view(3, 8)
    for each in (torch.nn.Parameter(weight), weight.as_subclass(Tagged), at_the_end, weight[:1].expand(3, 8)):
        torch.testing.assert_close(shapejit.gather_linear(x, each), torch.cat(list(x), 1) @ each.T)
    empty = x[:, 5:]
    x.untyped_storage().resize_(0)
    assert shapejit.gather_linear(empty, weight).shape == (0, 3)


def test_a_deleted_or_donated_jax_array(device):
    put = kind_named("jax", device).put
    jax = pytest.importorskip("jax")
    x, deleted, donated = (put(np.ones(shape, "float32")) for shape in ((2, 5, 4), (3, 8), (3, 8)))
    donated = donated + 0  # memory of JAX's own, which it can reuse
    deleted.delete()
    jax.jit(lambda each: each + 1, donate_argnums=0)(donated)
    for weight in (deleted, donated):
        assert "weight is a jax.Array that cannot be used: it was deleted, or donated" in refusal(
            shapejit.gather_linear, x, weight
        )


def test_a_numpy_array_whose_file_was_closed(device, tmp_path):
    x = kind_named("numpy", device).put(np.ones((2, 5, 4), "float32"))
    mapped = np.memmap(tmp_path / "weight", "float32", "w+", shape=(4, 8))
    weight = mapped[1:]
    assert shapejit.gather_linear(x, weight).shape == (5, 3)
    mapped._mmap.close()
    assert "weight is a numpy.ndarray that cannot be used: the file" in refusal(shapejit.gather_linear, x, weight)


@pytest.mark.gpu
def test_a_cupy_array_at_a_null_address():
    cupy = pytest.importorskip("cupy")
    nothing = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(0, 96, None, 0), 0)
    x, weight = cupy.ones((2, 5, 4), "float32"), cupy.ndarray((3, 8), "float32", nothing)
    assert "weight is a cupy.ndarray at a null address" in refusal(shapejit.gather_linear, x, weight)
