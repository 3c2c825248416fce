"""The real vortex with random weights, and ways to run it."""

import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).parents[2] / "examples"))
pytest.importorskip("vortex", reason="needs the vtx package, which tools/test.sh installs")

import random_evo2
from vortex.model.generation import Generator
from vortex.model.tokenizer import CharLevelTokenizer

DEVICE = random_evo2.DEVICE
MIXERS = random_evo2.LAYERS[:3]
block, no_state = random_evo2.block, random_evo2.no_state


def model(dtype=torch.float32, **changes):
    return random_evo2.model(dtype, **changes)


def tokens(length, batch=2):
    return torch.randint(512, (batch, length), device=DEVICE)


def error(got, expected):
    """Of the worst token."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    return float(((got.double() - expected.double()).norm(dim=-1) / expected.double().norm(dim=-1)).max())


def new_params(model, batch=2):
    params = model.initialize_inference_params(max_seqlen=512)
    params["mha"].max_batch_size = batch
    return params


def feed(model, params, *parts):
    """The logits of these further parts of a sequence."""
    logits = []
    for part in parts:
        logits.append(model(part, params)[0])
        params["mha"].seqlen_offset += part.shape[1]
    return torch.cat(logits, 1)


def states(params):
    names = ("fir_state_dict", "fir_inner_state_dict", "state_dict")
    return {
        (name, layer): state
        for kind in ("hcs", "hcm", "hcl")
        for name in names
        for layer, state in getattr(params[kind], name, {}).items()
    }


def generate(model, prompt, count, **options):
    """The tokens, their logits and the inference parameters, by vortex's own greedy loop."""
    generator = Generator(model, CharLevelTokenizer(512), top_k=1)
    return generator.generate(DEVICE, input_ids=prompt, num_tokens=count, stop_at_eos=False, **options)
