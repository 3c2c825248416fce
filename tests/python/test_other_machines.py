"""Two GPUs, and a driver for CUDA 12, as mock_driver.cpp plays them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from shapejit import _native

# Each rank is a thread with a GPU of its own.
PROGRAM = """
import sys, threading, shapejit
given, meeting = [None, None], threading.Barrier(2)

def join(rank):
    def all_gather(mine):
        given[rank] = mine
        meeting.wait()
        gathered = list(given)
        meeting.wait()
        return gathered

    try:
        group = shapejit.Group.from_all_gather(rank, 2, all_gather, device=rank, heap_bytes=4096)
        return f"{group.transport} with {group.max_blocks} blocks: {group.transport_reason}"
    except shapejit.Error as error:
        return str(error)

other = threading.Thread(target=join, args=[1])
other.start()
print(join(0))
other.join()
"""
FOREIGN_ARRAYS = """
import types, shapejit

def array(address, stream):
    entries = {"version": 3, "shape": (1, 1, 4), "typestr": "<f4", "data": (address, False), "stream": stream}
    return types.SimpleNamespace(__cuda_array_interface__=entries)

copy = shapejit.compile("__global__ void copy(const float* a, float* b) { *b = *a; }", "copy")
for other in (2 << 32, 1 << 32, 4096):
    try:
        copy(array(2 << 32, 7), array(other, None), grid=1, block=1)
    except shapejit.ArgumentError as error:
        print(error)
