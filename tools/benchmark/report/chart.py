"""The README's chart: shapejit's speed-up over each baseline at each shape."""

import hashlib
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmark.report.tables import LABELS, beside_cudnn, plans_of
from benchmark.results import Card

INK = "#7d8590"  # reads on white and on black, like the colours, since the background shows through
SERIES = {
    "torch": ("#e8710a", "o"),
    "torch.compile": ("#2f81f7", "s"),
    "cudnn": ("#cf222e", "D"),
    "transformers": ("#2da44e", "^"),
    "subquadratic": ("#bf5af2", "v"),
    "generic": (INK, "x"),
}
LEGEND = LABELS | {"transformers": "transformers (wall time)", "generic": "its own generic plan"}
HEADINGS = {
    "gather_linear": "gather_linear: R, B, H, K",
    "rope_index": "rope_index: rows of tokens",
    "suppress_masks": "suppress_masks: objects",
    "hyena_conv": "hyena_conv: B, D, L, taps",
}

Line = tuple[str, dict[str, float]]  # a label, and speed-ups by series unless it is a heading


def lines_of(card: Card) -> list[Line]:
    sources = card.rows("operators"), card.rows("transformers"), plans_of(card), beside_cudnn(card, "us")
    lines: list[Line] = []
    for op, heading in HEADINGS.items():
        names = [name for name, row in sources[0].items() if row["op"] == op and not name.startswith("overlap/")]
        lines += [(heading, {})] if names else []
        for name in names:
            timings = [rows[name]["us"] for rows in sources if name in rows]
            ratios = {series: us[series] / us["shapejit"] for us in timings for series in us if series in SERIES}
            lines.append((sources[0][name]["title"], ratios))
    return lines


def digest(shown: object) -> str:
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


def fingerprint(card: Card) -> str:
    """Kept in the file, so that a stale chart can be told without drawing it."""
    return digest((card.name, lines_of(card)))


def draw(card: Card, path: Path) -> None:
    save(lambda: figure_of(card), fingerprint(card), path)


def save(make_figure: Callable[[], Any], description: str, path: Path) -> None:
    matplotlib = importlib.import_module("matplotlib")
    style = {"svg.hashsalt": "shapejit", "svg.fonttype": "none", "font.size": 9, "text.color": INK}
    style |= {"font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"], "xtick.color": INK, "ytick.color": INK}
    with matplotlib.rc_context(style):
        metadata = {"Date": None, "Creator": None, "Description": description}
        make_figure().savefig(path, transparent=True, metadata=metadata)


def figure_of(card: Card) -> Any:
    lines = lines_of(card)
    figure = importlib.import_module("matplotlib.figure").Figure((8, 1.1 + 0.19 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for series, (colour, marker) in SERIES.items():
        if points := [(ratios[series], -place) for place, (_, ratios) in enumerate(lines) if series in ratios]:
            axes.plot(*zip(*points, strict=True), marker, color=colour, markersize=5, label=LEGEND[series])
    shapes = [-place for place, (_, ratios) in enumerate(lines) if ratios]
    axes.hlines(shapes, 0, 1, transform=axes.get_yaxis_transform(), color=INK, alpha=0.2, linewidth=0.6)
    axes.axvline(1, color=INK, linewidth=1)

    axes.set_xscale("log")
    least, most = axes.get_xlim()
    ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 100, 300, 1000, 3000, 10000) if least <= tick <= most]
    axes.set_xticks(ticks, [f"{tick:,g}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes.set_yticks([-place for place in range(len(lines))], [label for label, _ in lines])
    for text, (_, ratios) in zip(axes.get_yticklabels(), lines, strict=True):
        text.set_fontweight("normal" if ratios else "bold")
    axes.set_ylim(0.3 - len(lines), 0.5)
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(axis="x", color=INK, alpha=0.2, linewidth=0.6)
    axes.spines[:].set_visible(False)
    title = f"shapejit's speed-up on one {card.name}, over"
    figure.legend(
        loc="outside upper center", ncols=len(SERIES), frameon=False, title=title, columnspacing=1, handletextpad=0
    )
    return figure
