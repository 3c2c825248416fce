"""A patched model answers as an unpatched one under any default dtype, and when it is compiled."""

import copy
import pickle

import pytest
import torch
from test_transformers import (  # noqa: F401  (the fixtures are used by name)
    END,
    RELEASE,
    START,
    VIDEO,
    _one_thread,
    arguments_for,
    assert_same,
    family,
    model,
    only_timed,
    outcome,
    own_answer,
    owner_of,
    parameters_of,
    served,
)

from shapejit.integrations.transformers import patch, unpatch

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("error:.*goes to the original")


@pytest.fixture(autouse=True)
def _restored():
    torch.compiler.reset()
    yield
    torch.set_default_dtype(torch.float32)


def long_video(model, frames=301):
    """More frames than bf16 can count."""
    run = [START, VIDEO, END] * frames if "Qwen3" in type(model).__name__ else [START, *[VIDEO] * frames, END]
    ids = torch.tensor([[5, *run, 6]], device=model.device)
    given = {
        "input_ids": ids,
        "video_grid_thw": ids.new_tensor([[frames, 2, 2]]),
        "mm_token_type_ids": 2 * (ids == VIDEO),
    }
    return {name: value for name, value in given.items() if name in parameters_of(model)}


def compiled(model, **options):
    owner = owner_of(model)
    return torch.compile(
        lambda given: owner.get_rope_index(**given), **{"fullgraph": True, "backend": "aot_eager"} | options
    )


@pytest.mark.parametrize("first", ["patch", "dtype"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_any_default_dtype_gives_the_releases_own_positions(model, dtype, first):
    vision, arguments = owner_of(model).config.vision_config, long_video(model)
    cases, rates = [arguments], [None]
    if "second_per_grid_ts" in parameters_of(model):
        tensors = [torch.tensor([1.16], dtype=each) for each in (torch.float32, torch.bfloat16)]
        cases += [arguments | {"second_per_grid_ts": each} for each in ([1.16], [0.28], [1.5], [3], *tensors)]
        rates = [25, 25.0] if RELEASE < (5, 0) else [25]  # since then it must be an int
    for rate in rates:
        vision.tokens_per_second = rate
        torch.set_default_dtype(torch.float32)
        convention = patch(model)
        torch.set_default_dtype(dtype)
        if first == "dtype":
            assert patch(model) == convention
            assert torch.get_default_dtype() is dtype
        for case in cases:
            assert_same(owner_of(model).get_rope_index(**case), own_answer(model, **case))


@only_timed
def test_a_processors_output_is_still_served_under_bf16(model, served):
    arguments = long_video(model) | {"second_per_grid_ts": torch.tensor([1.16])}
    torch.set_default_dtype(torch.bfloat16)
    assert_same(owner_of(model).get_rope_index(**arguments), own_answer(model, **arguments))
    assert len(served) == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_one_graph_serves_a_good_prompt_and_falls_back_on_a_refused_one(model, served, dynamic):
    function, arguments = compiled(model, dynamic=dynamic), arguments_for(model)
    odd = arguments | {"image_grid_thw": arguments["image_grid_thw"] + torch.tensor([0, 1, 0]).to(model.device)}
    assert_same(function(arguments), own_answer(model, **arguments))
    with pytest.warns(RuntimeWarning, match="multiples of spatial_merge_size"):
        assert_same(function(odd), own_answer(model, **odd))
    assert_same(function(arguments), own_answer(model, **arguments))
    assert len(served) == 2


@only_timed
@pytest.mark.parametrize("case", ["int32 ids", "f64 seconds", "listed seconds", "bf16 by default", "text", "NumPy"])
def test_compiled_calls_that_it_does_not_serve_go_to_the_original(model, case):
    patch(model)
    arguments = arguments_for(model)
    count = len(arguments["video_grid_thw"])
    if case == "int32 ids":
        arguments["input_ids"] = arguments["input_ids"].int()
        arguments.pop("attention_mask")
    elif case == "f64 seconds":
        arguments["second_per_grid_ts"] = torch.full([count], 1.16, dtype=torch.float64)
    elif case == "listed seconds":
        arguments["second_per_grid_ts"] = [2 - 1e-12] * count
    elif case == "bf16 by default":
        arguments = long_video(model)
        torch.set_default_dtype(torch.bfloat16)
    elif case == "NumPy":
        arguments["second_per_grid_ts"] = torch.full([count], 1.16, dtype=torch.float64).numpy()
    else:
        arguments = {name: value[1:2] for name, value in arguments.items() if name.endswith(("ids", "mask"))}
    function = compiled(model, fullgraph=case not in ("text", "NumPy"))
    assert outcome(function, arguments) == outcome(own_answer, model, **arguments)


@only_timed
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_compiled_copy_does_not_need_the_model_that_it_came_from(model, served, clone):
    arguments = arguments_for(model)
    expected, twin = own_answer(model, **arguments), clone(model)
    unpatch(model)
    assert_same(compiled(twin)(arguments), expected)
    assert len(served) == 1
