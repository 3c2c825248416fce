"""Kernels travel to other processes, and find their headers from there and in any locale."""

import copy
import ctypes
import multiprocessing
import os
import pickle
import subprocess
import sys

import pytest
import torch
from ranks import on_ranks

import shapejit

SCALE = """
#include "factor.h"
#include "more.h"
__global__ void scale(const T* x, T* y) { y[threadIdx.x] = x[threadIdx.x] * FACTOR * BY + MORE + EXTRA; }"""
FILL = '#include "value.h"\n__global__ void fill(float* y) { y[0] = VALUE; }'


def scaled(kernel, output, device):
    return kernel(torch.ones(2, device=device), output, grid=1, block=2).tolist()


class Scaled(torch.utils.data.Dataset):
    def __init__(self, *arguments):
        self.arguments = arguments

    def __len__(self):
        return 1

    def __getitem__(self, _):
        return scaled(*self.arguments), self.arguments[0]


@pytest.fixture
def output():
    return shapejit.Output(2, torch.float32)


@pytest.fixture(params=["include_paths"])
def kernel(request, tmp_path, monkeypatch):
    """Gives 37. It is compiled with a relative include path, in a directory that the test then leaves."""
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/factor.h").write_text("#define FACTOR 3\n")
    monkeypatch.chdir(tmp_path)
    by_option = request.param == "option"
    made = shapejit.compile(
        SCALE,
        "scale",
        {"T": torch.float32, "BY": ctypes.c_float(10)},
        name="scaler",
        headers={"more.h": "#define MORE 5\n"},
        include_paths=[] if by_option else ["headers"],
        options=["-DEXTRA=2", *["-Iheaders"] * by_option],
    )
    monkeypatch.chdir(tmp_path.parent)
    return made


@pytest.mark.parametrize("kernel", ["include_paths", "option"], indirect=True)
def test_a_pickle_holds_all_that_was_given(kernel, output, device):
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        twin, twin_output = pickle.loads(pickle.dumps((kernel, output), protocol))
        assert scaled(pickle.loads(pickle.dumps(twin)), twin_output, device) == [37, 37]
    assert (twin.source, twin.occupancy(32)) == (kernel.source, kernel.occupancy(32))
    with pytest.raises(shapejit.ArgumentError, match="scaler: the kernel takes 2"):
        twin(grid=1, block=1)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_is_the_kernel_itself(kernel, output, device, clone):
    assert clone(kernel) is kernel
    assert scaled(kernel, clone(output), device) == [37, 37]


@pytest.mark.parametrize("start", ["spawn", "fork"])
def test_a_data_loaders_worker_launches_it_and_sends_it_back(kernel, output, device, start):
    if (start, device) == ("fork", "cuda"):
        pytest.skip("CUDA does not work in a fork")
    assert scaled(kernel, output, device) == [37, 37]
    loader = torch.utils.data.DataLoader(
        Scaled(kernel, output, device), None, num_workers=1, multiprocessing_context=start, timeout=120
    )
    ((values, returned),) = loader
    assert values == scaled(returned, output, device) == [37, 37]


def test_a_forked_worker_passes_it_on_without_loading_it(kernel, output, device, tmp_path):
    header = (tmp_path / "headers/factor.h").rename(tmp_path / "away")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        returned = pool.apply_async(copy.copy, [kernel]).get(60)
    header.rename(tmp_path / "headers/factor.h")
    assert scaled(returned, output, device) == [37, 37]


def test_a_rank_that_cannot_load_it_fails_the_group(device, tmp_path):
    (tmp_path / "gone.h").touch()
    source = (
        '#include "gone.h"\n#include "shapejit/peers.cuh"\n__global__ void meet(shapejit::Peers p) { p.barrier(); }'
    )
    meet = shapejit.compile(source, "meet", include_paths=[tmp_path])
    kernels = pickle.loads(pickle.dumps(meet)), meet
    (tmp_path / "gone.h").unlink()
    first, second = on_ranks(2, device, lambda group: kernels[group.rank](group, grid=1, block=1), shared_bytes=64)
    assert "gone.h" in str(first.exception())
    assert "refused" in str(second.exception())


@pytest.mark.parametrize("newer", [{"version": 2}, {"colour": "red"}])
def test_a_pickle_from_a_later_release_is_refused(kernel, newer):
    with pytest.raises(shapejit.Error, match=r"reads version 1 .* upgrade shapejit"):
        shapejit.Kernel.__new__(shapejit.Kernel).__setstate__(kernel.__getstate__() | newer)


def test_include_paths_that_are_not_ascii_in_the_c_locale(tmp_path):
    folders = [os.fsencode(tmp_path) + name for name in ("/größe".encode(), b"/gr\xf6\xdfe")]
    for folder in folders:
        os.mkdir(folder)
        with open(folder + b"/value.h", "w") as header:
            header.write("#define VALUE 7\n")
    program = f"""
import os, pathlib, pickle, shapejit
cases = [{{"include_paths": [{folders[0].decode()!a}]}}]
for folder in {folders!r}:
    name = os.fsdecode(folder)
    cases += [{{"include_paths": [each]}} for each in (folder, name, pathlib.Path(name))]
    cases.append({{"options": ["-I" + name]}})
kernels = [shapejit.compile({FILL!r}, "fill", **case) for case in cases]
print(sum(pickle.loads(pickle.dumps(kernel)).occupancy(32) > 0 for kernel in kernels))
"""
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | locale, capture_output=True, timeout=120)
    assert (done.stdout.strip(), done.stderr) == (b"9", b"")
