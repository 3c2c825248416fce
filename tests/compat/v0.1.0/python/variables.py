"""Every SHAPEJIT_* variable has its effect. They are tried in the emulator, where all of them apply."""

import json
import os
import shutil
import time
from pathlib import Path

from shell import call, report

MASKS = "gather_masks N=3 H=10 W=10"
os.environ["SHAPEJIT_DEVICE"] = "emulator"
assert report(f"run {MASKS}")["device"] == "emulator"
call(f"run {MASKS}", 2, SHAPEJIT_DEVICE="abacus")
assert report(f"run {MASKS} --device emulator", SHAPEJIT_DEVICE="cuda")["ok"]

assert report("cache list", SHAPEJIT_CACHE_DIR="own")["folder"].endswith("own")
assert report("cache list", SHAPEJIT_CACHE_DIR=None, XDG_CACHE_HOME=os.getcwd())["folder"] == os.path.abspath(
    "shapejit"
)
home = {"SHAPEJIT_CACHE_DIR": None, "XDG_CACHE_HOME": None, "HOME": os.getcwd()}
assert report("cache list", **home)["folder"] == os.path.abspath(".cache/shapejit")

call(f"run {MASKS}", SHAPEJIT_TRACE="trace.jsonl")
assert json.loads(Path("trace.jsonl").read_text())["op"] == "gather_masks"
assert call(f"run {MASKS}").stderr == ""
assert "masks" in call(f"run {MASKS}", SHAPEJIT_LOG="info").stderr

# A cache that has only the generic plan.
call(f"run {MASKS}", 1, SHAPEJIT_JIT="off", SHAPEJIT_CACHE_DIR="generic")
Path("generic/emulator").mkdir(parents=True, exist_ok=True)
for kernel in report(f"run {MASKS} --plan generic")["kernels"]:
    shutil.copy(kernel["path"], "generic/emulator")
for mode, launches in (("off", 1), ("blocking", 0)):
    done = report(f"run {MASKS}", SHAPEJIT_JIT=mode, SHAPEJIT_CACHE_DIR="generic")
    assert (done["generic_launches"], done["compiles"] > 0) == (launches, not launches)
assert report(f"run {MASKS}", SHAPEJIT_JIT="background", SHAPEJIT_CACHE_DIR="generic")["ok"]
assert report("cache prune generic", SHAPEJIT_CACHE_LIMIT="1G")["removed"] == 0
assert report("cache prune generic", SHAPEJIT_CACHE_LIMIT="1")["kept"] == 0

call("precompile trace.jsonl --arch sm_90 -o second")
call("precompile - --arch sm_90 -o first", stdin='{"op": "group", "ranks": 1}')
(plan, *_) = report(f"explain {MASKS} --arch sm_90 --build", SHAPEJIT_BUNDLE="first:second")["plans"]["sm_90"]
assert plan["steps"][0]["kernel"]["origin"] == "bundle"

for transport in ("ipc", "nccl"):
    assert transport in report("doctor --ranks 2", SHAPEJIT_TRANSPORT=transport)["transport"]["detail"]
assert report("doctor --ranks 2", SHAPEJIT_TRANSPORT="auto")["ok"]

start = time.monotonic()
assert not report("doctor --meet alone", 1, RANK="0", WORLD_SIZE="2", SHAPEJIT_TIMEOUT="0.2")["transport"]["usable"]
assert time.monotonic() - start < 50

compiler = Path("compiler").absolute()
compiler.write_text(f'#!/bin/sh\necho "$@" >>"{compiler}.log"\nexec c++ "$@"\n')
compiler.chmod(0o755)
assert report("doctor", SHAPEJIT_CXX=str(compiler), SHAPEJIT_DEBUG_DIR="kept")["ok"]
assert "-shared" in Path("compiler.log").read_text()
assert any("__global__" in source.read_text() for source in Path("kept").glob("emulator/*/*.cu"))
