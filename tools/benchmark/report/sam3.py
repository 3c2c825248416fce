"""The tables of a frame of SAM 3."""

from benchmark.report.markdown import figure, table
from benchmark.results import Row

SIDES = ("transformers", "shapejit")
STEPS = {
    "iou": "IoU against detections",
    "occlusion": "Occlusion suppression",
    "nms": "Non-maximum suppression",
    "holes": "Filling holes",
    "upsampled shrinkage": "Upsampling to 1152² and suppressing shrunken masks",
    "outputs": "Masks and boxes at 1080p",
    "all, upsampled": "**The six steps**",
    "shrinkage": "Suppressing shrunken masks at 288², as transformers does",
    "all": "The six steps with that instead",
}


def by_step(rows: dict[str, Row], heading: str, key: str, unit: float) -> str:
    header = [heading, *(title for row in rows.values() for title in (row["title"], "Patched"))]
    lines = (
        [title, *(figure(row[key][side][step] / unit) for row in rows.values() for side in SIDES)]
        for step, title in STEPS.items()
    )
    return table(header, lines)


def steps(card: str, rows: dict[str, Row]) -> str:
    version = next(iter(rows.values()))["version"]
    times = by_step(rows, f"Microseconds on the {card}, transformers {version}", "us", 1)
    return f"{times}\n\n{by_step(rows, 'Peak memory in MiB', 'bytes', 2**20)}"


def headline(card: str, rows: dict[str, Row]) -> str:
    def cell(row: Row, side: str) -> str:
        us, held = (row[key][side]["all, upsampled"] for key in ("us", "bytes"))
        return f"{figure(us / 1e3)} ms, {figure(held / 2**30)} GiB"

    header = [f"A frame of SAM 3 on one {card}: six steps on masks", *(row["title"] for row in rows.values())]
    titles = dict(zip(SIDES, ("transformers, with Meta's kernels", "Patched"), strict=True))
    return table(header, ([title, *(cell(row, side) for row in rows.values())] for side, title in titles.items()))
