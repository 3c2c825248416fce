"""The shape lists of Evo 2 are what its patched mixers trace. Run as a program, this makes those calls."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import shapejit

LISTS = Path(__file__).parents[2] / "cache"
SIZES = {"1b": 1920, "7b": 4096, "40b": 8192}
BATCHES, LENGTHS = (1, 4), (512, 8192)


def call_every_mixer(size):
    """With SHAPEJIT_JIT=off, so that each call is traced and then fails, for want of its kernel."""
    import tiny_evo2

    from shapejit.integrations import _vortex_probe, vortex

    def probe(*arguments):
        with pytest.raises(shapejit.Error, match="precompile"):
            _vortex_probe.mismatch(*arguments)

    vortex.mismatch = probe
    for layer in tiny_evo2.MIXERS:
        with torch.device("meta"):
            block = tiny_evo2.random_evo2.vortex.model.get_block(
                tiny_evo2.random_evo2.config(size), tiny_evo2.MIXERS.index(layer)
            )
        mixer = block.filter.to_empty(device=tiny_evo2.DEVICE)
        assert vortex.patch(block) == 1
        for batch, length in itertools.product(BATCHES, (1, *LENGTHS)):
            z = mixer.short_filter_weight.new_empty(batch, length, 3 * mixer.hidden_size)
            ways = [{"inference_params": tiny_evo2.no_state(layer)}]
            if length > 1:
                ways += [{}, {"padding_mask": z.new_ones(batch, length, dtype=torch.bool)}]
            for way in ways:
                with torch.no_grad(), pytest.raises(shapejit.Error, match="precompile"):
                    mixer(z, **way)


def shapes_in(path):
    """Each line's, with its arrays multiplied out."""
    lines = [json.loads(line) for line in path.read_text().splitlines() if line.startswith("{")]
    choices = [[[(key, each) for each in (v if isinstance(v, list) else [v])] for key, v in x.items()] for x in lines]
    return {frozenset(shape) for each in choices for shape in itertools.product(*each)}


def test_the_lists_are_the_shapes_that_are_traced(tmp_path):
    pytest.importorskip("vortex", reason="needs the vtx package, which tools/test.sh installs")
    trace = tmp_path / "trace.jsonl"
    variables = {"SHAPEJIT_TRACE": str(trace), "SHAPEJIT_JIT": "off", "SHAPEJIT_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, __file__, *SIZES], env=os.environ | variables, check=True, timeout=300)
    traced = shapes_in(trace)
    probes = {shape for shape in traced if ("D", 32) in shape}
    for size, channels in SIZES.items():
        assert shapes_in(LISTS / f"evo2-{size}.jsonl") == probes | {each for each in traced if ("D", channels) in each}


if __name__ == "__main__":
    for each in sys.argv[1:]:
        call_every_mixer(each)