"""
WITH_LIBRARIES = """
import shapejit
source = '''
#include <cuda_bf16.h>
#include <cub/block/block_reduce.cuh>
#include <cuda/std/chrono>
static_assert(__CUDACC_VER_MAJOR__ == 12 && CUB_VERSION < 300000);
__global__ void k(__nv_bfloat16* y) {
  *y = cub::BlockReduce<float, 64>().Sum(std::max(std::floor(float(*y)), -INFINITY));
}
'''
print(shapejit.build(source, "k", arch="sm_80").origin)
"""
KERNEL = "explain", "gather_masks", "N=1", "H=1", "W=4", "--arch", "sm_80", "--build"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """A folder with the driver, and with an NCCL that is too old to be tried."""
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("mock_driver.cpp")
    imported = set(re.findall(r"\0(cu[A-Z]\w+)(?=\0)", Path(_native.__file__).read_text("latin-1")))
    idle = "".join(f"int {name}() {{ return 0; }}" for name in imported if f" {name}(" not in source.read_text())
    (folder / "idle.c").write_text(idle)
    build = ["c++", "-std=c++20", "-w", "-shared", "-fPIC"]
    subprocess.run([*build, source, "-xc", folder / "idle.c", "-o", folder / "libcuda.so.1"], check=True)
    subprocess.run([*build, "-xc", "/dev/null", "-o", folder / "libnccl.so.2"], check=True)
    return folder


@pytest.fixture
def machine(driver, monkeypatch):
    def set_up(release, *folders, **variables):
        monkeypatch.setenv("LD_LIBRARY_PATH", os.pathsep.join(map(str, (driver, *folders))))
        for name, value in {"MOCK_CUDA": release, "SHAPEJIT_DEVICE": "cuda", **variables}.items():
            monkeypatch.setenv(name, str(value))

    return set_up


@pytest.fixture
def nvrtc_12(build):
    folder = build / "cuda12" / "nvidia" / "cuda_nvrtc" / "lib"
    if not folder.exists():
        pytest.skip("needs the NVRTC 12.4 that tools/test.sh installs")
    return folder


def joined(program=PROGRAM):
    done = subprocess.run([sys.executable, "-uc", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("variables", [{}, {"MOCK_MIG": 1}, {"NCCL_P2P_DISABLE": 1, "SHAPEJIT_TRANSPORT": "ipc"}])
def test_sound_links_are_used_and_each_rank_has_all_of_its_gpu(machine, variables):
    machine(13000, **variables)
    assert joined().startswith("ipc with 10 blocks: every rank has mapped")


@pytest.mark.parametrize(
    ("variable", "reason"),
    [
        ("MOCK_LOSES_WRITES", "what rank 1 writes to the memory of rank 0 is lost"),
        ("MOCK_NO_PEERS", "the driver gives the GPU of rank 0 no access to that of rank 1"),
        ("NCCL_P2P_DISABLE", "rank 0 has NCCL_P2P_DISABLE=1"),
    ],
)
def test_a_link_that_cannot_be_trusted_is_left_to_nccl(machine, variable, reason):
    machine(13000, **{variable: 1})
    assert reason in joined().partition("NCCL is needed because")[2]


def test_a_link_that_loses_writes_is_refused_even_if_asked_for(machine):
    machine(13000, MOCK_LOSES_WRITES=1, SHAPEJIT_TRANSPORT="ipc")
    assert re.match(r"Group: rank 0 asks for ipc .*, but .* is lost", joined())


def test_a_foreign_array_is_used_on_its_gpu_and_between_the_work_of_its_stream(machine):
    machine(13000, MOCK_SHOWS_ORDER=1)
    *order, apart, unknown = joined(FOREIGN_ARRAYS).splitlines()
    assert order == ["99 waits for 7", "99 waits for 1", "launch on 99 of GPU 1", "7 waits for 99", "1 waits for 99"]
    assert "argument 2 is on cuda:0, but the arrays before it are on cuda:1" in apart
    assert "its data is not in any memory that the driver knows" in unknown


def test_the_driver_chooses_the_nvrtc_and_what_it_cannot_load_is_rebuilt(machine, nvrtc_12, tmp_path):
    machine(13000, nvrtc_12, SHAPEJIT_CACHE_DIR=tmp_path)
    assert joined().startswith("ipc")
    machine(12040)
    assert "built by NVRTC 13" in (complaint := joined())
    assert "shapejit[cuda12]" in complaint
    machine(12040, nvrtc_12)
    assert joined().startswith("ipc")
    assert all(b'"NVRTC 12.4"' in entry.read_bytes() for entry in tmp_path.rglob("*.kernel"))


def test_a_bundle_that_is_too_new_gives_way_to_a_compile_once(machine, nvrtc_12, tool, tmp_path):
    (tmp_path / "list").write_text('{"op": "gather_masks", "N": 1, "H": 1, "W": 4}')
    tool("precompile", "list", "--arch", "sm_80", "-o", "bundle")
    machine(13000, nvrtc_12, SHAPEJIT_BUNDLE="bundle")
    assert "read from a bundle" in tool(*KERNEL)
    machine(12040, nvrtc_12)
    assert "compiled in" in tool(*KERNEL)
    assert "from the disk cache" in tool(*KERNEL)


def test_a_users_kernel_compiles_with_the_headers_of_the_oldest_wheels(machine, nvrtc_12, tmp_path):
    (tmp_path / "site-packages").symlink_to(nvrtc_12.parents[2])
    machine(12040, tmp_path / "site-packages/nvidia/cuda_nvrtc/lib")
    assert joined(WITH_LIBRARIES) == "compiled\n"


def test_every_operator_compiles_with_the_oldest_nvrtc(machine, nvrtc_12, tool):
    machine(12040, nvrtc_12)
    assert "NVRTC 12.4" in tool("explain", *KERNEL[1:-2], "sm_990", "--build", status=1)
    masks, mixer = "N=4 H=32 W=32", "D=32 L=1024 K=16 modal=true"
    shapes = {
        "gather_linear": "R=2 B=3 H=32 K=64 dtype=bf16",
        "all_gather": "R=2 B=3 H=32",
        "reduce_scatter": "R=2 B=3 W=32",
        "rope_index": "B=2 S=64",
        "mask_iou": f"{masks} M=4",
        "hyena_conv": "D=32 L=1024",
        "hyena_conv_backward": "D=32 L=1024 K=7",
        "hyena_mixer": mixer,
        "hyena_mixer_backward": mixer,
    }
    for op in tool("explain", "none", status=2).partition("choose from ")[2].splitlines()[0].split(", "):
        assert "for sm_90: " in tool("explain", op, *shapes.get(op, masks).split(), "--arch", "sm_90", "--build")
