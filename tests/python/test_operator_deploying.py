"""A user's operator in traces, the tool, bundles and the background."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from own_operators import SCALE

HERE = Path(__file__).parent
HOST_CODE = "\nvoid launch(T* x) { scale<<<1, 1>>>(x, x, 1, x); }"
DEFINITION = {
    "operator": "my.scale",
    "template": "scale",
    "signature": "x: T[n, H], w: T[H], by: float -> y: T[n, H]",
    "grid": "n",
    "block": "BLOCK",
    "tune": {"BLOCK": [32, 2048]},
}


@pytest.fixture
def arch(device):
    return ["--arch", "emulator"] if device == "cpu" else []


@pytest.fixture
def listed(tmp_path):
    def write(*shapes, source=SCALE, **changes):
        lines = [
            {"define": "scale", "source": source},
            DEFINITION | changes,
            *({"op": "my.scale"} | each for each in shapes),
        ]
        with (tmp_path / "list.jsonl").open("a") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)
        return "list.jsonl"

    return write


@pytest.fixture
def program(tmp_path, device):
    """Prints go to the result. It has NumPy's or CuPy's arrays as `xp`, which load faster than PyTorch's."""

    def run(text, **variables):
        library = pytest.importorskip("numpy" if device == "cpu" else "cupy").__name__
        start = (
            f"import sys; sys.path.append({str(HERE)!r}); import shapejit, {library} as xp; from own_operators import *"
        )
        command, environment = [sys.executable, "-c", f"{start}\n{text}"], os.environ | variables
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=120).strip()

    return run


