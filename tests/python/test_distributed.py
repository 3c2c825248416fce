"""Groups from torch.distributed. Each rank runs this file as a program."""

import copy
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

import shapejit


def check_group(group, ranks, device, transport):
    rank = dist.get_rank(group)
    weight, bias = torch.randn(56, ranks * 32, device=device), torch.randn(56, device=device)
    x = torch.randn(ranks, 12, 32, device=device)

    def assert_right(y):
        shapejit.check()
        torch.testing.assert_close(y, torch.cat(list(x), -1) @ weight.T + bias, atol=1e-4, rtol=1e-4)

    assert_right(shapejit.gather_linear(x[rank], weight, bias, group))
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = shapejit.gather_linear(x[rank], weight, bias, group)
        for _ in range(3):
            x.normal_()
            graph.replay()
            assert_right(y)

    assert copy.deepcopy(shapejit.nn.GatherLinear(ranks, 32, 56, group=group)).group is group

    own = shapejit.Group(group, timeout=20)
    assert (own.rank, own.size, own.transport) == (rank, ranks, transport)
    shapejit.gather_linear(x[rank, : 1 + rank], weight, bias, own)
    with pytest.raises(shapejit.Error, match="made different calls"):
        shapejit.check()
    assert_right(shapejit.gather_linear(x[rank], weight, bias, group))

    # The group that stands for the process group fails, and is replaced as the error says.
    shapejit.gather_linear(x[rank, : 1 + rank], weight, bias, group)
    with pytest.raises(shapejit.Error, match=r"call shapejit\.Group\(process_group\)"):
        shapejit.check()
    shapejit.Group(None if group is dist.group.WORLD else group)
    assert_right(shapejit.gather_linear(x[rank], weight, bias, group))

    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            del own
            y = shapejit.gather_linear(x[rank], weight, bias, group)
        graph.replay()
        assert_right(y)


def run_rank(rank, ranks, store, device, backend, transport):
    dist.init_process_group(backend, init_method=f"file://{store}", rank=rank, world_size=ranks)
    torch.manual_seed(0)
    check_group(dist.group.WORLD, ranks, device, transport)
    ends = dist.new_group([0, ranks - 1])
    if rank in (0, ranks - 1):
        check_group(ends, 2, device, transport)
    dist.barrier()
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("ranks", "backend", "transport"),
    [
        (3, "gloo", "ipc"),
        (3, "gloo", "nccl"),
        pytest.param(8, "gloo", "ipc", marks=pytest.mark.gpu),
        pytest.param(3, "nccl", "nccl", marks=pytest.mark.gpu),
    ],
)
def test_process_groups_and_subgroups(ranks, backend, transport, device, tmp_path):
    # Memory from expandable segments could not be exported by legacy IPC, and none is.
    shared = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    command = [sys.executable, __file__, str(ranks), str(tmp_path / "store"), device, backend, transport]
    hosts = [f"host-{rank if transport == 'nccl' else 0}" for rank in range(ranks)]
    processes = [
        subprocess.Popen([*command, str(rank)], env={**os.environ, **shared, "NCCL_HOSTID": host})
        for rank, host in enumerate(hosts)
    ]
    try:
        assert [process.wait(timeout=180) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def test_any_all_gather_makes_a_group(device):
    board, everyone = [b""] * 2, threading.Barrier(2, timeout=60)

    def join(rank):
        def all_gather(mine):
            board[rank] = mine
            everyone.wait()
            gathered = list(board)
            everyone.wait()
            return gathered

        return shapejit.Group.from_all_gather(rank, 2, all_gather, heap_bytes=1 << 16)

    with ThreadPoolExecutor(2) as pool:
        groups = list(pool.map(join, range(2)))
    assert [(group.rank, group.size, group.transport) for group in groups] == [(0, 2, "ipc"), (1, 2, "ipc")]
    assert "mapped" in groups[0].transport_reason


def test_other_threads_run_while_a_group_ends(device):
    groups = shapejit.Group.threads(8, heap_bytes=1 << 16, transport="nccl" if device == "cpu" else "ipc")
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        go.set()
        # Without giving up the GIL, until the other thread waits for it.
        end = time.monotonic() + 0.2
        while time.monotonic() < end:
            pass
        del groups
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shapejit.Group.threads(2, transport="tcp"), "use auto, ipc or nccl"),
        (lambda: shapejit.Group.threads(2, transport=1), "use auto, ipc or nccl"),
        (lambda: shapejit.Group.from_all_gather("0", 2, list), "must be ints"),
        (lambda: shapejit.Group.from_nccl(0), "is null"),
        (lambda: shapejit.Group.from_nccl("comm"), "must be an address"),
    ],
)
def test_wrong_ways_to_make_a_group(make, message):
    with pytest.raises(shapejit.ArgumentError, match=message):
        make()


if __name__ == "__main__":
    run_rank(int(sys.argv[6]), int(sys.argv[1]), *sys.argv[2:6])
