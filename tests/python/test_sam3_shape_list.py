"""A bundle of cache/sam3.jsonl serves a patched SAM 3. Run as a program, this patches one and makes its calls."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import shapejit

ROOT = Path(__file__).parents[2]
LIST = ROOT / "cache" / "sam3.jsonl"


def run_frames():
    import tiny_sam3

    sys.path.append(str(ROOT / "tools"))
    from benchmark.sam3_frame import Frame

    from shapejit.integrations.transformers import patch

    tiny_sam3.processor()
    for count, prompts, width in (3, 1, 1920), (32, 2, 854), (140, 3, 640), (140, 1, 640):
        frame = Frame(count, video=(480, width))
        assert len(patch(frame.model, frame.processor)) == 6
        frame.session.obj_id_to_prompt_id = dict(zip(range(count), itertools.cycle(range(prompts))))
        frame.session.prompts = dict(enumerate("abc"))
        frame.results()
        for dtype in torch.bfloat16, torch.float16:
            frame.tracks, frame.detections = frame.tracks.to(dtype), frame.detections.to(dtype)
            frame.suppressed, frame.outputs["obj_id_to_mask"] = frame.tracks, dict(enumerate(frame.tracks.split(1)))
            frame.totals()["all"]()
    print(shapejit.stats())


def test_the_list_has_the_patchs_own_operator_as_it_is_defined(tool):
    from shapejit.integrations._sam3.upsampling import _UPSAMPLE

    name = _UPSAMPLE._op.native.full_name
    assert "1 block of 256 threads" in tool(
        "explain", name, "--from", LIST, "n=1", "h=2", "w=2", "ceiling=0", "--arch", "90"
    )


@pytest.mark.gpu
def test_a_patched_model_needs_only_the_bundle(tool, tmp_path):
    tool("precompile", LIST, "-o", "bundle")
    variables = {"BUNDLE": tmp_path / "bundle", "JIT": "off", "CACHE_DIR": tmp_path / "empty"}
    settings = os.environ | {f"SHAPEJIT_{name}": str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, __file__], env=settings, capture_output=True, text=True, timeout=300)
    assert "'compiles': 0, 'disk_hits': 0, 'generic_launches': 0" in done.stdout, done.stdout + done.stderr


if __name__ == "__main__":
    run_frames()
