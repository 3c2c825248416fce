"""Each table, from the latest card that has its rows. Other cards add a column of ratios."""

import statistics
from collections.abc import Callable, Iterable
from functools import partial

from benchmark.report import sam3
from benchmark.report.markdown import figure, span, table, times
from benchmark.results import Card, Row

LABELS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "subquadratic": "subquadratic-ops-torch",
    "cudnn": "cuDNN",
    "transformers": "transformers",
    "shapejit": "shapejit",
    "cupy": "CuPy",
    "triton": "Triton",
}
NOT_MEASURED = "Not measured."

Rows = Callable[[Card], dict[str, Row]]


def speed_up(row: Row) -> float:
    """Over the fastest baseline."""
    return float(min(time for name, time in row["us"].items() if name != "shapejit") / row["us"]["shapejit"])


def compared(
    cards: list[Card],
    rows_of: Rows,
    header: list[str],
    cells: Callable[[Row], list[str]],
    ratio: Callable[[Row], float],
) -> str:
    """The last of the header is the ratio's."""
    measured = [(card.name, rows) for card in cards if (rows := rows_of(card))]
    if not measured:
        return NOT_MEASURED
    header = [*header[:-1], f"{header[-1]}, {measured[0][0]}", *(name for name, _ in measured[1:])]
    lines = [
        [*cells(row), *(times(ratio(rows[name])) if name in rows else "" for _, rows in measured)]
        for name, row in measured[0][1].items()
    ]
    return table(header, lines)


def latest(cards: list[Card], section: str, prefix: str = "") -> tuple[str, dict[str, Row]]:
    return next(((card.name, rows) for card in cards if (rows := card.rows(section, prefix))), ("", {}))


def machines(cards: list[Card]) -> str:
    def software(card: Card) -> str:
        versions = {f"{name} {version}" for each in card.sections.values() for name, version in each.software.items()}
        return ", ".join(sorted(versions))

    return table(["Card", "GPU", "Software"], ([card.name, card.gpu, software(card)] for card in cards), 3)


def operator(prefix: str, heading: str, cards: list[Card]) -> str:
    _, rows = latest(cards, "operators", prefix)
    names = [name for name in LABELS if any(name in row["us"] for row in rows.values())]
    several = len({row["op"] for row in rows.values()}) > 1

    def cells(row: Row) -> list[str]:
        title = f"{row['op']} {row['title']}" if several else row["title"]
        return [title, figure(row["floor"]), *(figure(row["us"].get(name)) for name in names)]

    header = [heading, "Floor", *(LABELS[name] for name in names), "Speed-up"]
    text = compared(cards, lambda card: card.rows("operators", prefix), header, cells, speed_up)
    return text + absences(rows)


def absences(rows: dict[str, Row]) -> str:
    text = ""
    reasons = {name: reason for row in rows.values() for name, reason in row.get("absent", {}).items()}
    for name, reason in reasons.items():
        missing = "Some forms of " if any(name in row["us"] for row in rows.values()) else ""
        why = "was not installed there" if reason.startswith("ModuleNotFound") else f"did not run there: `{reason}`"
        text += f"\n\n{missing}{LABELS[name]} {why}."
    return text


def layouts(cards: list[Card]) -> str:
    name, rows = latest(cards, "cliffs", "layouts/")
    if not rows:
        return NOT_MEASURED
    lines = [
        [
            layout.capitalize(),
            *(f"{figure(row['us'][layout])} ({times(row['ratios'][layout])})" for row in rows.values()),
        ]
        for layout in next(iter(rows.values()))["us"]
    ]
    return table([f"Layout, on the {name}", *(row["title"] for row in rows.values())], lines)


def mixers_of(card: Card) -> dict[str, Row]:
    """Those for which a baseline ran."""
    return {name: row for name, row in card.rows("mixer").items() if len(row["us"]) > 1}


def mixer(cards: list[Card]) -> str:
    def cells(row: Row) -> list[str]:
        us = row["us"]
        values = row["floor"], us.get("torch.compile"), us.get("cudnn"), row.get("cudnn_alone_us"), us["shapejit"]
        return [row["title"], *map(figure, values)]

    names = ["Floor", "torch.compile", "cuDNN", "cuDNN's kernel alone", "shapejit", "Speed-up"]
    text = compared(cards, mixers_of, ["hyena_mixer in bf16: B, L, D, filter", *names], cells, speed_up)
    return text + absences(latest(cards, "mixer")[1])


def beside_cudnn(card: Card, key: str) -> dict[str, Row]:
    """With the times under `key` as each row's own."""
    return {name: row | {"us": row[key]} for name, row in card.rows("training", "hyena/").items()}


