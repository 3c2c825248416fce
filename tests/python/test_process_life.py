"""Threads, signals, the collector and the interpreter's exit, around calls and groups."""

import copy
import gc
import pickle
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from ranks import on_ranks

import shapejit

SWAP = """
#include "shapejit/peers.cuh"
__global__ void swap(float* x, shapejit::Peers peers) {
  peers.shared<float>(1 - peers.rank())[0] = x[0];
  const bool met = peers.barrier();
  x[0] = peers.shared<float>(peers.rank())[0];
  if (!peers.barrier() || !met) x[0] = -1;
}"""


@pytest.fixture
def program(device, tmp_path):
    """Runs source in a process of its own, and returns its status and what it printed."""

    def run(source, prelude=""):
        start = f"import shapejit, torch, threading, time\ntorch.set_default_device({device!r})\n"
        (tmp_path / "program.py").write_text(textwrap.dedent(prelude) + start + textwrap.dedent(source))
        done = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True, timeout=100)
        assert done.stderr == ""
        return done.returncode, done.stdout.split()

    return run


@pytest.mark.parametrize(
    "mistake",
    [
        lambda swap, x, group: swap(x.double(), group, grid=1, block=1),
        lambda swap, x, group: swap(group, x, grid=1, block=1),
        lambda swap, x, group: swap(x, group, 3, grid=1, block=1),
        lambda swap, x, group: swap(x, group, grid=-1, block=1),
        lambda swap, x, group: swap(x, group, grid=10_000, block=1),
        lambda swap, x, group: swap(x, group, grid=1, block=10_000),
    ],
    ids=["type", "order", "count", "no grid", "grid", "block"],
)
def test_a_refused_launch_fails_the_group_unless_all_ranks_refuse(device, mistake):
    swap = shapejit.compile(SWAP, "swap")
    inputs = [torch.tensor([5.0 + rank], device=device) for rank in range(2)]
    inputs[0].double()  # PyTorch loads its kernel now

    def body(group):
        x = inputs[group.rank]
        with pytest.raises(shapejit.ArgumentError):
            mistake(swap, x, group)
        swap(x, group, grid=1, block=1)
        assert x.item() == 6 - group.rank
        if group.rank == 0:
            with pytest.raises(shapejit.ArgumentError):
                mistake(swap, x, group)
        else:
            swap(x, group, grid=1, block=1)
            assert x.item() == -1
        with pytest.raises(shapejit.Error, match="made different calls"):
            swap(x, group, grid=1, block=1), shapejit.check()

    for rank in on_ranks(2, device, body, shared_bytes=4):
        rank.result()


@pytest.mark.parametrize("check", [True, False])
def test_threads_on_one_stream_get_their_own_verdicts(device, check):
    good = torch.tensor([[1, 10, 11, 11, 11, 11, 2]], device=device)

    def refusals(ids):
        count = 0
        for _ in range(200):
            try:
                shapejit.rope_index(ids, [[1, 4, 4]], None, None, None, 2, 11, 12, 10, 2.0, check=check)
                if not check:
                    shapejit.check()
            except shapejit.ArgumentError:
                count += 1
        return count

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(refusals, [good, good[:, :4]])) == [0, 200]


def test_a_copy_shares_the_group_and_a_pickle_says_why_not():
    layer = shapejit.nn.GatherLinear(1, 4, 3, group=shapejit.Group.threads(1)[0])
    assert copy.deepcopy(layer).group is layer.group is copy.copy(layer.group)
    with pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(layer)


def test_the_exit_status_survives_daemon_threads_in_every_kind_of_call(program):
    source = """
    x, weight, masks = torch.randn(4, 12, 32), torch.randn(56, 128), torch.randn(3, 8, 8, dtype=torch.float64)
    fill = shapejit.compile("__global__ void fill(const float* x, float* y) { *y = *x; }", "fill")
    absent = shapejit.Group.threads(2, timeout=80)
    calls = [
        lambda: shapejit.gather_linear(x, weight),
        lambda: shapejit.mask_iou(masks, masks),
        lambda: fill(x, shapejit.Output(1, "f32"), grid=1, block=1),
        shapejit.check,
    ]
    def serve(call):
        while True:
            call()
    for call in calls:
        call()
    for call in [*calls, absent[0].barrier]:
        threading.Thread(target=serve, args=(call,), daemon=True).start()
    time.sleep(0.3)
    raise SystemExit(7)
    """
    assert program(source) == (7, [])


def test_an_earlier_exit_handler_can_still_join_its_thread(program):
    prelude = """
    import atexit
    atexit.register(lambda: (stop.set(), worker.join(), print("joined")))
    """
    source = """
    x, weight, stop = torch.randn(4, 12, 32), torch.randn(56, 128), threading.Event()
    def serve():
        stop.wait()
        shapejit.gather_linear(x, weight)
    worker = threading.Thread(target=serve, daemon=True)
    worker.start()
    """
    assert program(source, prelude) == (0, ["joined"])


def test_ctrl_c_ends_a_wait_for_peers_and_a_handler_that_returns_does_not(program):
    source = """
    import os, signal
    groups = shapejit.Group.threads(2, timeout=80)
    def meet(group):
        with torch.cuda.stream(torch.cuda.Stream() if torch.cuda.is_available() else None):
            group.barrier()
            shapejit.check()
    def signal_soon():
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    late = threading.Thread(target=meet, args=(groups[1],))
    signal.signal(signal.SIGINT, lambda *_: late.start())
    signal_soon()
    meet(groups[0])
    late.join()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal_soon()
    start = time.monotonic()
    try:
        meet(groups[0])
    except KeyboardInterrupt:
        print(time.monotonic() - start < 1.2)
    try:
        meet(groups[1])
    except shapejit.Error as error:
        print("rank 0 was interrupted" in str(error))
    """
    assert program(source) == (0, ["True", "True"])


@pytest.mark.gpu
@pytest.mark.parametrize("on_another_thread", [False, True])
def test_a_group_may_be_collected_during_a_capture(on_another_thread):
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    x.add_(0)
    groups = shapejit.Group.threads(2)
    collector = threading.Thread(target=lambda: (groups.clear(), gc.collect()))
    with torch.cuda.graph(graph):
        x.add_(1)
        (collector.start(), collector.join()) if on_another_thread else collector.run()
        x.add_(1)
    graph.replay()
    assert x.tolist() == [2] * 4
