"""The measured figures, as one JSON file for each model of GPU."""

import json
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.places import FIGURES

Row = dict[str, Any]  # figures; under "failure" why they are void, and under "missed" what they fall short of


class Section(NamedTuple):
    software: dict[str, str]  # versions
    rows: dict[str, Row]
    whole: bool  # every row was tried, so no earlier one is worth keeping


class Card(NamedTuple):
    gpu: str
    sections: dict[str, Section]
    stored: str = ""

    @property
    def name(self) -> str:
        """Such as H100, of NVIDIA H100 80GB HBM3."""
        model = re.search(r"[A-Za-z]*\d\w*", self.gpu)
        return model[0] if model else re.sub(r"\W+", "-", self.gpu)

    def rows(self, section: str, prefix: str = "") -> dict[str, Row]:
        """Those that have not failed."""
        rows = self.sections[section].rows if section in self.sections else {}
        return {name: row for name, row in rows.items() if name.startswith(prefix) and "failure" not in row}


def load(path: Path) -> Card:
    try:
        data = json.loads(path.read_text())
        return Card(data["gpu"], {name: Section(**each) for name, each in data["sections"].items()}, data["stored"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} does not hold the benchmark's results: {error!r}") from None


def merged(old: Card, new: Card) -> Card:
    if old.name != new.name:
        raise ValueError(f"the results of an {new.gpu} cannot join those of an {old.gpu}; name another file")
    sections = dict(old.sections)
    for name, section in new.sections.items():
        if name in sections and not section.whole:
            section = Section(section.software, sections[name].rows | section.rows, sections[name].whole)
        sections[name] = section
    return Card(new.gpu, sections)


def store(card: Card, path: Path | None = None) -> None:
    """Add to what the file has. Each row takes one line, so that a change reads well."""
    path = path or FIGURES / f"{card.name.lower()}.json"
    if path.exists():
        card = merged(load(path), card)
    parts = []
    for name, (software, rows, whole) in card.sections.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(_rounded(row))}" for key, row in rows.items())
        parts.append(
            f' "{name}": {{"software": {json.dumps(software)}, "whole": {json.dumps(whole)}, "rows": {{\n{lines}}}}}'
        )
    now, sections = datetime.now(timezone.utc).isoformat(), ",\n".join(parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(f'{{"gpu": {json.dumps(card.gpu)}, "stored": "{now}", "sections": {{\n{sections}}}}}\n')
    draft.replace(path)


def stored_cards() -> list[Card]:
    """The latest first."""
    return sorted(map(load, FIGURES.glob("*.json")), key=lambda card: card.stored, reverse=True)


def brief(row: Row) -> str:
    return json.dumps(_rounded({key: value for key, value in row.items() if key != "title"}), ensure_ascii=False)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