def training(cards: list[Card]) -> str:
    def cells(us: dict[str, float]) -> list[str]:
        ratio = times(us["cudnn"] / us["shapejit"]) if "cudnn" in us else ""
        return [figure(us.get("cudnn")), figure(us["shapejit"]), ratio]

    card, rows = latest(cards, "training")
    header = [
        f"On the {card}",
        "Forward: cuDNN",
        "shapejit",
        "Speed-up",
        "With backward: cuDNN",
        "shapejit",
        "Speed-up",
    ]
    lines = [[f"{row['op']} {row['title']}", *cells(row["us"]), *cells(row["both_us"])] for row in rows.values()]
    return table(header, lines) if rows else NOT_MEASURED


def patched(section: str, heading: str, library: str, cards: list[Card]) -> str:
    version = next((row["version"] for row in latest(cards, section)[1].values()), "")
    return compared(
        cards,
        lambda card: card.rows(section),
        [heading, f"{library} {version}", "Patched", "Speed-up"],
        lambda row: [row["title"], figure(row["us"][library]), figure(row["us"]["shapejit"])],
        speed_up,
    )


def frame(form: Callable[[str, dict[str, Row]], str], cards: list[Card]) -> str:
    card, rows = latest(cards, "sam3")
    return form(card, rows) if rows else NOT_MEASURED


def plans_of(card: Card) -> dict[str, Row]:
    exact = card.rows("operators")
    return {
        name: exact[name] | {"us": {"generic": row["us"], "shapejit": exact[name]["us"]["shapejit"]}}
        for name, row in card.rows("generic").items()
        if name in exact
    }


def generic(cards: list[Card]) -> str:
    def cells(row: Row) -> list[str]:
        return [f"{row['op']} {row['title']}", figure(row["us"]["generic"]), figure(row["us"]["shapejit"])]

    return compared(cards, plans_of, ["Shape", "Generic", "Exact", "Speed-up"], cells, speed_up)


def sweep(cards: list[Card]) -> str:
    def ratio(shape: Row) -> float:
        return float(shape["shapejit"] / shape["torch"])

    lines, slow = [], []
    for card in cards:
        for op in sorted({row["op"] for row in card.rows("sweep").values()}):
            rows = [row for row in card.rows("sweep").values() if row["op"] == op]
            shapes = [shape for row in rows for shape in row["slow"]]
            medians = span([f"{median:.2f}" for median in sorted(row["median"] for row in rows)])
            worst = max(ratio(row["worst"]) for row in rows)
            lines.append(
                [card.name, op, str(sum(row["shapes"] for row in rows)), medians, f"{worst:.2f}", str(len(shapes))]
            )
            slow += [[card.name, f"{op} {s['title']}", figure(s["torch"]), figure(s["shapejit"])] for s in shapes]
    if not lines:
        return NOT_MEASURED
    text = table(["Card", "Operator", "Shapes", "Median of a draw", "Worst", "Over 1.05"], lines, 2)
    return f"{text}\n\n{table(['Card', 'Slower shape', 'PyTorch', 'shapejit'], slow, 2)}" if slow else text


def ranks(cards: list[Card]) -> str:
    def rows_of(card: Card) -> dict[str, Row]:
        linear = {"title": "gather_linear 4, 12, 32, 56 in f32", "beside": "a bare barrier kernel"}
        rows = {name: linear | {"us": row["ranks_us"]} for name, row in card.rows("launch").items()}
        return rows | {name: row | {"beside": "one rank"} for name, row in card.rows("ranks").items()}

    return compared(
        cards,
        rows_of,
        ["Case", "Reference", "Four ranks", "Ratio"],
        lambda row: [row["title"], f"{figure(row['us']['reference'])}, {row['beside']}", figure(row["us"]["ranks"])],
        lambda row: float(row["us"]["ranks"] / row["us"]["reference"]),
    )


def start_up(cards: list[Card]) -> str:
    card, rows = latest(cards, "start_up")
    lines = [
        [f"{what}, {which}", *(f"{figure(row[key][place])} ms" for row in rows.values())]
        for what, key in (("Cold compile", "compile_ms"), ("Disk hit", "disk_ms"))
        for which, place in (("a process's first kernel", "first"), ("each further one", "next"))
    ]
    lines.append(["Warm call", *(f"{figure(row['warm_us'])} µs" for row in rows.values())])
    if all("allocating_us" in row for row in rows.values()):
        calls = [list(row["allocating_us"].values()) for row in rows.values()]
        lines.append(["Warm call that allocates its result", *(f"{figure(each[0])} µs" for each in calls)])
        lines.append(["gather_linear, beside that", *(f"{figure(each[1])} µs" if each[1:] else "" for each in calls)])
    header = [f"With the {card}", *(f"{LABELS[name]} {row['version']}" for name, row in rows.items())]
    return table(header, lines) if rows else NOT_MEASURED


