"""The public functions under torch.compile. Each rank of the test of processes runs this file as a program."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import test_gather_linear as linear
import test_hyena_conv as hyena
import test_hyena_mixer as mixer
import test_masks as masks
import test_rope_index as rope
import torch
import torch.distributed as dist
from test_masks import assert_identical
from torch._dynamo.utils import counters

import shapejit

BACKENDS = ["aot_eager", pytest.param("inductor", marks=pytest.mark.gpu)]
# A new shape runs once as it is, is then captured, and is replayed from then on.
ROUNDS = 4


@pytest.fixture(autouse=True)
def _nothing_compiled(tmp_path, monkeypatch):
    """PyTorch's caches on disk do not notice that an op's backward or fake kernel has changed."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    torch.compiler.reset()
    counters.clear()
    settings = {"compile_threads": 1, "cpp.vec_isa_ok": False}
    if hasattr(torch._inductor.config, "cpp_cache_precompile_headers"):
        settings["cpp_cache_precompile_headers"] = False
    with torch._inductor.config.patch(settings):
        yield


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def in_cuda_graphs(function, **options):
    return compiled(function, "inductor", mode="reduce-overhead", **options)


def test_tracing_never_walks_the_imported_modules_which_any_thread_may_change(device, monkeypatch):
    builder, wrapped = torch._dynamo.variables.builder.VariableBuilder, []
    wrap = builder._wrap
    monkeypatch.setattr(builder, "_wrap", lambda self, value: wrapped.append(value) or wrap(self, value))
    x = torch.ones(2, 4, 8, device=device)
    joined, overlaps = compiled(lambda: (shapejit.all_gather(x), shapejit.mask_iou(x, x)), "eager")()
    assert (joined.shape, overlaps.tolist()) == ((4, 16), [[1, 1], [1, 1]])
    assert any(value is x for value in wrapped)
    assert not any(value is sys.modules for value in wrapped)


@contextlib.contextmanager
def counting_replays():
    replays, replay = [], torch.cuda.CUDAGraph.replay

    def counted(graph):
        replays.append(1)
        replay(graph)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda.CUDAGraph, "replay", counted)
        yield replays


def all_six(layer, scene, counts, conv, prompt, check=True):
    logits, scores, last = scene
    return (
        shapejit.gather_linear(*layer),
        shapejit.gather_masks(logits, None, counts),
        shapejit.suppress_masks(logits, scores, counts, last, 0.6, return_areas=True),
        shapejit.mask_iou(logits, logits),
        shapejit.hyena_conv(*conv),
        shapejit.rope_index(*prompt, *rope.SETTINGS, check=check),
    )


def arguments_of_six(device, step):
    """No two sizes that change are equal, since torch.compile would take them to stay so."""
    count = 9 + step
    return (
        linear.inputs(device, b=40 + step),
        masks.scene(count, device),
        [count],
        hyena.arguments(device, 600 + 8 * step, 7),
        rope.prompts(device, 2, 30 + step),
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_graph_serves_every_size_and_equals_eager(device, backend):
    function = compiled(all_six, backend, dynamic=True)
    for step in (0, 1, 2):
        arguments = arguments_of_six(device, step)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            got = function(*arguments)
        assert_identical(got, all_six(*arguments))


@pytest.mark.parametrize("backend", BACKENDS)
def test_out_is_filled_and_returned(device, backend):
    def fill(layer, wide, logits, last, conv, mixed):
        shapejit.gather_linear(*layer, out=wide[:, 2:58])
        suppressed = shapejit.suppress_masks(logits, None, None, last, 0.6, out=logits)
        return suppressed, shapejit.hyena_conv(*conv, out=mixed)

    layer, (logits, _, last), conv = linear.inputs(device), masks.scene(40, device), hyena.arguments(device, 600, 7)
    outs = []
    for function in (fill, compiled(fill, backend)):
        wide, own, mixed = layer[0].new_zeros(12, 60), logits.clone(), conv[0].new_zeros(1, 600, 4)
        results = function(layer, wide, own, last, conv, mixed)
        assert results[0][0] is own
        assert results[1] is mixed
        outs.append((wide, results))
    assert_identical(*outs)
    assert not torch.equal(own, logits)


@pytest.mark.parametrize("backend", BACKENDS)
def test_gradients_equal_eager(device, backend):
    def loss(x, weight, bias, logits, scores, last):
        kept, kept_scores, _ = shapejit.suppress_masks(logits, scores, None, last, 0.6)
        gathered, _ = shapejit.gather_masks(logits, None, None)
        iou = shapejit.mask_iou(logits, logits)
        terms = shapejit.gather_linear(x, weight, bias), kept, kept_scores * iou[0], gathered
        return sum(term.square().sum() for term in terms)

    logits, scores, last = masks.scene(40, device)
    leaves = [each.requires_grad_() for each in (*linear.inputs(device), logits, scores)]
    got, expected = (
        torch.autograd.grad(function(*leaves, last), leaves)
        for function in (compiled(loss, backend, dynamic=True), loss)
    )
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_missing_backward_raises_only_when_it_is_asked_for(device, backend):
    layer = mixer.Layer(device, 7)
    z = layer.z(9).requires_grad_()
    result = compiled(lambda z, state: layer(z, state=state), backend)(z, layer.state())
    assert_identical(result, layer(z, state=layer.state()))
    with pytest.raises(shapejit.Error, match="hyena_mixer has no backward"):
        result.sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: shapejit.gather_linear(x, w[:, :120]), r"weight is \[56, 120\]"),
        (lambda x, w: shapejit.gather_linear(x, w, out=x.new_empty(12, 56)), "out= cannot carry gradients"),
        (lambda x, w: shapejit.gather_linear(x, w, 1.0), "bias is a float"),
        (lambda x, w: shapejit.gather_linear(x, w, None, 3), "group is 3"),
        (lambda x, w: shapejit.gather_masks(w, None, [-2]), "num_obj_per_gpu"),
        (lambda x, w: shapejit.gather_masks(w, None, 56), "num_obj_per_gpu is 56"),
        (lambda x, w: shapejit.suppress_masks(x, None, None, x, None), "iou_threshold is None"),
        (lambda x, w: shapejit.hyena_conv(x, x, x, w, None, 2.0, 6), "num_groups is 2.0"),
        (lambda x, w: shapejit.rope_index(x, [[1, 2]], None, None, None, *rope.SETTINGS), "image_grid_thw needs"),
    ],
)
def test_wrong_arguments_raise_what_they_do_in_eager(device, call, message):
    x, weight, _ = linear.inputs(device)
    with pytest.raises(shapejit.ArgumentError, match=message):
        compiled(call)(x, weight.requires_grad_())


