"""Every command and flag of the tool, and its exit statuses."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from shell import LINEAR, call, report

DEVICE = os.environ.get("SHAPEJIT_DEVICE", "cuda")
OWN = '{"define": "k", "source": "__global__ void k(int* out) { *out = N; }"}\n{"template": "k", "constants": {"N": 1}}'


def about():
    version = call("--version").stdout
    assert version.count(".") == 2
    assert subprocess.check_output([sys.executable, "-m", "shapejit", "--version"], text=True) == version
    assert all(
        command in call("-h").stdout for command in ("run", "explain", "bench", "tune", "precompile", "cache", "doctor")
    )
    assert "--ranks" in call("run --help").stdout
    for wrong in (
        "",
        "run no_such_operator",
        f"run {LINEAR} Q=1",
        f"run {LINEAR} --no-such-flag",
        "run gather_linear R=2",
    ):
        call(wrong, 2)


def run():
    call(f"run {LINEAR}")
    done = report(f"run {LINEAR.lower()} DTYPE=Float32 --ranks 2 --device {DEVICE}")
    assert [result["ok"] for result in done["results"]] == [True, True]
    assert report(f"run {LINEAR} --plan library")["plan"] == "library"
    assert report(f"run {LINEAR} --cache-dir elsewhere")["kernels"][0]["path"].count("elsewhere") == 1

    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        call(f"run {LINEAR} --seed {seed} --output out={name}.npy")
    assert np.load("a.npy").tolist() == np.load("b.npy").tolist() != np.load("c.npy").tolist()


def files(line, inputs, outputs):
    for name, values in inputs.items():
        np.save(f"{name}.npy", values)
    flags = [f"--input {name}={name}.npy" for name in inputs] + [f"--output {name}={name}.npy" for name in outputs]
    call(f"run {line} {' '.join(flags)}")
    return [np.load(f"{name}.npy").tolist() for name in outputs]


def tensors_by_name():
    """Keys that are left out have their defaults, which these inputs tell from their neighbours."""
    inputs = {"x": np.ones((2, 3, 8)), "weight": np.ones((5, 16)), "bias": np.ones(5)}
    assert files("gather_linear", inputs, ["out"]) == [[[17] * 5] * 3]

    inputs = {"input_ids": [[0, 151652, 151655, 151655, 151652, 151656, 151656, 7]], "attention_mask": [[0] + [1] * 7]}
    inputs |= {"image_grid_thw": [[1, 2, 4]], "video_grid_thw": [[2, 2, 2]], "second_per_grid_ts": np.float32([1.5])}
    positions, deltas = files("rope_index", inputs, ["positions", "deltas"])
    assert (positions[0], deltas) == ([[1, 0, 1, 1, 3, 4, 7, 8]], [[1]])

    for area, expected in ((70, True), (69, False)):
        masks = np.float32(np.arange(100) < [[100], [area], [10]]).reshape(3, 10, 10)
        inputs = {"masks": masks, "scores": np.float32([4, 5, 6]), "last_occluded": [2, 5, 7]}
        out, *rest = files("suppress_masks", inputs, ["out", "out_scores", "suppressed", "areas"])
        assert (out[1][0][0], rest) == (-10 if expected else 1, [[4, 5, 6], [False, expected, False], [100, area, 10]])
    inputs.pop("last_occluded")
    assert files("gather_masks", inputs, ["out", "out_scores"]) == [masks.tolist(), [4, 5, 6]]
    assert files("mask_iou", {"a": masks, "b": masks}, ["out"])[0][0] == np.float32([1, 0.69, 0.1]).tolist()

    ones = np.ones((1, 4, 8), np.float32)
    inputs = {"x1": ones, "x2": ones, "v": ones, "h": np.float32([[1, 2, 4]] * 2), "bias": np.float32([10] * 4)}
    assert files("hyena_conv dtype=f32", inputs, ["out"])[0][0][:3] == [[11] * 4, [13] * 4, [17] * 4]


def explain():
    assert "direct" in call(f"explain {LINEAR} --device {DEVICE}").stdout
    plans = report(f"explain {LINEAR} --ranks 2 --arch sm_80,sm_90")["plans"]
    assert [plans[arch][0]["bytes_to_peers"] for arch in ("sm_80", "sm_90")] == [96, 96]
    (plan,) = report(f"explain {LINEAR} --arch sm_90 --plan generic --source --build --cache-dir built")["plans"][
        "sm_90"
    ]
    assert plan["name"] == "generic"
    assert "__global__" in plan["steps"][0]["source"]
    assert Path(plan["steps"][0]["kernel"]["path"]).resolve().parent == Path("built/sm_90").resolve()


def bench_and_tune():
    (plan,) = report(f"bench {LINEAR} --plan direct --ranks 2 --device {DEVICE}")["plans"]
    assert (plan["name"], plan["ok"], plan["microseconds"] > 0) == ("direct", True, True)
    assert "library" in call(f"bench {LINEAR} --plan library --cache-dir elsewhere").stdout
    (tuned,) = report(f"tune {LINEAR} --ranks 1 --device {DEVICE} --cache-dir elsewhere")["shapes"]
    assert report(f"run {LINEAR} --cache-dir elsewhere")["plan"] == tuned["winner"]
    Path("list.jsonl").write_text('{"op": "gather_linear", "R": 2, "B": 3, "H": 8, "K": 5}')
    assert [shape["op"] for shape in report("tune list.jsonl --cache-dir elsewhere")["shapes"]] == ["gather_linear"]


def precompile():
    Path("own.jsonl").write_text(OWN)
    assert report("precompile own.jsonl --arch 9.0 -o bundle -j 1 --device cuda --cache-dir elsewhere")["compiled"] == 1
    assert Path("bundle/tuning.jsonl").exists()
    made = report("precompile - bundle --arch 80,sm_90 --output second --jobs 2", stdin=OWN)
    assert (made["archs"], made["kernels"]) == (["sm_80", "sm_90"], 2)
    assert report("precompile bundle")["compiled"] == 0


def cache():
    entries = report("cache list built")["entries"]
    assert [entry["path"] for entry in report("cache list --cache-dir built")["entries"]] == [
        entry["path"] for entry in entries
    ]
    assert {entry["state"] for entry in report("cache verify built")["entries"]} == {"sound"}
    assert report("cache prune built --max-size 512M --unused-days 30")["kept"] == len(entries)
    Path(entries[0]["path"]).unlink()
    Path(entries[0]["path"]).write_text("damaged")
    call("cache verify --cache-dir built", 1)
    assert report("cache prune --cache-dir built --max-size 0")["removed"] == len(entries)
    assert report("cache clear elsewhere")["removed"] > 0
    assert Path("elsewhere/tuning.jsonl").exists()
    call("cache clear --cache-dir elsewhere --tuning")
    assert not Path("elsewhere/tuning.jsonl").exists()


def doctor():
    found = report(f"doctor --device {DEVICE} --cache-dir elsewhere")
    assert (found["ok"], found["launch"]["usable"], "elsewhere" in found["cache"]["detail"]) == (True, True, True)
    assert report("doctor --ranks 2")["transport"]["usable"]
    assert report("doctor --meet meeting", RANK="0", WORLD_SIZE="1")["transport"]["usable"]


for part in (about, run, tensors_by_name, explain, bench_and_tune, precompile, cache, doctor):
    part()