def calls(cards: list[Card]) -> str:
    def between(values: Iterable[float]) -> str:
        return f"{span([figure(value) for value in sorted(values)])} ms"

    card, eager = latest(cards, "host")
    row = next((each.rows("launch").get("calls") for each in cards if each.name == card), None)
    if row is None:
        return NOT_MEASURED
    lines = [
        [op, *map(figure, (us["driver"], us["shapejit"])), times(us["shapejit"] / us["driver"])]
        + [figure(eager.get(op, {}).get("us", {}).get(name)) for name in ("shapejit", "torch")]
        for op, us in row.get("operators_us", {}).items()
    ]
    header = [f"Microseconds with the {card}", "Bare launches", "C++ call", "Ratio", "Python call", "PyTorch"]
    first = f"compiles in {between(row['compiled_ms'])}, and loads from the cache in {between(row['disk_ms'])}"
    return f"{table(header, lines)}\n\nIn a first C++ call, a small shape of gather_linear {first}."


def stalls(cards: list[Card]) -> str:
    card, rows = latest(cards, "stalls")
    if not rows:
        return NOT_MEASURED
    row = rows["calls"]
    lines = [[op, f"{figure(idle)} ms", f"{figure(row['busy_ms'][op])} ms"] for op, idle in row["idle_ms"].items()]
    text = table([f"On the {card}", "Idle GPU, 200 shapes", "Beside kernels of 20 million cycles, 10 shapes"], lines)
    return f"{text}\n\nA blocking compile of hyena_conv's smallest transform took {figure(row['blocking_ms'])} ms."


def headline(cards: list[Card]) -> str:
    """The README's summary, of one card."""
    card = next((card for card in cards if card.rows("operators")), None)
    if card is None:
        return NOT_MEASURED

    def spread(rows: Iterable[Row]) -> str:
        ratios = sorted(map(speed_up, rows))
        return span([times(ratio) for ratio in ratios]) if ratios else ""

    # cuDNN is the fastest baseline for convolutions. It is timed apart, perhaps on another card.
    with_cudnn = next((each for each in cards if beside_cudnn(each, "us")), card)
    where = "" if with_cudnn is card else f", on an {with_cudnn.name}"
    lines = []
    for prefix in ("linear/", "rope/", "masks/", "hyena/"):
        if rows := list(card.rows("operators", prefix).values()):
            plans = [row for name, row in plans_of(card).items() if name.startswith(prefix)]
            peers = [row for name, row in beside_cudnn(with_cudnn, "us").items() if name.startswith(prefix)]
            lines.append([f"`{rows[0]['op']}`", spread(peers) + where if peers else spread(rows), spread(plans)])
    if both := beside_cudnn(with_cudnn, "both_us"):
        lines.append(["`hyena_conv` with its backward pass", spread(both.values()) + where, ""])
    for title, each in (
        ("`hyena_mixer`", mixers_of(card)),
        ("Patched transformers, in wall time", card.rows("transformers")),
        ("A patched block of Evo 2 7B, in wall time", card.rows("evo2")),
    ):
        if each:
            lines.append([title, spread(each.values()), ""])
    text = table([f"Speed-up on one {card.name}", "Over the fastest baseline", "Over the generic plan"], lines)
    if row := card.rows("launch").get("calls"):
        warm = times(row["warm_us"]["shapejit"] / row["warm_us"]["driver"])
        compiled, read = (figure(statistics.median(row[key])) for key in ("compiled_ms", "disk_ms"))
        text += f"\n\nA warm C++ call costs {warm} a bare driver launch. "
        text += f"A new small shape compiles in {compiled} ms, and loads from disk in {read} ms."
    return text


BLOCKS: dict[str, Callable[[list[Card]], str]] = {
    "headline": headline,
    "machines": machines,
    "linear": partial(operator, "linear/", "gather_linear: R, B, H, K"),
    "rope": partial(operator, "rope/", "rope_index: rows of tokens, each with"),
    "transformers": partial(patched, "transformers", "Qwen2.5-VL: rows of tokens, each with", "transformers"),
    "masks": partial(operator, "masks/", "suppress_masks: objects"),
    "overlap": partial(operator, "overlap/", "Masks that all overlap"),
    "hyena": partial(operator, "hyena/", "hyena_conv in bf16: B, D, L, taps"),
    "layouts": layouts,
    "mixer": mixer,
    "training": training,
    "evo2": partial(patched, "evo2", "Evo 2 7B: layer, work", "vortex"),
    "sam3": partial(frame, sam3.steps),
    "sam3-headline": partial(frame, sam3.headline),
    "generic": generic,
    "sweep": sweep,
    "ranks": ranks,
    "start-up": start_up,
    "calls": calls,
    "stalls": stalls,
}
