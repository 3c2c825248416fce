"""Against whichever release of transformers is installed; tools/test_transformers.sh supplies older ones."""

import copy
import functools
import inspect
import os
import pickle
import random

import pytest
import torch
import transformers

import shapejit
from shapejit.integrations.transformers import patch, unpatch

# A call that rope_index refuses would otherwise pass, on the original's answer.
pytestmark = pytest.mark.filterwarnings("error:.*goes to the original")

RELEASE = tuple(map(int, transformers.__version__.split(".")[:2]))
assert transformers.__version__.startswith(os.environ.get("SHAPEJIT_TEST_TRANSFORMERS", "")), "wrong release"

IMAGE, VIDEO, START, END = 60, 61, 62, 63
PATCH = 2  # pixels on a side, and frames
ONE_PATCH = 3 * PATCH**3

VISION = {
    "Qwen2VL": {"embed_dim": 16, "hidden_size": 32},
    "Qwen2_5_VL": {"fullatt_block_indexes": [0], "window_size": 8, "tokens_per_second": 25},
    "Qwen3VL": {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
}
CONVENTIONS = {
    (4, 49): ("qwen2-vl", "qwen2.5-vl", None),
    (4, 57): ("qwen2-vl", "qwen2.5-vl@4.57", "qwen3-vl"),
    (5, 17): ("qwen2-vl@5.17", "qwen2.5-vl@5.17", "qwen3-vl@5.17"),
    (5, 21): ("qwen2-vl@5.17", "qwen2.5-vl@5.21", "qwen3-vl@5.17"),
    (5, 27): ("qwen2-vl@5.27", "qwen2.5-vl@5.27", "qwen3-vl@5.27"),
}
only_timed = pytest.mark.parametrize("family", ["Qwen2_5_VL"])


def tiny_model(family):
    vision = {"depth": 1, "num_heads": 2, "patch_size": PATCH, "temporal_patch_size": PATCH, **VISION[family]}
    if family != "Qwen2VL":
        vision |= {"hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 32}
    # Large weights and a small base make the logits depend strongly on each axis of the positions.
    text = {
        "vocab_size": 64,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "initializer_range": 0.3,
        "rope_theta": 20.0,
        "rope_scaling": {"rope_type": "default", "mrope_section": [4, 2, 2]},
        "bos_token_id": 1,
        "eos_token_id": None,
        "pad_token_id": 0,
    }
    if family == "Qwen3VL":
        text["head_dim"] = 16
    config = getattr(transformers, f"{family}Config")(
        vision_config=vision,
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        vision_start_token_id=START,
        vision_end_token_id=END,
        **({"text_config": text} if RELEASE >= (4, 57) else text),
    )
    return getattr(transformers, f"{family}ForConditionalGeneration")(config).eval()


def owner_of(model):
    return model if hasattr(type(model), "get_rope_index") else model.model


def parameters_of(model):
    return inspect.signature(type(owner_of(model)).get_rope_index).parameters


def batch_for(model, side="left", rows=3, blocks=3, longest=6):
    """What a processor would give: rows of images and videos between text, the second of text alone."""
    pick = random.Random(rows)
    splits = "Qwen3" in type(model).__name__
    grids, texts = {IMAGE: [], VIDEO: []}, []
    for row in range(rows):
        ids = pick.choices(range(2, IMAGE), k=4)
        for token in pick.sample([IMAGE, VIDEO] * blocks, 2 * blocks)[: blocks + 1] if row != 1 else []:
            t, h, w = pick.randint(2, longest) if token == VIDEO else 1, pick.randint(1, 3), pick.randint(1, 3)
            grids[token].append((t, 2 * h, 2 * w))
            for run in [h * w] * t if splits else [t * h * w]:
                ids += [START, *[token] * run, END, *pick.choices(range(2, IMAGE), k=pick.randint(0, 3))]
        texts.append(torch.tensor(ids))
    ids = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True, padding_side=side)
    images, videos = torch.tensor(grids[IMAGE]), torch.tensor(grids[VIDEO])
    batch = {
        "input_ids": ids,
        "attention_mask": (ids != 0).long(),
        "image_grid_thw": images,
        "video_grid_thw": videos,
        "pixel_values": torch.randn(int(images.prod(1).sum()), ONE_PATCH),
        "pixel_values_videos": torch.randn(int(videos.prod(1).sum()), ONE_PATCH),
    }
    if "mm_token_type_ids" in parameters_of(model):
        batch["mm_token_type_ids"] = (ids == IMAGE) + 2 * (ids == VIDEO)
    batch = {name: value.to(model.device) for name, value in batch.items()}
    if "second_per_grid_ts" in parameters_of(model):
        seconds = [pick.randint(5, 45) / 15 for _ in videos]
        batch["second_per_grid_ts"] = seconds if RELEASE < (4, 57) else torch.tensor(seconds, device=model.device)
    return batch


def arguments_for(model, **options):
    """Those of get_rope_index, in its order."""
    batch = batch_for(model, **options)
    return {name: batch[name] for name in parameters_of(model) if name in batch}


def own_answer(model, *args, **kwargs):
    owner = owner_of(model)
    return type(owner).get_rope_index(owner, *args, **kwargs)


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


@torch.no_grad()
def logits_of(model, batch):
    owner_of(model).rope_deltas = None
    return model(**batch, use_cache=False).logits[batch["attention_mask"] == 1]


def generated(model, batch):
    """The tokens, and the logits of each step."""
    owner_of(model).rope_deltas = None
    output = model.generate(
        **batch, max_new_tokens=4, do_sample=False, pad_token_id=0, output_logits=True, return_dict_in_generate=True
    )
    return output.sequences, torch.stack(output.logits)


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """With models this small, further threads only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=VISION)
def family(request):
    return request.param


@pytest.fixture
def model(family, device):
    if family == "Qwen3VL" and RELEASE < (4, 57):
        pytest.skip("this release has no Qwen3-VL")
    return tiny_model(family).to(device)


@pytest.fixture
def served(model, monkeypatch):
    """Patches the model, and then lists the results that rope_index gives."""
    patch(model)
    results, real = [], shapejit.rope_index

    def listed(*args, **kwargs):
        results.append(real(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(shapejit, "rope_index", listed)
    return results


@pytest.mark.skipif(RELEASE not in CONVENTIONS, reason="no convention is named after this release")
def test_finds_the_convention_by_behaviour_whatever_the_version_says(model, family, monkeypatch):
    expected = dict(zip(VISION, CONVENTIONS[RELEASE], strict=True))[family]
    assert patch(model) == expected
    claimed = {(4, 49): "4.57.0", (4, 57): "4.49.0", (5, 17): "5.27.0.dev0", (5, 21): "4.49.0", (5, 27): "5.17.0"}[
        RELEASE
    ]
    monkeypatch.setattr("shapejit.integrations.transformers.transformers.__version__", claimed)
    assert patch(model) == expected


@pytest.mark.parametrize("side", ["left", "right"])
def test_positions_and_deltas_equal_the_releases_own(model, served, side):
    arguments = arguments_for(model, side=side, rows=5, longest=12)
    expected = own_answer(model, **arguments)
    assert_same(owner_of(model).get_rope_index(**arguments), expected)
    assert_same(owner_of(model).get_rope_index(*arguments.values()), expected)
    assert len(served) == 2


@only_timed
def test_the_mask_and_either_table_may_be_left_out(model, served):
    arguments = arguments_for(model)
    del arguments["attention_mask"]
    for token, table in ((IMAGE, "image_grid_thw"), (VIDEO, "video_grid_thw")):
        rest = {name: value for name, value in arguments.items() if name != table}
        for name in {"input_ids", "mm_token_type_ids"} & set(rest):
            rest[name] = rest[name].masked_fill(arguments["input_ids"] == token, 0)
        assert_same(owner_of(model).get_rope_index(**rest), own_answer(model, **rest))
    assert len(served) == 2


@only_timed
def test_mask_values_other_than_one_mean_what_they_do_in_the_release(model, served):
    arguments = arguments_for(model)
    arguments["attention_mask"][1, -2:] = 2
    assert_same(owner_of(model).get_rope_index(**arguments), own_answer(model, **arguments))
    assert len(served) == 1


@only_timed
def test_seconds_of_any_type_give_the_releases_own_times(model, served):
    arguments = arguments_for(model, longest=12)
    count = len(arguments["video_grid_thw"])
    for value in (1.5, 0.28, 1.16, 2 - 1e-12):
        tensors = (torch.full([count], value, dtype=dtype) for dtype in (torch.float32, torch.float64, torch.bfloat16))
        for seconds in (None, [value] * count, *tensors):
            arguments["second_per_grid_ts"] = seconds
            assert_same(owner_of(model).get_rope_index(**arguments), own_answer(model, **arguments))
    assert len(served) >= 9


@pytest.mark.parametrize("side", ["left", "right"])
def test_logits_equal_the_releases_own(model, served, side):
    batch = batch_for(model, side)
    got = logits_of(model, batch)
    unpatch(model)
    assert_same(got, logits_of(model, batch))
    assert len(served) == 1


def test_generate_gives_the_releases_own_tokens_and_logits(model, served):
    batch = batch_for(model)
    got = generated(model, batch)
    unpatch(model)
    assert_same(got, generated(model, batch))
    assert len(served) == 1


@pytest.mark.parametrize("wrong", ["time", "height", "width", "continuation"])
def test_the_comparisons_notice_wrong_positions(model, monkeypatch, wrong):
    batch = batch_for(model)
    measure = (lambda: generated(model, batch)[1][-1]) if wrong == "continuation" else (lambda: logits_of(model, batch))
    expected = measure()
    patch(model)
    real = shapejit.rope_index

    def off_by_one(ids, *args, **kwargs):
        positions, deltas = real(ids, *args, **kwargs)
        if wrong == "continuation":  # some releases go on from the delta, and others from the last position
            positions[..., -1] += 1
            return positions, deltas + 1
        positions[["time", "height", "width"].index(wrong)] += ids == VIDEO
        return positions, deltas

    monkeypatch.setattr(shapejit, "rope_index", off_by_one)
    assert (measure() - expected).abs().max() > 0.01


@only_timed
def test_patches_one_model_keeps_the_signature_and_can_be_undone(model):
    owner, other = owner_of(model), owner_of(tiny_model("Qwen2_5_VL"))
    original = owner.get_rope_index
    patch(torch.nn.Sequential(model))
    patch(model)
    assert owner.get_rope_index != original
    assert inspect.signature(owner.get_rope_index) == inspect.signature(original)
    assert other.get_rope_index.__func__ is original.__func__
    for _ in range(2):
        unpatch(model)
        assert "get_rope_index" not in vars(owner)


@only_timed
def test_unpatch_restores_an_earlier_replacement(model):
    owner = owner_of(model)
    owner.get_rope_index = earlier = functools.partial(owner.get_rope_index)
    patch(model)
    patch(model)
    assert owner.get_rope_index is not earlier
    unpatch(model)
    assert owner.get_rope_index is earlier


@only_timed
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_patched_on_its_own(model, served, clone):
    twin, arguments = clone(model), arguments_for(model)
    unpatch(model)
    assert_same(owner_of(twin).get_rope_index(**arguments), own_answer(model, **arguments))
    assert len(served) == 1
    assert owner_of(twin).get_rope_index.__wrapped__.__self__ is owner_of(twin)


def outcome(function, *args, **kwargs):
    try:
        return [(each.dtype, each.device, each.tolist()) for each in function(*args, **kwargs)]
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        return repr(error)


@only_timed
@pytest.mark.parametrize("case", ["no ids", "no grids", "int32 ids", "CPU tensors", "ids twice", "too many"])
def test_calls_that_it_cannot_serve_go_to_the_original(model, served, monkeypatch, case):
    args, kwargs = (), arguments_for(model)
    if case == "no ids":
        kwargs["input_ids"] = None
    elif case == "no grids":
        kwargs["image_grid_thw"] = kwargs["video_grid_thw"] = None
    elif case == "int32 ids":
        kwargs["input_ids"] = kwargs["input_ids"].int()
    elif case == "CPU tensors":
        kwargs = {name: value.cpu() if torch.is_tensor(value) else value for name, value in kwargs.items()}
        monkeypatch.setattr(shapejit._native, "emulates", lambda: False)
    elif case == "ids twice":
        args = (kwargs["input_ids"],)
    else:
        args, kwargs = (*kwargs.values(), None), {}
    assert outcome(owner_of(model).get_rope_index, *args, **kwargs) == outcome(own_answer, model, *args, **kwargs)
    assert not served


@only_timed
def test_unknown_keywords_are_ignored_or_refused_as_by_the_original(model, served):
    arguments = arguments_for(model) | {"colour": "red"}
    assert outcome(owner_of(model).get_rope_index, **arguments) == outcome(own_answer, model, **arguments)
    assert len(served) == ("kwargs" in parameters_of(model))


@only_timed
def test_input_that_rope_index_refuses_goes_to_the_original_with_a_warning(model, served):
    method, arguments = owner_of(model).get_rope_index, arguments_for(model)
    odd = arguments | {"image_grid_thw": arguments["image_grid_thw"] + torch.tensor([0, 1, 0]).to(model.device)}
    with pytest.warns(RuntimeWarning, match="multiples of spatial_merge_size"):
        assert_same(method(**odd), own_answer(model, **odd))
    too_long = arguments | {"video_grid_thw": arguments["video_grid_thw"] * 4}
    with pytest.warns(RuntimeWarning, match=r"row 0, block \d has \d+ video tokens"):
        failure = outcome(method, **too_long)
    assert "Error(" in failure
    assert failure == outcome(own_answer, model, **too_long)
    assert_same(method(**arguments), own_answer(model, **arguments))
    assert len(served) == 1


def shifted_padding(positions, deltas, given):
    mask = given.get("attention_mask")
    return positions if mask is None else positions.masked_fill(mask == 0, 7), deltas


def fails(positions, deltas, given):
    raise NotImplementedError("not today")


@only_timed
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (shifted_padding, r"on a padded batch, the model's position_ids\[0, 0, 0\] is 7, not [01]"),
        (lambda p, d, given: (p, d + ("attention_mask" not in given)), r"without mask .* deltas\[0, 0\] is"),
        (lambda p, d, given: (torch.cat([p[:1], p]), d), r"position_ids are torch.int64 \[4, 3, \d+\], not"),
        (lambda p, d, given: p, "does not return two tensors"),
        (fails, r"raises NotImplementedError\('not today'\)"),
    ],
    ids=["padding", "deltas", "four axes", "no deltas", "raises"],
)
def test_refuses_a_release_that_behaves_otherwise_and_says_how(model, monkeypatch, change, words):
    owner = owner_of(model)
    original = type(owner).get_rope_index

    @functools.wraps(original)
    def changed(self, **given):
        return change(*original(self, **given), given)

    monkeypatch.setattr(type(owner), "get_rope_index", changed)
    with pytest.raises(shapejit.Error, match=f"(?s)transformers {transformers.__version__} follows none .*{words}"):
        patch(model)
    assert "get_rope_index" not in vars(owner)


@only_timed
def test_refuses_a_release_with_a_parameter_that_it_does_not_know(model, monkeypatch):
    monkeypatch.setattr(type(owner_of(model)), "get_rope_index", lambda self, input_ids, audio_lengths=None: None)
    with pytest.raises(shapejit.Error, match=r"takes \(input_ids, audio_lengths\), but rope_index knows"):
        patch(model)


@only_timed
def test_refuses_a_configuration_that_lacks_a_setting(model):
    owner_of(model).config.vision_config = None
    with pytest.raises(shapejit.Error, match=r"without a setting .*spatial_merge_size"):
        patch(model)


@only_timed
def test_refuses_other_models_and_a_machine_without_a_gpu(model, monkeypatch):
    with pytest.raises(shapejit.ArgumentError, match="model is a str"):
        patch("Qwen/Qwen2-VL-2B")
    with pytest.raises(shapejit.ArgumentError, match="this Linear holds 0"):
        patch(torch.nn.Linear(1, 1))
    with pytest.raises(shapejit.ArgumentError, match="this Sequential holds 2"):
        patch(torch.nn.Sequential(model, tiny_model("Qwen2VL")))
    monkeypatch.setattr(shapejit._native, "emulates", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(shapejit.Error, match="finds no CUDA device"):
        patch(model)


@pytest.mark.gpu
def test_large_batches_equal_the_releases_own(model, served):
    arguments = arguments_for(model, rows=16, blocks=8, longest=60)
    assert_same(owner_of(model).get_rope_index(**arguments), own_answer(model, **arguments))
    assert len(served) == 1


@pytest.mark.gpu
def test_a_model_patched_on_the_cpu_is_served_once_it_is_on_the_gpu(model, served):
    patch(model.cpu())
    served.clear()
    logits_of(model, batch_for(model))
    assert not served
    logits_of(model, batch_for(model.cuda()))
    assert_same(served, [own_answer(model, **arguments_for(model))])
