"""The plot of hyena_conv's times by layout and by length."""

import importlib
from pathlib import Path
from typing import Any

from benchmark.report import chart
from benchmark.results import Card

MOST_RATIO = 1.6


def measured(cards: list[Card]) -> Card | None:
    return next((card for card in cards if card.rows("cliffs")), None)


def fingerprint(card: Card) -> str:
    return chart.digest((card.name, card.rows("cliffs")))


def figure_of(card: Card) -> Any:
    plot = importlib.import_module("matplotlib.figure").Figure((8, 5.5), layout="constrained")
    layouts, lengths = plot.subplots(2, height_ratios=(2, 3))
    styles = dict(zip(("7", "128", "512", "all"), chart.SERIES.values(), strict=False))
    for name, row in card.rows("cliffs").items():
        kind, _, taps = name.partition("/")
        colour, marker = styles[taps]
        ratios = row["ratios"]
        if kind == "layouts":
            layouts.plot(list(ratios.values()), list(ratios), marker, color=colour, markersize=5, label=row["title"])
        else:
            lengths.plot(list(map(int, ratios)), list(ratios.values()), marker + "-", color=colour, markersize=3)
    layouts.axvline(MOST_RATIO, color=chart.INK, linestyle="--", linewidth=1)
    layouts.set_xlabel("Time over the contiguous layout's", color=chart.INK)
    layouts.invert_yaxis()
    lengths.axhline(MOST_RATIO, color=chart.INK, linestyle="--", linewidth=1)
    lengths.set_xscale("log", base=2)
    lengths.set_xlabel("Samples", color=chart.INK)
    lengths.set_ylabel("Time per sample over\nthe next power of two's", color=chart.INK)
    for axes in layouts, lengths:
        axes.grid(color=chart.INK, alpha=0.2, linewidth=0.6)
        axes.spines[:].set_visible(False)
    plot.legend(loc="outside upper center", ncols=len(styles), frameon=False, title=f"hyena_conv on one {card.name}")
    return plot


def draw(card: Card, path: Path) -> None:
    chart.save(lambda: figure_of(card), fingerprint(card), path)
