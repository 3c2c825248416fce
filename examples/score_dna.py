"""Scores a DNA sequence with Evo 2, before and after patching it, and then continues the sequence.

    python examples/score_dna.py [--model evo2_7b] [--sequence ACGT...] [--tokens 32] [--chunk 8192]

With --model it loads that checkpoint through the evo2 package. Without, it needs only vtx, and builds a tiny model with
random weights, whose DNA means nothing. Without a GPU, set SHAPEJIT_DEVICE=emulator.
"""

import argparse
import importlib
import os
from typing import Any

import torch
from torch import Tensor

from shapejit.integrations.vortex import patch

DEVICE = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"
BASES = torch.tensor(list(b"ACGT"))  # a token is its letter's code


def load(name: str | None) -> Any:
    if name is not None:
        return importlib.import_module("evo2").Evo2(name).model
    torch.manual_seed(0)
    return importlib.import_module("random_evo2").model()


def score(model: Any, ids: Tensor) -> float:
    """The mean log-likelihood of each base, given those before it."""
    logits, _ = model(ids)
    return -float(torch.nn.functional.cross_entropy(logits[0, :-1].float(), ids[0, 1:]))


def continuation(model: Any, ids: Tensor, tokens: int, chunk: int) -> str:
    """Prefills in chunks, which only a patched model can, and then takes the likeliest base at each step."""
    params = model.initialize_inference_params(max_seqlen=ids.shape[1] + tokens)

    def feed(part: Tensor) -> Tensor:
        logits, _ = model(part, params)
        params["mha"].seqlen_offset += part.shape[1]
        return BASES[logits[0, -1].cpu()[BASES].argmax()]

    for part in ids.split(chunk, 1):
        base = feed(part)
    bases = [base]
    while len(bases) < tokens:
        bases.append(feed(bases[-1].view(1, 1).to(ids.device)))
    return "".join(chr(int(each)) for each in bases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="such as evo2_7b")
    parser.add_argument("--sequence", type=str.upper, default="GATTACAGGCTTAACG" * 10)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--chunk", type=int, default=8192)
    options = parser.parse_args()
    if len(options.sequence) < 2 or set(options.sequence) - set("ACGTN"):
        parser.error("--sequence must be two or more of the letters A, C, G, T and N")
    if min(options.tokens, options.chunk) < 1:
        parser.error("--tokens and --chunk must be at least 1")

    model = load(options.model)
    ids = torch.tensor([list(options.sequence.encode())], device=DEVICE)
    with torch.inference_mode():
        print(f"score by vortex: {score(model, ids):.3f}")
        print(f"patched {patch(model)} mixers")
        print(f"score by shapejit: {score(model, ids):.3f}")
        print(f"continuation: {continuation(model, ids, options.tokens, options.chunk)}")


if __name__ == "__main__":
    main()
