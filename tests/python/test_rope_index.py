import random
import sys
from pathlib import Path

import pytest
import torch

import shapejit

sys.path.append(str(Path(__file__).parents[2] / "tools"))  # also in ranks that run a test file as a script

from benchmark.oracles import rope_index as oracle

IMAGE, VIDEO, START = 151655, 151656, 151652
SETTINGS = (2, IMAGE, VIDEO, START, 2.0)


def prompts(device, rows, blocks, seed=0, split=False):
    """Ids, image grids, video grids, seconds and a mask, with padding at random places."""
    pick = random.Random(seed)
    grids, texts = {IMAGE: [], VIDEO: []}, []
    for _ in range(rows):
        ids = []
        for token in [IMAGE, VIDEO, *pick.choices([IMAGE, VIDEO], k=blocks - 2)]:
            t, h, w = pick.randint(1, 9 if token == VIDEO else 2), pick.randint(1, 4), pick.randint(1, 4)
            grids[token].append((t, 2 * h, 2 * w))
            runs = [h * w] * t if split and token == VIDEO else [t * h * w]
            for run in runs:
                ids += [5] * pick.randint(0, 6) + [START] + [token] * run
        texts.append([*ids, 5])
    length = max(map(len, texts)) + 9
    ids, mask = torch.full((rows, length), IMAGE), torch.zeros(rows, length, dtype=torch.int64)
    for row, text in enumerate(texts):
        kept = sorted(pick.sample(range(length), len(text)))
        ids[row, kept], mask[row, kept] = torch.tensor(text), 1
    seconds = torch.tensor([pick.randint(1, 50) / 15 for _ in grids[VIDEO]])
    return [t.to(device) for t in (ids, torch.tensor(grids[IMAGE]), torch.tensor(grids[VIDEO]), seconds, mask)]


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.dtype == torch.int64
        assert ours.is_contiguous()
        assert torch.equal(ours.cpu(), theirs.cpu())


@pytest.mark.parametrize(("rows", "blocks"), [(1, 2), (4, 6), (9, 40)])
@pytest.mark.parametrize("tokens_per_second", [2, 25.0, 0.7, -3.0])
def test_equals_the_oracle(device, rows, blocks, tokens_per_second):
    args = (*prompts(device, rows, blocks), *SETTINGS[:-1], tokens_per_second)
    assert_same(shapejit.rope_index(*args), oracle(*args))


def test_takes_int32_ids_a_bool_mask_and_views(device):
    ids, images, videos, seconds, mask = prompts(device, 3, 4)
    got = shapejit.rope_index(ids.int().T.contiguous().T, images.int(), videos, seconds.double(), mask != 0, *SETTINGS)
    assert_same(got, oracle(ids, images, videos, seconds, mask, *SETTINGS))


@pytest.mark.parametrize("blocks", [3, 40, 200], ids=["few", "many", "too many to carry"])
@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.cpu, torch.Tensor.tolist, lambda t: t.cpu().numpy(), lambda t: list(t.cpu())],
    ids=["host", "list", "numpy", "list of tensors"],
)
def test_grids_and_seconds_may_stay_on_the_host(device, convert, blocks):
    ids, *tables, mask = prompts(device, 2, blocks)
    assert_same(shapejit.rope_index(ids, *map(convert, tables), mask, *SETTINGS), oracle(ids, *tables, mask, *SETTINGS))


def test_without_grids_all_is_text(device):
    ids = torch.tensor([[9, START, IMAGE, IMAGE]], device=device)
    mask = torch.tensor([[0, 1, 1, 1]], device=device)
    positions, deltas = shapejit.rope_index(ids, None, None, None, mask, *SETTINGS)
    assert positions.tolist() == [[[1, 0, 1, 2]]] * 3
    assert deltas.tolist() == [[-1]]


def test_a_malformed_row_raises_at_once_or_at_the_next_check(device):
    ids = torch.tensor([[1, 2, 3, 4], [9, START, IMAGE, IMAGE]], device=device)
    args = (ids, [[1, 4, 4]], None, None, torch.ones_like(ids), *SETTINGS)
    words = r"row 1, block 0 has 2 image tokens, but image_grid_thw\[0\] needs 4"
    with pytest.raises(ValueError, match=words):
        shapejit.rope_index(*args)
    shapejit.rope_index(*args, check=False)
    with pytest.raises(shapejit.Error, match=words):
        shapejit.check()
    shapejit.check()


