"""What the tests of SAM 3's patches share: a film of masks, and transformers' model at a tiny size."""

import importlib
from types import SimpleNamespace

import pytest
import torch
from test_fill_holes import component_areas

SIDE = 32  # as that of the probes, so that both need the same kernels
VIDEO = 64, 128  # upsampling to this rounds nothing, if logits are quarters
FRAMES = 8

# The masks' type, and whether the film runs backwards.
SETTINGS = [
    (torch.float32, False),
    pytest.param(torch.float32, True, marks=pytest.mark.gpu),
    pytest.param(torch.bfloat16, False, marks=pytest.mark.gpu),
]

# Each object's first and last frame, its prompt, and where it starts and ends, as x, y and radius.
OBJECTS = {
    0: (0, 7, 0, (6, 8, 6), (20, 8, 6)),
    1: (0, 7, 0, (26, 8, 6), (12, 8, 6)),  # crosses object 0
    2: (1, 5, 1, (8, 8, 6), (16, 8, 6)),  # on top of object 0, but of another prompt
    5: (2, 7, 0, (8, 24, 7), (8, 24, 4)),
    4: (3, 6, 0, (9, 24, 7), (8, 24, 5)),  # a twin of object 5
    7: (3, 7, 2, (26, 24, 4), (44, 24, 4)),  # alone in its prompt, and leaves the image
}
PROMPTS = {key: each[2] for key, each in OBJECTS.items()}


def film(device, dtype=torch.float32):
    """Each frame's number, objects, and noisy masks. Every object is occluded in its second frame."""
    axis = torch.arange(SIDE)
    for frame in range(FRAMES):
        ids, masks = [], []
        for key, (first, last, _, start, end) in OBJECTS.items():
            if first <= frame <= last:
                x, y, radius = (
                    torch.tensor(start).float().lerp(torch.tensor(end).float(), (frame - first) / (last - first))
                )
                radius = -9 if frame == first + 1 - (key == 1) else radius
                ids.append(key)
                masks.append(radius - torch.hypot(axis - x, axis[:, None] - y) + 0.7 * torch.randn(SIDE, SIDE))
        yield frame, ids, ((4 * torch.stack(masks)).round() / 4).to(device, dtype)


def components(masks, get_counts=True):
    return masks, component_areas(masks[:, 0] != 0)[:, None]


def greedy(ious, scores, limit, use_iou_matrix=True):
    order, kept = scores.argsort(descending=True, stable=True), []
    while len(order):
        kept.append(order[0])
        order = order[1:][ious[order[0], order[1:]] <= limit]
    return torch.stack(kept)


# In the place of those that transformers downloads.
KERNELS = SimpleNamespace(cc_2d=components, generic_nms=greedy)


def boxes_of(masks):
    places = [mask.nonzero().flip(1).float() for mask in masks]
    return torch.stack([torch.cat(each.aminmax(dim=0)) for each in places]) if places else masks.new_zeros(0, 4).float()


def modeling():
    return importlib.import_module("transformers.models.sam3_video.modeling_sam3_video")


def processor():
    """Its parts for text and images, and torchvision but for one function, play no part in its outputs."""
    module = importlib.import_module("transformers.models.sam3_video.processing_sam3_video")
    vars(module).setdefault("masks_to_boxes", boxes_of)
    return object.__new__(module.Sam3VideoProcessor)


def model(**settings):
    from transformers import Sam3VideoConfig

    width = 128  # the least multiple of a memory's, which is fixed
    layers = {"hidden_size": width, "num_attention_heads": 2, "intermediate_size": width}
    backbone = layers | {"num_hidden_layers": 1, "window_size": 4, "global_attn_indexes": [], "pretrain_image_size": 56}
    backbone["model_type"] = "sam3_vit_model"
    detector = {
        "vision_config": {"backbone_config": backbone, "fpn_hidden_size": width},
        "text_config": layers
        | {"num_hidden_layers": 1, "vocab_size": 9, "projection_dim": width}
        | {"bos_token_id": 0, "eos_token_id": 8, "pad_token_id": 1},
        "geometry_encoder_config": layers | {"num_layers": 1},
        "detr_encoder_config": layers | {"num_layers": 1},
        "detr_decoder_config": layers | {"num_layers": 1, "num_queries": 6},
        "mask_decoder_config": {"hidden_size": width, "num_attention_heads": 2},
    }
    tracker = {
        "vision_config": {"backbone_config": backbone, "fpn_hidden_size": width},
        "prompt_encoder_config": {"hidden_size": width},
        "mask_decoder_config": {"hidden_size": width, "mlp_dim": width, "iou_head_hidden_dim": width}
        | {"num_attention_heads": 2},
        "memory_attention_num_layers": 1,
        "memory_fuser_num_layers": 1,
    }
    widths = "attention_hidden_size attention_feed_forward_hidden_size encoder_hidden_size fuser_embed_dim"
    tracker |= {f"memory_{name}": width for name in [*widths.split(), "fuser_intermediate_dim"]}
    tracker["mask_downsampler_embed_dim"] = width
    config = Sam3VideoConfig(detector_config=detector, tracker_config=tracker, low_res_mask_size=SIDE, **settings)
    config.image_size = SIDE // 4 * 14
    return modeling().Sam3VideoModel(config)


def session(device, frames=0):
    """With three prompts, and a video of noise."""
    video = torch.randn(frames, 3, SIDE // 4 * 14, SIDE // 4 * 14) if frames else None
    made = modeling().Sam3VideoInferenceSession(video, *VIDEO, device, device, device, torch.float32)
    for number, text in enumerate(["cat", "dog", "bird"]):
        made.add_prompt(text)
        made.prompt_input_ids[number] = torch.tensor([[0, 2 + number, 8]], device=device)
        made.prompt_attention_masks[number] = torch.ones(1, 3, dtype=torch.int64, device=device)
    return made


def assert_same(got, expected):
    """Also in types, devices and the order of keys."""
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        for each in zip(got, expected, strict=True):
            assert_same(*each)
    elif hasattr(expected, "shape"):
        torch.testing.assert_close(got, expected, rtol=0, atol=0)
    else:
        assert got == expected
