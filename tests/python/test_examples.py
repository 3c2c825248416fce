import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("own_operator", "the best of 2 gives 42\n"),
        ("own_template", "the last value is 42\n"),
        ("gather_linear", "y[0, 0] is 96\n" * 4),
        ("all_reduce", "the sum is 24\n" * 4),
    ],
)
def test_cpp_example(build, name, expected):
    assert subprocess.check_output([build / "examples" / f"example_{name}"], text=True, timeout=120) == expected


@pytest.mark.parametrize("transport", ["ipc", "nccl"])
def test_under_mpirun(build, transport, monkeypatch):
    program = build / "examples" / "example_under_mpi"
    if not (program.exists() and shutil.which("mpirun")):
        pytest.skip("needs MPI")
    for name in ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"]:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OMPI_MCA_plm_rsh_agent", "")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    host = "host-$OMPI_COMM_WORLD_RANK$PMI_RANK" if transport == "nccl" else ""
    command = ["mpirun", "-n", "3", "sh", "-c", f'NCCL_HOSTID={host} exec "$0"', program]
    assert subprocess.check_output(command, text=True, timeout=120) == f"y[0, 0] is 48, by {transport}\n"


def under_torchrun(ranks, example, *words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, f"--nproc-per-node={ranks}", EXAMPLES / example, *words]
    return subprocess.check_output(command, text=True, timeout=300, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})


def test_under_torchrun():
    assert "2 ranks match one, by ipc" in under_torchrun(2, "under_torchrun.py")


def test_four_ranks_train_as_one_does():
    *steps, verdict = under_torchrun(4, "train_hyena.py", "--steps=5").splitlines()
    losses = [float(line.split()[3]) for line in steps]
    assert verdict == "the losses agree"
    assert len(losses) == 5
    assert losses[-1] < 0.9 * losses[0]


def test_a_pretrained_models_heads_match_its_own_projection():
    model = os.environ.get("SHAPEJIT_TEST_MODEL", "distilbert/distilgpt2")
    command = [sys.executable, EXAMPLES / "attention_projection.py", "--model", model]
    lines = subprocess.check_output(command, text=True, timeout=600).splitlines()
    assert lines[0].startswith("layer 0: heads [12, ")
    assert lines[-1] == "matches PyTorch"


def test_a_patched_evo2_scores_as_vortex_does_and_continues_the_sequence():
    pytest.importorskip("vortex", reason="needs the vtx package, which tools/test.sh installs")
    command = [sys.executable, EXAMPLES / "score_dna.py", "--tokens", "8", "--chunk", "80"]
    lines = subprocess.check_output(command, text=True, timeout=300).splitlines()
    printed = dict(line.split(": ") for line in lines if ": " in line)
    assert "patched 3 mixers" in lines
    assert float(printed["score by shapejit"]) == pytest.approx(float(printed["score by vortex"]), abs=0.02)
    assert len(printed["continuation"]) == 8
    assert set(printed["continuation"]) <= set("ACGT")
