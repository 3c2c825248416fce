"""tools/benchmark's frame of SAM 3: that both sides do the same work, and that its tables show it."""

import sys
from functools import partial
from pathlib import Path

import pytest
import tiny_sam3

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from benchmark import sam3_frame
from benchmark.report import tables
from benchmark.results import Card, Section
from benchmark.sections import sam3


@pytest.fixture
def small(monkeypatch):
    """Logits are quarters, since PyTorch's CPU code rounds otherwise. Each call takes 1.5 ms and half a GiB."""

    def discs(count, side):
        masks, *others = whole(count, side)
        return (4 * masks).round() / 4, *others

    whole = sam3_frame.inputs.discs
    tiny_sam3.processor()
    monkeypatch.setattr(sam3_frame.inputs, "discs", discs)
    monkeypatch.setattr(sam3_frame.modeling, "cv_utils_kernel", tiny_sam3.KERNELS)
    monkeypatch.setattr(sam3, "Frame", partial(sam3_frame.Frame, side=tiny_sam3.SIDE, video=tiny_sam3.VIDEO))
    monkeypatch.setattr(sam3, "wall_time", lambda *_: 1500.0)
    monkeypatch.setattr(sam3, "peak_bytes", lambda call: (call(), 2**29)[1])


@pytest.mark.usefixtures("small")
def test_both_sides_agree_and_the_tables_have_every_step():
    row = sam3.measure(8)
    assert "1000 us" in row["missed"]
    cards = [Card("NVIDIA H100", {"sam3": Section({}, {"8": row}, True)})]
    assert tables.BLOCKS["sam3-headline"](cards).splitlines()[-1] == "| Patched | 1.50 ms, 0.500 GiB |"
    assert tables.BLOCKS["sam3"](cards).count("| 1,500 | 1,500 |") == len(row["us"]["shapejit"])


@pytest.mark.gpu
@pytest.mark.usefixtures("small")
def test_an_original_that_skips_its_work_voids_the_row(monkeypatch):
    monkeypatch.setattr(sam3_frame.modeling, "cv_utils_kernel", False)
    with pytest.raises(ValueError, match="the step 'nms' is wrong"):
        sam3.measure(8)
