"""Evo 2's architecture with random weights, from the vtx package, where there is no checkpoint, flash-attn or GPU.

Importing this adapts vortex to that for the rest of the process. The tests and the benchmark use it too.
"""

import contextlib
import importlib
import importlib.util
import io
import logging
import os
import sys
import tempfile
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

DEVICE = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"

# The channels, the groups of the short and medium filters, the heads and the width of the MLP.
SIZES = {
    "tiny": (64, 4, 2, 96),
    "1b": (1920, 128, 15, 5120),
    "7b": (4096, 256, 32, 11264),
    "40b": (8192, 512, 64, 22528),
}
LAYERS = ("short", "medium", "long", "attention")


def _import_vortex() -> Any:
    if "flash_attn_2_cuda" not in sys.modules and importlib.util.find_spec("flash_attn_2_cuda") is None:
        sys.modules["flash_attn_2_cuda"] = ModuleType("flash_attn_2_cuda")
    logging.basicConfig()  # or vortex turns on every library's INFO
    here = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # it creates a log file
        try:
            importlib.import_module("vortex.logging")
        finally:
            os.chdir(here)
    importlib.import_module("vortex.model.model")
    return importlib.import_module("vortex.model")


def _rotate(qkv: Tensor, cos: Tensor, sin: Tensor, *, seqlen_offsets: int, **_: Any) -> Tensor:
    """In place of a Triton kernel."""
    at = slice(seqlen_offsets, seqlen_offsets + qkv.shape[1])
    q, k, v = qkv.unbind(2)
    return torch.stack([*(vortex.rotary.apply_rotary_emb_torch(each, cos[at], sin[at]) for each in (q, k)), v], 2)


vortex = _import_vortex()
vortex.rotary.apply_rotary_emb_qkv_ = _rotate
if DEVICE == "cpu":  # the model enters torch.cuda.device at each call, so it gets a torch of its own
    vortex.model.torch = ModuleType("torch")
    vars(vortex.model.torch).update(
        vars(torch), cuda=SimpleNamespace(is_available=lambda: False, device=contextlib.nullcontext)
    )


def config(size: str = "tiny", **changes: Any) -> Any:
    """That of a released model of this size, but with one of each of LAYERS, and without FP8 and flash attention."""
    channels, groups, heads, inner = SIZES[size]
    sizes = {"hidden_size": channels, "num_filters": channels, "num_attention_heads": heads, "inner_mlp_size": inner}
    layers = {f"{name}_layer_idxs": [index] for index, name in enumerate(("hcs", "hcm", "hcl", "attn"))}
    filters = {"short_filter_length": 3, "hcs_filter_length": 7, "hcm_filter_length": 128, "state_size": 16}
    filters |= {"hcs_filter_groups": groups, "hcm_filter_groups": groups}
    others = {"num_layers": len(LAYERS), "vocab_size": 512, "max_seqlen": 8192, "eps": 1e-6, "model_parallel_size": 1}
    on = dict.fromkeys(("interleave", "evo2_style_activations", "hyena_out_proj_bias"), True)
    off = dict.fromkeys(("column_split_hyena", "qkv_proj_bias", "use_flashfft", "use_flash_attn"), False)
    return vortex.utils.dotdict(sizes | layers | filters | others | on | off | changes)


def _randomized(module: Any, dtype: torch.dtype) -> Any:
    """Every layer keeps its input's scale. Poles decay, and stay in f32 as in a loaded model."""
    module.to(DEVICE, dtype).requires_grad_(False)
    for name, parameter in module.named_parameters():
        if name.endswith(("log_poles", "residues")):
            parameter.data = parameter.float()
        if not name.endswith("scale"):
            parameter.normal_(0, parameter.shape[-1] ** -0.5 if parameter.ndim > 1 else 0.3)
    for each in module.modules():
        if hasattr(each, "log_poles"):
            each.log_poles.copy_(-(10 ** (-3 * torch.rand_like(each.log_poles))))
            each.residues.mul_((-2 * each.log_poles[..., 0]).sqrt())
    return module.requires_grad_().eval()


def model(dtype: torch.dtype = torch.bfloat16, **changes: Any) -> Any:
    """A tiny StripedHyena."""
    with contextlib.redirect_stderr(io.StringIO()):  # a progress bar
        return _randomized(vortex.model.StripedHyena(config(**changes)), dtype)


def block(layer: str, size: str = "tiny", **changes: Any) -> Any:
    """One block in bf16: its norms, projections, mixer and MLP."""
    with torch.device(DEVICE):
        return _randomized(vortex.model.get_block(config(size, **changes), LAYERS.index(layer)), torch.bfloat16)


def no_state(layer: str) -> Any:
    """The inference parameters of one Hyena block."""
    cache = vortex.cache
    return cache.HyenaCascadeIIRInferenceParams() if layer == "long" else cache.HyenaCascadeFIRInferenceParams()
