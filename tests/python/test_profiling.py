import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

PROGRAM = """
import os, shapejit
xp = __import__("numpy" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cupy")
x, weight = xp.ones((4, 12, 32), xp.float32), xp.ones((56, 128), xp.float32)
for _ in range(2):
    assert shapejit.gather_linear(x, weight).min() == 128
shapejit.check()
"""


def run_program(device, *launcher, program=PROGRAM, **variables):
    if device == "cuda":
        pytest.importorskip("cupy")
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    return subprocess.check_output([*launcher, sys.executable, "-c", program], env=environment, text=True, timeout=200)


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    toolkits = [os.environ.get("CUDA_HOME", "/usr/local/cuda"), Path(torch.__file__).parents[1] / "nvidia/cu13"]
    folders = [Path(root, "include") for root in toolkits if Path(root, "include/nvtx3").is_dir()]
    if not folders:
        pytest.skip("needs NVTX's headers")
    library = tmp_path_factory.mktemp("nvtx") / "recorder.so"
    source = Path(__file__).with_name("nvtx_recorder.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", "-I", folders[0], source, "-o", library], check=True)
    return library


def ranges_in(printed):
    return re.findall(r"^shapejit: (end|start [\w. ]+)", printed, re.MULTILINE)


def test_operators_compiles_loads_and_waits_are_nested_ranges(device, recorder, tmp_path):
    printed = run_program(device, NVTX_INJECTION64_PATH=recorder, SHAPEJIT_CACHE_DIR=tmp_path)
    assert ranges_in(printed) == [
        *("start gather_linear", "start compile gather_linear.linear", "end"),
        *("start load gather_linear.linear", "end", "end"),
        *("start gather_linear", "end"),
        *("start check", "end"),
    ]
    assert "start compile gather_linear.linear-T=f32-kR=4-" in printed


def test_a_failed_call_ends_its_range(device, recorder, tmp_path):
    program = f"import shapejit\ntry: exec({PROGRAM!r})\nexcept shapejit.Error: print('failed')"
    printed = run_program(
        device, program=program, NVTX_INJECTION64_PATH=recorder, SHAPEJIT_CACHE_DIR=tmp_path, SHAPEJIT_JIT="off"
    )
    assert ("failed" in printed, ranges_in(printed)) == (True, ["start gather_linear", "end"])


def test_debugging_keeps_the_source_of_a_kernel_that_still_runs(device, tmp_path):
    run_program(device, SHAPEJIT_DEBUG_DIR=tmp_path / "kept", SHAPEJIT_CACHE_DIR=tmp_path / "cache")
    (source,) = (tmp_path / "kept").glob("*/gather_linear.linear-*/gather_linear.linear.cu")
    assert " kR = 4;" in source.read_text()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_nsight_compute_picks_an_operator_by_its_range_and_shows_its_source(device, tmp_path):
    report = tmp_path / "report.ncu-rep"
    command = "ncu --clock-control none --nvtx --nvtx-include shapejit@gather_linear/ --section SourceCounters -c 1"
    try:
        run_program(device, *command.split(), "--import-source", "yes", "-o", report, SHAPEJIT_DEBUG_DIR=tmp_path)
    except subprocess.CalledProcessError as error:
        if re.search("ERR_NVGPUCTRPERM|Failed to initialize the profiler", error.output):
            pytest.skip("Nsight Compute may not read this GPU's counters")
        pytest.fail(error.output)
    shown = subprocess.check_output(["ncu", "-i", report, "--page", "source", "--print-source", "cuda,sass"], text=True)
    assert re.search(r"gather_linear\.linear\.cu|__global__", shown), shown
