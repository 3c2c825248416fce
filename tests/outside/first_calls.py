"""With an installed wheel and an empty cache, no operator's first call waits for a compiler.

It runs the `shapejit` on PATH. With --mock the driver runs no kernels, so results are not checked.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# None has the sizes of cache/generic.jsonl.
SHAPES = [
    "gather_linear R=4 B=12 H=32 K=56",
    "gather_linear R=4 B=3 H=33 K=17 dtype=bf16 bias=false ranks=4",
    "all_gather R=2 B=5 H=24 dtype=f16 ranks=2",
    "reduce_scatter R=3 B=5 W=21",
    "rope_index B=2 S=300",
    "rope_index B=3 S=90 convention=qwen3-vl@5.27 types=i32 mask=bool",
    "gather_masks N=5 H=9 W=7 dtype=bf16 ranks=2",
    "suppress_masks N=13 H=32 W=32 out.base=masks prompts=true",
    "suppress_masks N=150 H=16 W=16 dtype=f16 ranks=2",
    "mask_iou N=7 M=3 H=20 W=20 dtype=bool b_dtype=f32",
    "nms_masks N=9 H=20 W=20 dtype=bf16",
    "fill_holes N=2 H=40 W=33 dtype=f16",
    "suppress_shrunken N=4 H=16 W=16 height=40 width=50",
    "render_masks N=4 H=16 W=16 height=40 width=50 dtype=bf16 prompts=true",
    "hyena_conv D=16 L=300 K=7 G=4 h_dtype=f32",
    "hyena_conv D=4 L=5000 dtype=f32",
    "hyena_conv D=8 L=512 dtype=f16 ranks=2",
    "hyena_conv_backward D=16 L=300 K=7",
    "hyena_conv_backward D=8 L=512 h_dtype=f32 ranks=2",
    "hyena_mixer D=32 L=100 K=7 G=2 mask=bool",
    "hyena_mixer D=32 L=1 K=16 modal=true state=true",
    "hyena_mixer D=16 L=512 K=16 modal=true ranks=2",
    "hyena_mixer_backward D=16 L=100 K=7 dtype=f32",
    "hyena_mixer_backward D=16 L=512 K=16 modal=true ranks=2",
]
PROCESSES = 4


def line_of(shape):
    op, *keys = shape.split()
    return json.dumps({"op": op, **dict(key.split("=") for key in keys)}) + "\n"


def first_calls(shapes, jit):
    """The tool makes a new engine for each shape of a list."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shapes.jsonl").write_text("".join(map(line_of, shapes)))
        command = ["shapejit", "run", "shapes.jsonl", "--json", "--cache-dir", "cache"]
        variables = {**os.environ, "SHAPEJIT_JIT": jit}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    reports = [json.loads(text) for text in re.findall(r"^{$.*?^}$", done.stdout, re.MULTILINE | re.DOTALL)]
    assert sum("bundle_hits" in report for report in reports) == len(shapes), done.stderr
    for report in reports:
        # Whatever was compiled came after a call that the generic plan served.
        assert report["compiles"] == 0 or (jit == "background" and report["generic_launches"] > 0), report
        assert report["ok"] or "--mock" in sys.argv, report


usage = subprocess.run(["shapejit", "run", "--help"], capture_output=True, text=True, check=True).stdout
operators = set(re.findall(r"^  (\w+) ", usage.partition("Operators and their keys:")[2], re.MULTILINE))
assert operators == {shape.split()[0] for shape in SHAPES}, operators
with ThreadPoolExecutor(PROCESSES) as pool:
    for mode in ("off", "background"):
        list(pool.map(first_calls, [SHAPES[i::PROCESSES] for i in range(PROCESSES)], [mode] * PROCESSES))
        print(f"SHAPEJIT_JIT={mode}: {len(SHAPES)} first calls of {len(operators)} operators waited for no compiler")