def test_the_example_goes_from_python_to_a_bundle_to_cpp(tool, build, arch, tmp_path):
    example = [sys.executable, HERE.parents[1] / "examples/rms_norm.py"]
    traced = os.environ | {"SHAPEJIT_TRACE": str(tmp_path / "shapes.jsonl")}
    winner, verdict = subprocess.check_output(example, env=traced, text=True, timeout=300).splitlines()
    assert verdict == "matches PyTorch"
    assert tool("precompile", "shapes.jsonl", "-o", "bundle", *arch, "--json")["shapes"] == 2
    bare = os.environ | {"SHAPEJIT_CACHE_DIR": str(tmp_path / "empty"), "SHAPEJIT_LOG": "info", "LD_DEBUG": "files"}
    done = subprocess.run(
        [build / "examples/example_from_bundle", tmp_path / "bundle"],
        env=bare,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stdout == "the last value is -2, after 0 compiles\n"
    assert "libshapejit" in done.stderr
    assert "libnvrtc" not in done.stderr
    assert f"H=1024-{winner.split()[-1]} for" in done.stderr


def test_the_tool_takes_it_by_name_and_by_list(tool, listed):
    path = listed({"n": 3, "H": 70})
    (first, *others) = tool("explain", "my.scale", "--from", path, "n=5", "H=8", "T=bf16", "--arch", "80", "--json")[
        "plans"
    ]["80"]
    assert first["steps"][0]["summary"] == "my.scale: 5 blocks of 32 threads, 0 bytes shared; T=bf16 H=8 BLOCK=32"
    assert [plan["name"] for plan in others] == ["BLOCK=2048", "generic"]
    assert tool("run", path, "--json")["results"][0]["checked"] == 210
    assert "held to the default plan's" in tool("run", "my.scale", "--from", path, "n=3", "H=70", "--plan", "generic")
    assert [plan["ok"] for plan in tool("bench", path, "--json", status=1)["plans"]] == [True, False, True]
    assert "BLOCK=2048: rejected: my.scale: the block is (2048, 1, 1)" in tool("tune", path)
    assert "name its trace or bundle with --from" in tool("run", "my.scale", "n=3", status=2)


def test_a_kernel_that_writes_nothing_does_not_pass(tool, listed):
    path = listed({"n": 3, "H": 70}, source="__global__ void scale(const T*, const T*, float, T*) {}")
    assert "WRONG" in tool("run", path, status=1)


def test_the_generic_variant_compiles_for_a_gpu_and_serves_other_sizes(tool, listed, arch, monkeypatch):
    path = listed({"n": 3, "H": 70}, source=SCALE.replace("void", "void __launch_bounds__(BLOCK)") + HOST_CODE)
    assert tool("precompile", path, "-o", "for_gpu", "--arch", "90", "--json")["kernels"] == 2
    tool("precompile", path, "-o", "bundle", *arch)
    monkeypatch.setenv("SHAPEJIT_BUNDLE", "bundle")
    monkeypatch.setenv("SHAPEJIT_JIT", "off")
    report = tool("run", "my.scale", "n=2", "H=33", "--json")
    assert (report["plan"], report["ok"], report["compiles"]) == ("generic", True, 0)


@pytest.mark.parametrize("use", ["static_assert(H > 4);", "#if H < 4\nusing Narrow = int;\n#endif"])
def test_a_source_that_needs_its_sizes_as_constants_has_no_generic_variant(use, tool, listed):
    path = listed({"n": 3, "H": 70}, source=use + SCALE)
    assert tool("precompile", path, "-o", "bundle", "--arch", "90", "--json")["kernels"] == 1
    assert "missing" not in tool("cache", "verify", "bundle").replace("0 missing", "")


def test_a_new_size_is_answered_at_once_in_the_background(program, tmp_path):
    text = """
x = xp.arange(24, dtype="f4")
scale(x[:8], x[:8])
shapejit.wait_for_compiles()
for _ in range(2):
    assert (scale(x, x, 2) == 2 * x * x).all()
    shapejit.wait_for_compiles()
print(shapejit.stats()["generic_launches"])"""
    assert program(text, SHAPEJIT_JIT="background", SHAPEJIT_CACHE_DIR=str(tmp_path / "cache")) == "1"


def test_a_trace_carries_headers_and_leaves_out_what_did_not_compile(program, tool, arch, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/kernel.cuh").write_text(SCALE)
    text = """
x = xp.ones((2, 2, 8), "f4")
make_scale("my.scale", '#include "kernel.cuh"', include_paths=["include"])(x, x[0, 0], 0.5)
try:
    make_scale("my.scale", "no kernel")(x, x[0, 0])
except shapejit.Error:
    print("refused")"""
    assert program(text, SHAPEJIT_TRACE="shapes.jsonl") == "refused"
    _, operator, shape = map(json.loads, (tmp_path / "shapes.jsonl").read_text().splitlines())
    assert (operator["format"], shape) == (3, {"op": operator["operator"], "H": 8, "T": "f32", "by": "0.5", "n": 4})
    shutil.rmtree(tmp_path / "include")
    tool("precompile", "shapes.jsonl", "-o", "bundle", *arch)
    assert (tmp_path / "bundle/shapes.jsonl").read_text() == (tmp_path / "shapes.jsonl").read_text()
    assert tool("run", "bundle", "--json")["ok"]


def test_two_definitions_of_a_name_are_told_apart(tool, listed):
    listed({"n": 3, "H": 70})
    path = listed({"n": 3, "H": 70}, tune={"BLOCK": [64]})
    message = tool("explain", "my.scale", "--from", path, "n=1", "H=1", "--arch", "90", status=2)
    names = [word.strip(",") for word in message.split() if "@" in word]
    plans = [
        tool("explain", name, "--from", path, "n=1", "H=1", "--arch", "90", "--json")["plans"]["90"] for name in names
    ]
    assert sorted(each[0]["name"] for each in plans) == ["BLOCK=32", "BLOCK=64"]


def test_the_tool_runs_a_collective_one(program, tool):
    program(
        "all_gather(xp.ones(4, 'f4'), shapejit.Group.threads(1, shared_bytes=16)[0])", SHAPEJIT_TRACE="shapes.jsonl"
    )
    report = tool("run", "test.all_gather", "--from", "shapes.jsonl", "n=8", "--ranks", "3", "--json")
    assert [(each["ok"], each["checked"]) for each in report["results"]] == [(True, 24)] * 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 4}, "upgrade shapejit"), ({"gird": 1}, "did you mean grid"), ({"grid": "m"}, "cannot use m")],
)
def test_a_wrong_line_is_named(changes, message, tool, listed):
    printed = tool("explain", listed({"n": 1, "H": 1}, **changes), "--arch", "90", status=2)
    assert "list.jsonl, line 2" in printed
    assert message in printed
