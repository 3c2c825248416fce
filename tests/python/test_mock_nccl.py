"""The timeout over NCCL, whether or not NCCL_COMM_BLOCKING=1 makes its calls wait, as mock_nccl.cpp plays it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from test_other_machines import driver, machine  # noqa: F401

HERE = Path(__file__).parent

PROGRAM = """
import os, shapejit
try:
    groups = shapejit.Group.threads(2, timeout=0.3, transport="nccl")
    if os.environ["MOCK_STALLS"] == "call":
        groups[0].barrier()
        groups[0].barrier()
    del groups[0]
    print("ended")
except shapejit.Error as error:
    print(error)
"""


@pytest.fixture(scope="module")
def nccl(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("nccl"), HERE / "mock_nccl.cpp"
    imported = re.findall(r'"(nccl\w+)"', (HERE.parents[1] / "src/device/cuda/nccl_api.hpp").read_text())
    idle = "".join(f"int {name}() {{ return 0; }}" for name in imported if f" {name}(" not in source.read_text())
    (folder / "idle.c").write_text(idle)
    build = ["c++", "-std=c++20", "-w", "-shared", "-fPIC", f"-I{HERE.parents[1] / 'kernel_templates'}"]
    build += ["-Wl,-soname,libnccl.so.2", source, "-xc", folder / "idle.c", "-o", folder / "libnccl.so.2"]
    subprocess.run(build, check=True)
    return folder / "libnccl.so.2"


@pytest.mark.parametrize(
    ("place", "blocking", "outcome", "aborts"),
    [
        ("init", False, "on rank 0, NCCL did not connect within 60 s", True),
        ("init", True, "on rank 0, NCCL did not connect within 60 s", False),
        ("connect", True, "on rank 0, NCCL did not connect within 60 s", False),
        ("call", False, "rank 1 did not make a call within 0.3 s", True),
        ("call", True, "rank 1 did not make a call within 0.3 s", True),
        ("destroy", True, "ended", False),
    ],
)
def test_every_wait_for_a_peer_ends(machine, nccl, place, blocking, outcome, aborts):  # noqa: F811
    machine(13000, MOCK_STALLS=place, **({"NCCL_COMM_BLOCKING": 1} if blocking else {}))
    variables = os.environ | {"LD_PRELOAD": str(nccl)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True, timeout=50)
    assert done.returncode == 0, done.stderr
    assert outcome in done.stdout
    assert ("rank 0 aborts" in done.stderr) == aborts
