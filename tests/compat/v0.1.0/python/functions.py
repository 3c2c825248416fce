"""The functions and classes of `shapejit`, by position and by keyword."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from common import (
    DEVICE,
    IMAGE,
    POSITIONS,
    START,
    VIDEO,
    default_process_group,
    hyena_case,
    linear_case,
    masks_case,
    on_ranks,
    raises,
    rope_case,
    same,
    tensor,
)

import shapejit


def linear():
    (x, weight, bias), expected = linear_case()
    same(shapejit.gather_linear(x, weight, bias, None), expected)
    same(shapejit.gather_linear(x, weight), expected - bias)
    out = torch.empty_like(expected)
    assert shapejit.gather_linear(x=x, weight=weight, bias=bias, group=None, out=out) is out
    same(out, expected)
    with raises(shapejit.ArgumentError):
        shapejit.gather_linear(x, bias)
    if DEVICE == "cpu":
        got = shapejit.gather_linear(x.numpy(), weight.numpy(), bias.numpy())
        assert isinstance(got, np.ndarray)
        assert got.tolist() == expected.tolist()


def rope():
    ids, images, videos, seconds, mask, *settings = case = rope_case()
    by_keyword = shapejit.rope_index(
        input_ids=ids,
        image_grid_thw=images.tolist(),
        video_grid_thw=videos.tolist(),
        second_per_grid_ts=[1.5],
        attention_mask=mask,
        spatial_merge_size=2,
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        vision_start_token_id=START,
        tokens_per_second=2,
        convention="qwen2.5-vl",
        token_types=None,
        check=True,
    )
    for positions, deltas in (shapejit.rope_index(*case), by_keyword):
        assert (positions.tolist(), deltas.tolist(), positions.dtype) == (POSITIONS, [[1]], torch.int64)
    types = (ids == IMAGE) + 2 * (ids == VIDEO)
    positions, deltas = shapejit.rope_index(*case, convention="qwen2.5-vl@5.27", token_types=types)
    assert (positions[0].tolist(), deltas.tolist()) == ([[0, 0, 1, 1, 3, 4, 7, 8]], [[2]])

    malformed = ids, tensor([[1, 4, 4]]), videos, seconds, mask, *settings
    with raises(shapejit.ArgumentError):
        shapejit.rope_index(*malformed)
    shapejit.rope_index(*malformed, check=False)
    with raises(shapejit.ArgumentError):
        shapejit.check()


def masks():
    logits, scores, last = masks_case()
    same(shapejit.gather_masks(masks=logits, scores=scores, num_obj_per_gpu=[3], group=None), (logits, scores))
    assert shapejit.gather_masks(logits, None, None)[1] is None
    same(shapejit.mask_iou(a=logits, b=logits)[0], tensor([1, 0.7, 0.1]))

    kept, kept_scores, suppressed = shapejit.suppress_masks(logits, scores, None, last)
    assert suppressed.tolist() == [False, True, False]
    same((kept, kept_scores), (logits.masked_fill(suppressed[:, None, None], -10), scores))
    assert shapejit.suppress_masks(logits, scores, [3], last, 0.05, False, None)[2].tolist() == [False, True, True]
    out = torch.empty_like(logits)
    kept, _, suppressed, areas = shapejit.suppress_masks(
        masks=logits,
        scores=scores,
        num_obj_per_gpu=[3],
        last_occluded=last,
        iou_threshold=0.7,
        reverse=True,
        group=None,
        out=out,
        return_areas=True,
    )
    assert kept is out
    assert (suppressed.tolist(), areas.tolist()) == ([True, False, False], [100, 70, 10])


def hyena():
    case, expected = hyena_case()
    same(shapejit.hyena_conv(*case), expected)
    x1, x2, v, h, bias, *_ = case
    out = torch.empty(expected.shape, device=DEVICE)
    shapejit.hyena_conv(
        x1=x1,
        x2=x2,
        v=v,
        h=h.flip(1),
        bias=bias,
        num_groups=2,
        group_dim=2,
        group=None,
        with_zigzag_splitting=False,
        flip_taps=True,
        sharded_filter=False,
        out=out,
    )
    same(out, expected)


def across_ranks(group):
    rank = group.rank
    assert (group.size, group.transport) == (2, "ipc")
    assert group.transport_reason
    (x, weight, bias), expected = linear_case()
    same(shapejit.gather_linear(x[rank], weight, bias, group), expected)

    logits, scores, last = masks_case()
    own = slice(2, 3) if rank else slice(0, 2)
    same(shapejit.gather_masks(logits[own], scores[own], [2, 1], group), (logits, scores))
    assert shapejit.suppress_masks(logits[own], scores[own], [2, 1], last, group=group)[2].tolist() == [
        False,
        True,
        False,
    ]

    (*sequences, h, bias, _, _), expected = hyena_case()
    zigzag, plain = ([2, 3, 4, 5], [4, 5, 6, 7]) if rank else ([0, 1, 6, 7], [0, 1, 2, 3])
    same(shapejit.hyena_conv(*(each[..., zigzag] for each in sequences), h, bias, 2, 2, group), expected[:, zigzag])
    share = h.chunk(2)[rank], bias.chunk(2)[rank]
    got = shapejit.hyena_conv(
        *(each[..., plain] for each in sequences), *share, 2, 2, group, False, sharded_filter=True
    )
    same(got, expected[:, plain])
    group.barrier()


def groups():
    options = {"heap_bytes": 1 << 20, "timeout": 60.0, "transport": "ipc", "shared_bytes": 256}
    threads = shapejit.Group.threads(size=2, device=DEVICE, **options)
    assert [group.rank for group in threads] == [0, 1]
    on_ranks(threads, across_ranks)

    add = shapejit.compile(
        """#include "shapejit/peers.cuh"
        __global__ void add(float* data, shapejit::Peers peers) {
          *peers.shared<float>(peers.rank()) = *data;
          if (peers.barrier()) *data += 10 * *peers.shared<float>(peers.size() - 1 - peers.rank());
        }""",
        "add",
    )

    def launch(group):
        data = tensor([group.rank + 1.0])
        add(data, group, grid=min(1, group.max_blocks), block=1)
        assert data.item() == [21, 12][group.rank]

    on_ranks(threads, launch)

    meeting, offers = threading.Barrier(2, timeout=60), [b"", b""]

    def join(rank):
        def all_gather(mine):
            offers[rank] = mine
            meeting.wait()
            gathered = list(offers)
            meeting.wait()
            return gathered

        return shapejit.Group.from_all_gather(rank=rank, size=2, all_gather=all_gather, device=DEVICE, **options)

    with ThreadPoolExecutor(2) as pool:
        on_ranks(list(pool.map(join, range(2))), launch)

    with raises(shapejit.ArgumentError):
        shapejit.Group.from_nccl(communicator=0, **options)

    logits, scores, _ = masks_case()
    with default_process_group() as world:
        for group in (world, shapejit.Group(), shapejit.Group(process_group=world, device=DEVICE, **options)):
            same(shapejit.gather_masks(logits, scores, [3], group), (logits, scores))


def templates():
    Path("headers").mkdir()
    Path("headers/two.h").write_text("#define TWO 2\n")
    source = """
    #include "shapejit/common/order.cuh"
    #include "one.h"
    #include "two.h"
    struct Pair { int a, b; };
    __global__ void scale(const T* x, T* y, float* more, float by, int stride, Pair pair) {
      static_assert(ONE + TWO == THREE && on && sizeof(N) == 4 && sizeof(wide) == 8 && sizeof(real) == 8);
      static_assert(sizeof(narrow) == 4 && narrow == 0.5 && sizeof(own) == 8 && sizeof(U) == 2 && sizeof(V) == 1);
      shapejit::wait_for_predecessor();
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < N) y[i] = T(float(x[i * stride]) * by);
      if (i == 0 && more) *more = pair.a - pair.b;
    }"""
    constants = {"N": 4, "T": torch.bfloat16, "U": "f16", "V": np.uint8, "on": True, "wide": 1 << 40, "real": 0.1}
    constants |= {"narrow": np.float32(0.5), "own": ctypes.c_int64(1)}
    scale = shapejit.compile(
        source=source,
        entry="scale",
        constants=constants,
        name="mine",
        headers={"one.h": "#define ONE 1\n"},
        include_paths=[Path("headers")],
        options=["-DTHREE=3"],
        arch_specific=False,
        device=0 if DEVICE == "cuda" else None,
    )
    assert isinstance(scale, shapejit.Kernel)
    assert source in scale.source
    assert scale.occupancy(64) >= scale.occupancy(threads=64, shared_bytes=1024) > 0
    assert (scale.native_handle != 0) == (DEVICE == "cuda")

    x, pair = torch.arange(8, device=DEVICE).bfloat16(), np.array([5, 2], np.int32).tobytes()
    y = scale(x, shapejit.Output((4,), x.dtype), None, 2.0, 1, pair, grid=2, block=2)
    assert (y.tolist(), y.dtype) == ([0, 2, 4, 6], torch.bfloat16)
    y, more = scale(
        x[::2],
        shapejit.Output(shape=4, dtype="bf16"),
        shapejit.Output([1], torch.float32),
        3,
        2,
        pair,
        grid=(1, 1, 1),
        block=[4],
        shared_bytes=16,
        cluster=1,
        dependent=True,
        strided=True,
    )
    assert (y.tolist(), more.tolist()) == ([0, 6, 12, 18], [3])
    assert scale(y, y, ctypes.c_void_p(0), 0.5, 1, pair, grid=1, block=4) is None
    assert y.tolist() == [0, 3, 6, 9]
    with raises(shapejit.ArgumentError):
        scale(y, grid=1, block=4)
    with raises(shapejit.Error):
        shapejit.compile("nonsense", "broken", {})


assert issubclass(shapejit.Error, RuntimeError)
assert issubclass(shapejit.ArgumentError, shapejit.Error)
assert issubclass(shapejit.ArgumentError, ValueError)
assert shapejit.__version__.count(".") == 2
for part in (linear, rope, masks, hyena, groups, templates):
    part()
shapejit.wait_for_compiles()
stats = shapejit.stats()
assert stats["compiles"] + stats["disk_hits"] > 0
assert stats["bundle_hits"] == stats["generic_launches"] == 0
