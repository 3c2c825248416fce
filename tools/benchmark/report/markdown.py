"""Numbers, tables, and the stretches of a page that the benchmark writes."""

import re
from collections.abc import Iterable, Sequence

MARKED = re.compile(r"(<!-- figures:([\w-]+) -->\n).*?(<!-- /figures -->)", re.DOTALL)


def figure(value: float | None) -> str:
    """Three significant digits, or all that come before the point."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{value:,.{sum(rounded < limit for limit in (100, 10, 1, 0.1))}f}"


def times(ratio: float) -> str:
    return f"{figure(ratio)}\N{MULTIPLICATION SIGN}"


def span(texts: Sequence[str]) -> str:
    """Of figures in ascending order."""
    return texts[0] if texts[0] == texts[-1] else f"{texts[0]} to {texts[-1]}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    rule = ["---" if column < text_columns else "---:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def fill(page: str, blocks: dict[str, str]) -> str:
    """Replace what lies between each `<!-- figures:NAME -->` and the next `<!-- /figures -->`."""

    def block(match: re.Match[str]) -> str:
        if match[2] not in blocks:
            raise ValueError(f"there are no figures named '{match[2]}'; choose from {', '.join(blocks)}")
        return f"{match[1]}{blocks[match[2]]}\n{match[3]}"

    return MARKED.sub(block, page)
