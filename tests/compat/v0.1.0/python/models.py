"""shapejit.integrations.transformers, and the pickles in files/.

Releases of transformers change their classes, so this holds steady classes of its own in their place.
"""

import copy
import functools
import pickle
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from common import DEVICE, IMAGE, POSITIONS, START, VIDEO, linear_case, rope_case, same, tensor

import shapejit
from shapejit.integrations.transformers import patch, unpatch

FILES = Path(__file__).parents[1] / "files"
PICKLED_WITH = "5.27."


class Config:
    model_type = "qwen2_5_vl"
    vision_config = SimpleNamespace(spatial_merge_size=2, tokens_per_second=2)
    image_token_id, video_token_id, vision_start_token_id = IMAGE, VIDEO, START


class Model(torch.nn.Module):
    """Follows transformers 4.49."""

    config = Config()
    calls = 0

    def get_rope_index(
        self, input_ids, image_grid_thw=None, video_grid_thw=None, second_per_grid_ts=None, attention_mask=None
    ):
        self.calls += 1
        mask = None if attention_mask is None else (attention_mask == 1).to(DEVICE)
        tables = image_grid_thw, video_grid_thw, second_per_grid_ts
        results = shapejit.rope_index(input_ids.to(DEVICE), *tables, mask, 2, IMAGE, VIDEO, START, 2)
        return tuple(result.to(input_ids.device) for result in results)


def patching():
    model, prompt = Model(), rope_case()[:5]
    assert patch(model=torch.nn.Sequential(model)) == "qwen2.5-vl"
    model.calls = 0
    for patched in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert (patched.get_rope_index(*prompt)[0].tolist(), patched.calls) == (POSITIONS, 0)
    unpatch(model=model)
    assert (model.get_rope_index(*prompt)[0].tolist(), model.calls) == (POSITIONS, 1)


class Qwen(torch.nn.Module):
    """Has the signature of transformers 5.27, and no answer of its own."""

    def get_rope_index(
        self,
        input_ids,
        mm_token_type_ids,
        image_grid_thw=None,
        video_grid_thw=None,
        second_per_grid_ts=None,
        attention_mask=None,
        **kwargs,
    ):
        return "the original"


@functools.cache
def steady_class(name):
    if name == "Qwen2_5_VLModel":
        return Qwen
    if name.endswith("Config"):
        return type(name, (), {"model_type": "qwen2_5_vl"})
    return type(name, (torch.nn.Module,), {})


class WithoutTransformers(pickle.Unpickler):
    def find_class(self, module, name):
        return steady_class(name) if module.startswith("transformers.") else super().find_class(module, name)


def pickled_model():
    ids = tensor([[0, 12, 10, 10, 12, 11, 11, 7]])
    _, images, videos, seconds, mask, *_ = rope_case()
    prompt = {"input_ids": ids, "mm_token_type_ids": (ids == 10) + 2 * (ids == 11), "attention_mask": mask}
    prompt |= {"image_grid_thw": images, "video_grid_thw": videos, "second_per_grid_ts": seconds}
    expected = tensor(POSITIONS) * mask, tensor([[2]])

    with (FILES / "patched_qwen.pickle").open("rb") as file:
        model = WithoutTransformers(file).load().to(DEVICE)
    same(model.model.get_rope_index(**prompt), expected)
    unpatch(model)
    assert model.model.get_rope_index(**prompt) == "the original"

    if transformers.__version__.startswith(PICKLED_WITH):
        model = pickle.loads((FILES / "patched_qwen.pickle").read_bytes()).to(DEVICE)
        pixels = {
            "pixel_values": torch.ones(8, 3, device=DEVICE),
            "pixel_values_videos": torch.ones(8, 3, device=DEVICE),
        }
        same(model.model.get_rope_index(**prompt), expected)
        logits = model(**prompt, **pixels).logits
        unpatch(model)
        same(model(**prompt, **pixels).logits, logits)
        assert patch(model) == "qwen2.5-vl@5.27"


def pickled_layers():
    layer, extension = (each.to(DEVICE) for each in pickle.loads((FILES / "layers.pickle").read_bytes()))
    assert isinstance(layer, shapejit.nn.GatherLinear)
    assert isinstance(extension, shapejit.compat.linear.ModelNew)
    x = linear_case()[0][0]
    same(layer(x), torch.cat(list(x), dim=1) @ torch.arange(80.0, device=DEVICE).view(5, 16).T + 1)
    x = torch.ones(4, 3, 32, device=DEVICE)
    same(extension(x), torch.full((3, 56), 257.0, device=DEVICE))


patching()
pickled_model()
pickled_layers()