@pytest.mark.parametrize("convert", [torch.Tensor.tolist, torch.Tensor.numpy, list], ids=["list", "numpy", "rows"])
def test_grids_and_seconds_need_not_be_tensors(device, convert):
    ids, *tables, mask = rope.prompts(device, 1, 2)
    got = compiled(shapejit.rope_index)(ids, *(convert(table.cpu()) for table in tables), mask, *rope.SETTINGS)
    rope.assert_same(got, rope.oracle(ids, *tables, mask, *rope.SETTINGS))


def test_a_malformed_row_raises_at_once_or_at_the_next_check(device):
    ids, images, *rest = rope.prompts(device, 1, 2)
    images[0, 0] += 1
    function = compiled(shapejit.rope_index)
    with pytest.raises(shapejit.ArgumentError, match="row 0, block 0 has"):
        function(ids, images, *rest, *rope.SETTINGS)
    function(ids, images, *rest, *rope.SETTINGS, check=False)
    with pytest.raises(shapejit.ArgumentError, match="row 0, block 0 has"):
        shapejit.check()


def beside_an_eager_rank(device, function, backend, body):
    """Runs `body(function, groups)` on two ranks: compiled on this thread, and as it is on another."""
    pairs = [shapejit.Group.threads(2, heap_bytes=1 << 16, timeout=120) for _ in range(2)]

    def run(rank, version):
        with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext():
            return body(version, [pair[rank] for pair in pairs])

    if device == "cuda":
        torch.cuda.synchronize()
    with ThreadPoolExecutor(1) as pool:
        eager = pool.submit(run, 1, function)
        return run(0, compiled(function, backend)), eager.result()


def collectives(x, weight, logits, last, conv, out, group, other):
    """Nothing reads the first two results, and two calls are the same. Their order is the reverse of their use."""
    shapejit.gather_masks(logits, None, [9, 9], group)
    shapejit.gather_linear(x, weight, None, other)
    mixed = shapejit.hyena_conv(*conv, group)
    suppressed = shapejit.suppress_masks(logits, None, [9, 9], last, group=group, out=out)
    first, second = (shapejit.gather_linear(x, weight, None, group) for _ in range(2))
    return second, first, suppressed, mixed


def arguments_of_collectives(device):
    x, weight, _ = linear.inputs(device, r=2)
    logits, _, last = masks.scene(18, device)
    conv = hyena.arguments(device, 600, 7, dtype=torch.float32)
    return [(x[rank], weight, logits[9 * rank :][:9], last, conv, torch.zeros_like(logits)) for rank in range(2)]


def test_inductor_keeps_every_collective_in_its_place(device):
    """A rank that dropped, merged or moved one would disagree with its eager peer."""
    arguments = arguments_of_collectives(device)
    arguments[0][1].requires_grad_()

    def body(function, groups):
        own = arguments[groups[0].rank]
        results = function(*own, *groups)
        assert results[2][0] is own[-1]
        expected = collectives(*own[:-1], None, *groups)
        shapejit.check()
        return results, expected

    ranks = beside_an_eager_rank(device, collectives, "inductor", body)
    for got, expected in ranks:
        assert_identical(got, expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("counts", "rows"), [([8, 9], 17), ("two", 18), ([9, 9], 1)], ids=["by the kernel", "by tracing", "out"]
)
def test_a_compiled_rank_that_refuses_its_arguments_tells_its_peer(device, backend, counts, rows):
    logits, _, last = masks.scene(18, device)

    def suppress(counts, out, group):
        return shapejit.suppress_masks(logits[:9], None, counts, last, group=group, out=out)

    def body(function, groups):
        if groups[0].rank == 0:
            with pytest.raises(shapejit.ArgumentError, match=r"suppress_masks: (masks|num_obj_per_gpu|out) is"):
                function(counts, logits.new_empty(rows, *masks.MASK), groups[0])
        else:
            function([9, 9], None, groups[0])
        with pytest.raises(shapejit.Error, match="refused its arguments"):
            shapejit.check()

    beside_an_eager_rank(device, suppress, backend, body)


