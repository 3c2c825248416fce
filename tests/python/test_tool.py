"""The shapejit command, as its users call it."""

import subprocess

import numpy as np
import pytest

SHAPE = ["gather_linear", "R=4", "B=12", "H=32", "K=56", "dtype=f32"]


@pytest.mark.parametrize("ranks", [1, 4])
def test_run_checks_each_rank_and_compiles_only_the_first_time(tool, ranks):
    first, second = (tool("run", *SHAPE, "--ranks", str(ranks), "--json") for _ in range(2))
    assert [result["ok"] for result in first["results"]] == [True] * ranks
    assert {kernel["origin"] for kernel in first["kernels"]} == {"compiled"}
    assert (second["compiles"], second["disk_hits"]) == (0, first["compiles"])
    assert "read from the disk cache" in tool("run", *SHAPE, "--ranks", str(ranks))


def test_run_reads_and_writes_npy(tool, tmp_path):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(3, 5, 7)).astype(">f4"), np.asfortranarray(random.normal(size=(9, 21)))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "w.npy", weight)
    report = tool("run", "gather_linear", "--input", "x=x.npy", "--input", "weight=w.npy", "--output", "out=y.npy")
    assert all(key in report for key in ["R=3", "B=5", "H=7", "K=9", "bias=false"])
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), np.concatenate(x, -1) @ weight.T, atol=1e-5)
    assert "x is [3, 5, 7], but the shape needs [3, 6, 7]" in tool(
        "run", "gather_linear", "B=6", "K=1", "--input", "x=x.npy", status=2
    )


@pytest.mark.parametrize(("faint", "half"), [("a", "b"), ("b", "a")])
def test_an_f16_stack_does_not_round_the_other_one(tool, tmp_path, faint, half):
    np.save(tmp_path / f"{faint}.npy", np.full((1, 2, 4), 1e-10, np.float32))
    np.save(tmp_path / f"{half}.npy", np.ones((1, 2, 4), np.float16))
    tool("run", "mask_iou", "--input", "a=a.npy", "--input", "b=b.npy", "--output", "out=iou.npy")
    assert np.load(tmp_path / "iou.npy").tolist() == [[1.0]]


@pytest.mark.parametrize("op", ["gather_linear", "hyena_conv", "suppress_masks", "mask_iou"])
def test_a_misnamed_input_is_told_the_right_names(tool, tmp_path, op):
    np.save(tmp_path / "w.npy", np.ones((2, 4), np.float32))
    assert "there is no input 'w'; the inputs are " in tool("run", op, "--input", "w=w.npy", status=2)


def test_explain_needs_no_gpu_and_builds_cubins(tool, monkeypatch):
    monkeypatch.setenv("SHAPEJIT_DEVICE", "cuda")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    plans = tool("explain", *SHAPE, "--arch", "sm_80,sm_90", "--source", "--build", "--json")["plans"]
    assert [plan["name"] for plan in plans["sm_90"]] == ["direct", "library", "generic"]
    (step,) = plans["sm_80"][0]["steps"]
    assert "constexpr long long kK = 56;" in step["source"]
    assert step["kernel"]["arch"] == "sm_80"
    assert "4608 bytes from each rank" in tool("explain", *SHAPE, "--arch", "90", "--ranks", "4")
    assert "--arch sm_90" in tool("explain", *SHAPE, status=2)


def test_without_a_gpu_nothing_falls_back_silently(tool, monkeypatch):
    monkeypatch.setenv("SHAPEJIT_DEVICE", "cuda")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "SHAPEJIT_DEVICE=emulator" in tool("run", *SHAPE, status=1)
    assert not tool("doctor", "--json", status=1)["gpu"]["usable"]


def test_doctor_tries_a_kernel(tool):
    report = tool("doctor", "--json")
    assert all(report[name]["usable"] for name in ["nvrtc", "cache", "launch"])


def test_doctor_names_the_transport_of_ranks_here_and_the_one_that_auto_would_choose(tool, monkeypatch):
    assert "ipc for 3 ranks, because every rank has mapped" in tool("doctor", "--ranks", "3", "--quick")
    monkeypatch.setenv("SHAPEJIT_TRANSPORT", "ipc")
    assert "auto      would choose ipc, because " in tool("doctor", "--ranks", "1")


def test_doctor_names_the_transport_of_a_launchers_ranks(tool, build, tmp_path, monkeypatch):
    assert "needs a launcher" in tool("doctor", "--meet", "here", status=2)
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "NCCL_HOSTID": "far", "NCCL_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(name, value)
    with subprocess.Popen([build / "shapejit", "doctor", "--meet", tmp_path / "here", "--quick"]) as other:
        monkeypatch.setenv("RANK", "0")
        monkeypatch.setenv("NCCL_HOSTID", "near")
        found = tool("doctor", "--meet", "here", "--json", "--quick")["transport"]
    assert other.returncode == 0
    assert found == {"usable": True, "detail": "nccl for 2 ranks, because ranks 0 and 1 are on different hosts"}
    assert "a new folder" in tool("doctor", "--meet", "here", status=2)
    monkeypatch.setenv("SHAPEJIT_TIMEOUT", "0.1")
    assert "rank 1 did not come" in tool("doctor", "--meet", "alone", status=1)


def test_bench_times_and_checks_every_candidate(tool):
    plans = tool("bench", *SHAPE, "--ranks", "4", "--json")["plans"]
    assert [(plan["name"], plan["ok"], plan["microseconds"] > 0) for plan in plans] == [
        (name, True, True) for name in ["direct", "library", "generic"]
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "subcommand"),
        (["run", "linear"], "no operator 'linear' (did you mean "),
        (["run", *SHAPE[:3]], "H is missing"),
        (["run", *SHAPE, "Q=1"], "the keys are R, B, H, K"),
        (["run", *SHAPE, "b=3"], "given twice"),
        (["run", *SHAPE, "bias"], "KEY=VALUE"),
        (["run", "gather_linear", "R=4", "B=-1", "H=2", "K=2"], "B is '-1'"),
        (["run", "gather_linear", "R=1e9", "B=1e9", "H=1e9", "K=2"], "too large"),
        (["run", *SHAPE[:5], "dtype=i8"], "must be f32, bf16 or f16"),
        (["run", *SHAPE, "--ranks", "3"], "use 1 or R ranks"),
        (["run", *SHAPE, "--plan", "best"], "choose from direct"),
        (["run", *SHAPE, "--input", "x=absent.npy"], "absent.npy: there is no such file"),
        (["run", *SHAPE, "--output", "y=y.npy"], "try 'out'"),
        (["explain", *SHAPE, "--arch", "hopper"], "write it as sm_90"),
    ],
)
def test_bad_input_exits_with_2_and_says_what_to_do(tool, words, message):
    assert message in tool(*words, status=2)
