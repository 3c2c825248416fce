"""From a trace to a bundle, tuning and the cache, through the command and the package."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

LISTS = Path(__file__).parents[2] / "cache"
GATHER = '{"op": "gather_masks", "N": 2, "H": 2, "W": %s}\n'

PROGRAM = """
import sys, torch, shapejit
for width in map(int, sys.argv[2:]):
    masks = torch.randn(3, 2 * width + 1, device=sys.argv[1])[:, 1::2]
    assert torch.equal(shapejit.gather_masks(masks, masks[:, 0], None)[0], masks)
print(shapejit.stats())
"""


@pytest.fixture
def program(device):
    def run(*widths, **variables):
        settings = {f"SHAPEJIT_{name.upper()}": str(value) for name, value in variables.items()}
        words = [sys.executable, "-c", PROGRAM, device, *map(str, widths)]
        done = subprocess.run(words, env=os.environ | settings, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


def test_a_traced_program_runs_from_its_bundle_and_may_exit_while_it_compiles(tool, program, tmp_path):
    program(4, 5, trace=tmp_path / "trace.jsonl")
    assert tool("precompile", "trace.jsonl", "-o", "bundle", "--json")["shapes"] == 2
    deployed = {"bundle": (tmp_path / "bundle").rename(tmp_path / "moved"), "cache_dir": tmp_path / "empty"}
    report = program(4, 5, 6, jit="off", **deployed)
    assert "'compiles': 0, 'disk_hits': 0, 'generic_launches': 1" in report
    assert report.count("not precompiled") == 1
    assert "W=6" in report
    assert "'generic_launches': 20" in program(*range(10, 30), jit="background", **deployed)


def test_precompile_needs_no_gpu_and_resumes_after_a_kill(tool, build, tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEJIT_DEVICE", "cuda")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    (tmp_path / "list.json").write_text(GATHER % [4, 8, 12, 16], encoding="utf-16")
    assert "--arch sm_90" in tool("precompile", "list.json", "-o", "bundle", status=2)
    assert not (tmp_path / "bundle").exists()

    words = ["precompile", "list.json", "--arch", "8.0,90", "-o", "bundle"]
    with subprocess.Popen([build / "shapejit", *words, "-j", "1"], cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and not list(tmp_path.glob("bundle/*/*.kernel")):
            time.sleep(0.005)
        first.send_signal(signal.SIGSTOP)
        assert "another process is building" in tool(*words, status=1)
        first.kill()
    assert "unfinished" in tool("cache", "verify", "bundle", status=1)
    report = tool(*words, "--json")
    assert report["archs"] == ["sm_80", "sm_90"]
    assert 0 < report["compiled"] < report["kernels"] == 16

    next(tmp_path.glob("bundle/sm_80/*")).unlink()
    assert "missing" in tool("cache", "verify", "bundle", status=1)
    report = tool("precompile", "bundle")
    assert "] 16 of 16 kernels" in report
    assert "1 compiled, 15 already there" in report
    assert "16 sound" in tool("cache", "verify", "bundle")


def test_the_command_that_a_miss_names_builds_it(tool, build, tmp_path, monkeypatch):
    shape = ["gather_masks", "N=2", "H=2", "W=4", "masks.strides=20,5,1"]
    monkeypatch.setenv("SHAPEJIT_JIT", "off")
    command = tool("run", *shape, status=1).split("`")[1]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=os.environ | {"PATH": f"{build}:{os.defpath}"})
    monkeypatch.setenv("SHAPEJIT_BUNDLE", "bundle")
    assert [kernel["origin"] for kernel in tool("run", *shape, "--json")["kernels"]] == ["bundle"]


@pytest.mark.parametrize("is_bundle", [False, True])
def test_the_command_that_verify_names_mends_a_folder_of_any_name(tool, build, tmp_path, is_bundle):
    folder = "-it's $HOME; *"
    (tmp_path / "list").write_text(GATHER % 4)
    built = ["explain", "list", "--build", f"--cache-dir={folder}"]
    tool(*(["precompile", "list", f"--output={folder}"] if is_bundle else built), "--arch", "80")
    entry = next((tmp_path / folder).glob("sm_80/*.kernel"))
    entry.unlink()
    entry.write_text("damaged")
    command = tool("cache", "verify", f"--cache-dir={folder}", status=1).split("`")[1]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=os.environ | {"PATH": f"{build}:{os.defpath}"})
    tool("cache", "verify", f"--cache-dir={folder}")


def test_run_uses_the_winner_that_tune_stored(tool, tmp_path):
    shape = ["suppress_masks", "N=5", "H=4", "W=6", "out.base=masks"]
    (tuned,) = tool("tune", *shape, "--json")["shapes"]
    assert [(plan["name"], plan["ok"]) for plan in tuned["plans"]] == [("sift", True), ("product", True)]
    assert tool("run", *shape, "--json")["plan"] == tuned["winner"]
    records = tmp_path / "cache" / "tuning.jsonl"
    for winner in ["sift", "product"]:
        records.write_text(records.read_text().replace(f'"winner":"{tuned["winner"]}"', f'"winner":"{winner}"'))
        tuned["winner"] = winner
        assert tool("run", *shape, "--json")["plan"] == winner

    (tmp_path / "list.jsonl").write_text(GATHER % 4)
    tool("precompile", "list.jsonl", "--arch", "90", "-o", "first")
    tool("precompile", "first", "-o", "second", "--cache-dir", "empty")
    assert (tmp_path / "second" / "tuning.jsonl").read_text() == records.read_text()

    expanded = '{"op": "suppress_masks", "N": 5, "H": 4, "W": 6, "masks.strides": "0,6,1"}\n'
    (tmp_path / "list.jsonl").write_text(expanded + GATHER % 4)
    report = tool("tune", "list.jsonl")
    assert "line 1: elements of masks share memory" in report
    assert "direct is the only candidate" in report


def test_cache_commands_list_verify_prune_and_clear(tool, tmp_path):
    assert tool("cache", "list", "--json")["entries"] == []
    for width in (4, 8, 12):
        tool("explain", "gather_masks", "N=1", "H=1", f"W={width}", "--arch", "90", "--build")
    (tmp_path / "cache" / "notes.txt").write_text("precious")
    _, middle, newest = tool("cache", "list", "--json")["entries"]
    Path(middle["path"]).write_text("")
    assert f"damaged  {middle['path']}" in tool("cache", "verify", status=1)
    assert tool("cache", "prune", "--max-size", str(newest["bytes"]), "--json")["removed"] == 2
    assert [entry["path"] for entry in tool("cache", "verify", "--json")["entries"]] == [newest["path"]]
    assert "removed 1 file (" in tool("cache", "clear")
    assert (tmp_path / "cache" / "notes.txt").read_text() == "precious"
    assert "not a number of bytes" in tool("cache", "prune", "--max-size", "big", status=2)


# Stand-ins for the library, loaded ahead of it.
NO_NVRTC = """
#include <dlfcn.h>
#include <cstring>
extern "C" void* dlopen(const char* file, int flags) {
  const auto real = reinterpret_cast<void* (*)(const char*, int)>(dlsym(RTLD_NEXT, "dlopen"));
  return real(file && std::strstr(file, "libnvrtc") ? "libnvrtc.absent" : file, flags);
}"""
OLD_NVRTC = 'extern "C" int nvrtcVersion(int* major, int* minor) { *major = 12, *minor = 1; return 0; }'


@pytest.mark.parametrize(
    ("source", "soname", "message"),
    [(NO_NVRTC, "shim.so", "NVRTC was not found"), (OLD_NVRTC, "libnvrtc.so.13", "NVRTC 12.1 is too old")],
    ids=["missing", "old"],
)
def test_an_unusable_nvrtc_is_named_and_a_bundle_needs_none(tool, tmp_path, monkeypatch, source, soname, message):
    (tmp_path / "list").write_text(GATHER % 4)
    tool("precompile", "list", "--arch", "sm_80", "-o", "bundle")
    assert "sm_990 cannot be built by NVRTC 1" in tool("precompile", "list", "--arch", "990", "-o", "new", status=1)
    words = ["c++", "-shared", "-fPIC", "-xc++", "-", f"-Wl,-soname,{soname}", "-o", tmp_path / "shim.so"]
    subprocess.run(words, input=source, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "shim.so"))
    monkeypatch.setenv("SHAPEJIT_BUNDLE", "bundle")
    explain = ["explain", "gather_masks", "N=9", "H=2", "--arch", "sm_89", "--build"]
    assert "read from a bundle" in tool(*explain, "W=4")
    report = tool(*explain, "W=8", status=1)
    assert message in report
    assert "12.4 or later" in report


@pytest.mark.parametrize("name", sorted(path.name for path in LISTS.glob("*.jsonl")))
def test_every_shape_of_a_checked_in_list_can_be_planned(tool, name):
    # An architecture that no compiler has stops it after planning.
    assert "sm_990 cannot be built" in tool("precompile", str(LISTS / name), "--arch", "990", "-o", "bundle", status=1)


def test_the_wheel_lists_generic_plans_for_every_operator(tool):
    usage = tool("run", "--help").partition("Operators and their keys:")[2]
    listed = (LISTS / "generic.jsonl").read_text()
    operators = [line.split()[0] for line in usage.splitlines() if line.startswith("  ")]
    assert operators
    assert [name for name in operators if f'"{name}"' not in listed] == []