def test_a_graph_is_not_reused_for_another_group(device):
    logits = masks.scene(9, device)[0]
    function = compiled(shapejit.gather_masks)
    alone, pair = shapejit.Group.threads(1), shapejit.Group.threads(2, timeout=0.01)
    assert_identical(function(logits, None, [9], alone[0]), (logits, None))
    with pytest.raises(shapejit.ArgumentError, match="num_obj_per_gpu has 1 entr"):
        function(logits, None, [9], pair[0])


@pytest.mark.gpu
@pytest.mark.parametrize("dynamic", [False, True])
def test_cuda_graphs_replay_all_six_in_one(dynamic):
    function = in_cuda_graphs(all_six, dynamic=dynamic)
    for step in (0, 1):
        for _ in range(ROUNDS):
            arguments = arguments_of_six("cuda", step)
            torch.compiler.cudagraph_mark_step_begin()
            with counting_replays() as replays:
                got = function(*arguments, check=False)
            assert_identical(got, all_six(*arguments))
        assert len(replays) == 1
    assert counters["inductor"]["cudagraph_skips"] == 0


@pytest.mark.gpu
def test_cuda_graphs_fill_out():
    def fill(logits, last):
        own = logits * 2
        return shapejit.suppress_masks(own, None, None, last, 0.6, out=own)

    function = in_cuda_graphs(fill)
    for _ in range(ROUNDS):
        logits, _, last = masks.scene(40, "cuda")
        with counting_replays() as replays:
            got = function(logits, last)
        assert_identical(got, fill(logits, last))
    assert len(replays) == 1


@pytest.mark.gpu
@pytest.mark.parametrize(("tables", "check"), [("cuda", True), ("cpu", False)])
def test_between_cuda_graphs_rope_index_waits_and_reads_host_tables_anew(tables, check):
    def shifted(ids, images, videos, seconds, mask):
        positions, deltas = shapejit.rope_index(ids, images, videos, seconds, 2 * mask, *rope.SETTINGS, check=check)
        return positions + 1, deltas

    function = in_cuda_graphs(shifted)
    ids, images, videos, seconds, mask = rope.prompts("cuda", 3, 5)
    images, videos, seconds = (table.to(tables) for table in (images, videos, seconds))
    for _ in range(ROUNDS):
        seconds += 0.7
        with counting_replays() as replays:
            positions, deltas = function(ids, images, videos, seconds, mask)
        rope.assert_same((positions - 1, deltas), rope.oracle(ids, images, videos, seconds, mask, *rope.SETTINGS))
    assert replays
    images[0, 0] += 1
    if not check:
        function(ids, images, videos, seconds, mask)
    with pytest.raises(shapejit.ArgumentError, match="row 0, block 0 has"):
        function(ids, images, videos, seconds, mask) if check else shapejit.check()


@pytest.mark.gpu
def test_cuda_graphs_train_the_layer():
    layer = shapejit.nn.GatherLinear(4, 32, 56, device="cuda")
    function = in_cuda_graphs(layer)
    for _ in range(ROUNDS):
        x = torch.randn(4, 12, 32, device="cuda")
        expected = torch.autograd.grad(layer(x).square().sum(), list(layer.parameters()))
        layer.zero_grad()
        torch.compiler.cudagraph_mark_step_begin()
        with counting_replays() as replays:
            function(x).square().sum().backward()
        torch.testing.assert_close(tuple(each.grad for each in layer.parameters()), expected, atol=1e-4, rtol=1e-4)
    assert len(replays) == 2


def run_rank(rank, store, device):
    """Rank 0 compiles and rank 1 does not, so that only the right order of calls succeeds."""
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    groups = dist.group.WORLD, shapejit.Group()
    function = in_cuda_graphs(collectives) if rank == 0 else collectives
    for _ in range(ROUNDS):
        own = *arguments_of_collectives(device)[rank][:-1], None
        with counting_replays() as replays:
            got = function(*own, *groups)
        assert_identical(got, collectives(*own, *groups))
        shapejit.check()
    assert bool(replays) == (rank == 0 and device == "cuda")
    dist.barrier()
    dist.destroy_process_group()


@pytest.mark.gpu
def test_cuda_graphs_hold_the_collectives_of_a_process_group(device, tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "SHAPEJIT_TIMEOUT": "120"}
    command = [sys.executable, __file__, str(tmp_path / "store"), device]
    processes = [subprocess.Popen([*command, str(rank)], env=environment) for rank in range(2)]
    try:
        assert [process.wait(timeout=180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()


if __name__ == "__main__":
    run_rank(int(sys.argv[3]), sys.argv[1], sys.argv[2])
