"""Each option of the shapejit command takes effect or is refused, and its reports are worded for their values."""

import re

import numpy as np
import pytest

SHAPE = ["gather_linear", "R=4", "B=12", "H=32", "K=56"]
ONE_MASK = '{"op": "gather_masks", "N": 1, "H": 1, "W": 4}\n'


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            ["tune", "list.jsonl", "--ranks", "4"],
            '--ranks would have no effect: a list\'s lines give their own; write "ranks": 4',
        ),
        (["tune", "list.jsonl", "--ranks", "1"], "--ranks would have no effect"),
        (["tune", "list.jsonl", "N=2"], "N=2 would have no effect"),
        (["cache", "list", "--device", "cuda"], "--device would have no effect"),
        (["cache", "clear", "--device", "emulator"], "--device would have no effect"),
        (["cache", "prune", ".", "--cache-dir", "other"], "--cache-dir would have no effect"),
        (["explain", *SHAPE, "--arch", "90", "--cache-dir", "other"], "add --build"),
        (["explain", *SHAPE, "--arch", "90", "--device", "emulator"], "--arch names sm_90"),
        (["explain", *SHAPE, "--arch", "emulator", "--device", "cuda"], "--device cuda would have no effect"),
        (
            [
                "explain",
                "gather_linear",
                "R=1",
                "B=64",
                "H=64",
                "K=64",
                "bias=false",
                "--arch",
                "90",
                "--plan",
                "library",
                "--source",
            ],
            "only calls a library",
        ),
        (["precompile", "list.jsonl", "-o", "bundle", "--arch", "90", "--device", "emulator"], "add --arch emulator"),
        (["run", "mask_iou", "--input", "a=a.npy", "--input", "b=a.npy", "--seed", "0"], "--seed would have no effect"),
        (["run", *SHAPE, "--plan", ""], "--plan: is empty"),
        (["run", *SHAPE, "--cache-dir", ""], "--cache-dir: is empty"),
        (["explain", *SHAPE, "--arch", ""], "--arch: is empty"),
        (["cache", "prune", "--max-size", ""], "--max-size: is empty"),
        (["cache", "prune", "--unused-days", ""], "--unused-days: is empty"),
        (["doctor", "--meet", ""], "--meet: is empty"),
        (["doctor", "--quick"], "--quick would have no effect"),
    ],
)
def test_an_option_without_effect_is_refused(tool, tmp_path, words, message):
    (tmp_path / "list.jsonl").write_text(ONE_MASK)
    np.save(tmp_path / "a.npy", np.ones((1, 2, 4), np.float32))
    assert message in tool(*words, status=2)


def test_those_options_are_taken_where_they_have_an_effect(tool, tmp_path):
    assert tool("tune", "gather_masks", "N=2", "H=1", "W=4", "--ranks", "2", "--json")["shapes"][0]["ranks"] == 2
    assert list(tool("explain", *SHAPE, "--arch", "90,emulator", "--device", "emulator", "--json")["plans"]) == [
        "90",
        "emulator",
    ]
    np.save(tmp_path / "a.npy", np.ones((1, 8, 8), np.float32))
    for seed in "12":
        tool("run", "mask_iou", "M=4", "--input", "a=a.npy", "--seed", seed, "--output", f"out={seed}.npy")
    assert np.load(tmp_path / "1.npy").tolist() != np.load(tmp_path / "2.npy").tolist()


def test_doctor_makes_a_group_of_one_rank_and_leaves_no_folder(tool, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    assert "ipc for 1 rank, because " in tool("doctor", "--ranks", "1")
    assert list((tmp_path / "scratch").glob("shapejit-*")) == []


def test_doctor_says_how_the_emulator_maps_memory(tool):
    found = tool("doctor", "--ranks", "2", "--device", "emulator", "--json", "--quick")["transport"]["detail"]
    assert found == "ipc for 2 ranks, because every rank has mapped every other's memory by file descriptor"


def test_one_of_anything_is_singular(tool, tmp_path):
    (tmp_path / "list.jsonl").write_text(ONE_MASK)
    assert "bundle: 1 shape, " in tool("precompile", "list.jsonl", "-o", "bundle", "--arch", "90")
    assert "the bundle names sm_90" in tool("precompile", "bundle", "--device", "emulator", status=2)
    assert " 1 block of " in tool("explain", "rope_index", "B=1", "S=8", "--arch", "90")
    tool("explain", "gather_masks", "N=1", "H=1", "W=4", "--arch", "90", "--build")
    assert ": 1 kernel, " in tool("cache", "list")


@pytest.mark.parametrize("arch", ["90", "9.0", "SM_90"])
def test_explain_names_the_architecture_in_one_way(tool, arch):
    report = tool("explain", *SHAPE, "--arch", arch)
    assert report.splitlines()[0].endswith("1 rank, for sm_90")
    assert "cuBLASLt: a product in f32" in report


def test_help_lists_every_key_of_every_operator(tool):
    lines = tool("run", "--help").partition("Operators and their keys:\n")[2].splitlines()
    listed = {line.split()[0]: set(re.findall(r"(\w+)=", line)) for line in lines if line.startswith("  ")}
    assert {"clock", "padding"} < listed["rope_index"]
    for op, keys in listed.items():
        taken = tool("run", op, "unknown=1", status=2).partition("the keys are ")[2]
        assert keys == set(taken.strip().split(", "))


@pytest.mark.parametrize("text", ["", "# only a comment\n"])
def test_tune_refuses_a_list_without_shapes(tool, tmp_path, text):
    (tmp_path / "list.jsonl").write_text(text)
    assert "list.jsonl lists no shapes" in tool("tune", "list.jsonl", status=2)