@pytest.mark.parametrize(
    ("index", "value", "words"),
    [
        (0, [[1, 2]], "input_ids is a list"),
        (0, torch.zeros(3, dtype=torch.int64), r"input_ids is \[3\]"),
        (1, [[1, 2]], r"image_grid_thw has \[1, 2\], but needs \[t, h, w\]"),
        (2, [[1, 2.5, 2]], "video_grid_thw has 2.5"),
        (3, 1.5, "second_per_grid_ts has 1.5"),
        (5, None, "spatial_merge_size is None"),
        (9, "two", "tokens_per_second is 'two'"),
    ],
)
def test_wrong_arguments_are_named(device, index, value, words):
    args = [*prompts(device, 1, 2), *SETTINGS]
    args[index] = value
    with pytest.raises(shapejit.ArgumentError, match=words):
        shapejit.rope_index(*args)


# Padding, a start token, a video of 3 frames of 1 x 2 at 1.5 seconds, and text.
@pytest.mark.parametrize(
    ("convention", "times", "delta"),
    [
        ("qwen2.5-vl", [1, 0, 1, 1, 4, 4, 7, 7, 8], 0),
        ("qwen2.5-vl@4.57", [1, 0, 1, 1, 3, 3, 5, 5, 6], -2),
        ("qwen2.5-vl@5.17", [0, 0, 1, 1, 3, 3, 5, 5, 3], -2),
        ("qwen2.5-vl@5.21", [0, 0, 1, 1, 4, 4, 7, 7, 3], 0),
        ("qwen2.5-vl@5.27", [0, 0, 1, 1, 4, 4, 7, 7, 8], 1),
        ("qwen2-vl", [1, 0, 1, 1, 2, 2, 3, 3, 4], -4),
    ],
)
def test_conventions_differ_in_time_padding_and_delta(device, convention, times, delta):
    ids = torch.tensor([[9, START, *[VIDEO] * 6, 9]], device=device)
    mask = torch.tensor([[0] + [1] * 8], device=device)
    positions, deltas = shapejit.rope_index(ids, None, [[3, 2, 4]], [1.5], mask, *SETTINGS, convention=convention)
    assert positions[0, 0].tolist() == times
    assert deltas.item() == delta


def test_split_videos_have_a_block_for_each_frame(device):
    ids, images, videos, seconds, mask = prompts(device, 3, 5, split=True)
    frames = videos.repeat_interleave(videos[:, 0], dim=0)
    frames[:, 0] = 1
    got = shapejit.rope_index(ids, images, videos, None, mask, *SETTINGS, convention="qwen3-vl")
    assert_same(got, shapejit.rope_index(ids, images, frames, seconds, mask, *SETTINGS, convention="qwen2-vl"))
    with pytest.raises(ValueError, match=r"row 2, block \d+ needs video_grid_thw"):
        shapejit.rope_index(ids, images, videos[:-1], None, mask, *SETTINGS, convention="qwen3-vl")


def test_token_types_mark_blocks_whatever_the_ids(device):
    ids, *tables, mask = prompts(device, 3, 5)
    types = (ids == IMAGE) + 2 * (ids == VIDEO)
    by_ids = shapejit.rope_index(ids, *tables, mask, *SETTINGS, convention="qwen2.5-vl@5.17")
    got = shapejit.rope_index(ids * 0, *tables, mask, *SETTINGS, convention="qwen2.5-vl@5.17", token_types=types)
    assert_same(got, by_ids)


@pytest.mark.gpu
@pytest.mark.parametrize("blocks", [3, 60])
def test_a_captured_call_does_not_wait_and_reports_later(blocks):
    ids, images, videos, seconds, mask = prompts("cuda", 3, blocks)
    graph, listed = torch.cuda.CUDAGraph(), images.tolist()
    with torch.cuda.graph(graph):
        got = shapejit.rope_index(ids, listed, videos, seconds, mask, *SETTINGS)
    seconds += 0.4
    graph.replay()
    shapejit.check()
    assert_same(got, oracle(ids, images, videos, seconds, mask, *SETTINGS))
    videos[0, 0] += 1
    graph.replay()
    with pytest.raises(ValueError, match="row 0, block 1 has"):
        shapejit.check()
