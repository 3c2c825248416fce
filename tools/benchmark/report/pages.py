"""Writes the tables into their pages, and the chart beside the results."""

from pathlib import Path

from benchmark.places import FIGURES, ROOT
from benchmark.report import chart, cliffs, markdown
from benchmark.report.tables import BLOCKS
from benchmark.results import Card

PAGES = (ROOT / "README.md", ROOT / "docs" / "performance.md")
CHART = FIGURES / "speed.svg"
CLIFFS = FIGURES / "cliffs.svg"


def rendered(page: Path, cards: list[Card]) -> str:
    return markdown.fill(page.read_text(encoding="utf-8"), {name: block(cards) for name, block in BLOCKS.items()})


def charted(cards: list[Card]) -> Card | None:
    return next((card for card in cards if chart.lines_of(card)), None)


def rewrite(cards: list[Card]) -> list[str]:
    """Returns what could not be done."""
    if not cards:
        return ["docs/figures/ has no results to report"]
    for page in PAGES:
        page.write_text(rendered(page, cards), encoding="utf-8")
    try:
        if card := charted(cards):
            chart.draw(card, CHART)
        if card := cliffs.measured(cards):
            cliffs.draw(card, CLIFFS)
    except ImportError as error:
        return [f"the tables are written, but the chart needs matplotlib: {error}"]
    return []
