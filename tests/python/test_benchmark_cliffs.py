"""The benchmark's sweep of hyena_conv's layouts and lengths."""

import sys
from pathlib import Path

import pytest

import shapejit

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from benchmark import results
from benchmark.report import cliffs as plot
from benchmark.report import pages
from benchmark.sections import cliffs


@pytest.mark.parametrize("layout", cliffs.LAYOUTS)
def test_each_layout_is_checked_against_the_oracle(layout):
    case = cliffs.Case(layout, 32, 64, 7)
    arguments = case.make()
    got = shapejit.hyena_conv(*arguments)
    case.check(got, arguments)
    with pytest.raises(ValueError, match="the result is wrong"):
        case.check(got * 1.01, arguments)


def test_a_length_is_held_to_the_next_power_of_two(monkeypatch):
    monkeypatch.setattr(cliffs.Case, "microseconds", lambda case: 1.0)
    row = cliffs.lengths([cliffs.Case("contiguous", 16, length, 7) for length in (1025, 1600, 2048, 4096)])
    assert row["ratios"] == pytest.approx({"1025": 2048 / 1025, "1600": 1.28, "2048": 1, "4096": 1})
    assert row["missed"].endswith("per sample: 1025")


def test_the_plot_shows_the_stored_results():
    assert plot.fingerprint(plot.measured(results.stored_cards())) in pages.CLIFFS.read_text(encoding="utf-8")
