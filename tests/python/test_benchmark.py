"""tools/benchmark: that it compares like with like, and reports what it has stored."""

import random
import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from benchmark import baselines, inputs, oracles, results, runner, speed_program, sweep_shapes, workloads
from benchmark.report import chart, markdown, pages, tables
from benchmark.results import Card, Section
from benchmark.sections import Request, launch

TINY = {
    "linear": workloads.linear(4, 12, 32, 56, torch.float32),
    "rope": workloads.rope("", 2, 300, [(1, 4, 6)] * 2, [(3, 4, 4)]),
    "masks": workloads.masks("", inputs.overlapping, 6, 2.0, 8),
    "hyena": workloads.hyena(2, 4, 40, 2, 7, torch.bfloat16),
}


@pytest.fixture(autouse=True)
def _products_in_f32(monkeypatch, device):
    if device == "cpu":  # where PyTorch has no out_dtype
        monkeypatch.setattr(torch, "mm", lambda a, b, out_dtype: a.to(out_dtype) @ b.to(out_dtype))


@pytest.mark.parametrize("work", TINY.values(), ids=TINY)
def test_shapejit_and_its_baselines_agree_with_the_oracle(work):
    arguments = work.make()
    expected = work.expected(arguments)
    assert oracles.error(work.ours(*arguments), expected) <= work.tolerance
    for form in work.baselines:
        assert oracles.error(form(*arguments), expected) <= baselines.TOLERANCE


@pytest.mark.parametrize("work", [workloads.iou(3, 4, torch.bool, 8), workloads.hyena(2, 4, 40, 2, 33, torch.float32)])
def test_the_other_baselines_agree_with_the_oracle(work):
    arguments = work.make()
    assert oracles.error(work.baselines[0](*arguments), work.expected(arguments)) <= baselines.TOLERANCE


def test_position_ids_in_pytorch_are_exact_for_the_sweeps_prompts(monkeypatch):
    size = sweep_shapes.size
    monkeypatch.setattr(sweep_shapes, "size", lambda draw, least, most: size(draw, least, min(most, 64)))
    for seed in range(40):
        case = sweep_shapes.rope_case(random.Random(seed))
        arguments = case.make()
        assert oracles.error(baselines.rope_index(*arguments), oracles.rope_index(*arguments)) == 0, case.title


def test_one_wrong_integer_or_nan_is_an_infinite_error():
    ids = torch.arange(10**5)
    assert oracles.error(ids + (ids == 7), ids) == float("inf")
    assert oracles.error((ids, ids / ids), (ids, ids * 1.0)) == float("inf")


def timed(title, **us):
    return {"op": "gather_linear", "title": title, "floor": 0.5, "us": us}


def test_a_partial_run_keeps_other_rows_and_a_whole_one_only_other_sections(tmp_path):
    def store(section, rows, whole, gpu="NVIDIA H100 80GB HBM3"):
        results.store(Card(gpu, {section: Section({}, rows, whole)}), tmp_path / "card.json")
        return {name: each.rows for name, each in results.load(tmp_path / "card.json").sections.items()}

    store("host", {"a": {"us": 1.0}}, True)
    store("ranks", {"a": {"us": 1.0}, "b": {"us": 2.0}}, True)
    assert store("ranks", {"b": {"us": 3.0}}, False)["ranks"] == {"a": {"us": 1.0}, "b": {"us": 3.0}}
    assert store("ranks", {"c": {"us": 4.0}}, True) == {"host": {"a": {"us": 1.0}}, "ranks": {"c": {"us": 4.0}}}
    with pytest.raises(ValueError, match="H200 cannot join"):
        store("host", {}, True, "NVIDIA H200")


def test_a_table_has_the_speed_up_over_the_fastest_baseline_and_no_wrong_result():
    rows = {
        "linear/a": timed("a", torch=1234.5, **{"torch.compile": 30.0}, shapejit=9.996),
        "linear/b": timed("b", torch=2.0, shapejit=1.0) | {"failure": "the result is wrong"},
    }
    first = Card("NVIDIA H200", {"operators": Section({}, rows, True)})
    second = Card("NVIDIA A100-SXM4", {"operators": Section({}, {"linear/a": timed("a", torch=1, shapejit=2)}, True)})
    blocks = {name: block([first, second]) for name, block in tables.BLOCKS.items()}
    page = markdown.fill("Before\n<!-- figures:linear -->\nstale\n<!-- /figures -->\nAfter", blocks)
    assert page.replace("\N{MULTIPLICATION SIGN}", "x").splitlines()[2:] == [
        "| gather_linear: R, B, H, K | Floor | PyTorch | torch.compile | shapejit | Speed-up, H200 | A100 |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: |",
        "| a | 0.500 | 1,234 | 30.0 | 10.0 | 3.00x | 0.500x |",
        "<!-- /figures -->",
        "After",
    ]
    assert chart.lines_of(second)[1:] == [("a", {"torch": 0.5})]


def test_a_missed_limit_keeps_the_figures_of_the_speed_program_and_a_wrong_result_voids_them():
    text = """\
    120.00 ms  first call, compiled: R=4 B=12
      0.60 ms  first call, from disk: R=4 B=12
launch.cpp:108: Failure
Expected: (median(ours)) <= (1.1 * median(bare)), actual: 3 vs 2.2
      4.00 us  bare barrier, 4 ranks as streams
      5.00 us  gather_linear, 4 ranks as streams
"""
    text += "".join(f"2.00 us  bare launches of {op}\n3.00 us  warm call of {op}\n" for op in launch.SMALL_CALLS)
    row = launch.row_of(speed_program.Printed(text))
    assert (row["warm_us"], row["disk_ms"], "missed" in row) == ({"driver": 2, "shapejit": 3}, [0.6], True)
    assert "failure" not in row
    wrong = speed_program.Printed(f"{text}launch.cpp:109: Failure\nValue of: trial.is_right()\n")
    assert "is_right" in launch.row_of(wrong)["failure"]


def run_sections(monkeypatch, folder, answers):
    """The faults and stored rows of two sections, whose rows are `answers(request, others running)`."""
    running, stored = set(), {}

    class Process:
        def __init__(self, request):
            self.request, self.messages = request, None
            running.add(self)

        def receive(self, deadline):
            if self.messages is None:
                try:
                    self.messages = [["GPU", {}], *answers(self.request, len(running) - 1), []]
                except runner.SectionError:
                    self.end()
                    raise
            return self.messages.pop(0)

        def begin(self):
            pass

        def end(self):
            running.discard(self)

    def store(card):
        stored.update({f"{name}/{key}": row for name, each in card.sections.items() for key, row in each.rows.items()})

    monkeypatch.setattr(runner, "Process", Process)
    monkeypatch.setattr(runner, "_set_environment", lambda scratch: None)
    requests = [Request(name, ("",), (), False, 1, folder / name) for name in ("host", "ranks")]
    return runner.run(requests, folder, store), stored


@pytest.mark.parametrize("fits_alone", [True, False])
def test_a_section_that_cannot_prepare_beside_the_others_tries_again_alone(monkeypatch, tmp_path, fits_alone):
    def answers(request, others):
        if request.section == "host" and (others or not fits_alone):
            raise runner.SectionError("out of memory")
        return [["row", {}]]

    faults, stored = run_sections(monkeypatch, tmp_path, answers)
    assert set(stored) == ({"host/row", "ranks/row"} if fits_alone else {"ranks/row"})
    assert faults == ([] if fits_alone else ["host cannot run: out of memory"])


@pytest.mark.parametrize("fits_alone", [True, False])
def test_a_row_that_runs_out_of_memory_beside_the_others_is_measured_again_alone(monkeypatch, tmp_path, fits_alone):
    def answers(request, others):
        large = {"us": 1} if fits_alone and not others else {"failure": "CUDA out of memory"}
        rows = {"small": {"others": others}, "wrong": {"failure": "it differs"}, "large": large}
        return (
            [[name, row] for name, row in rows.items() if request.wants(name)]
            if request.section == "host"
            else [["row", {}]]
        )

    faults, stored = run_sections(monkeypatch, tmp_path, answers)
    assert stored["host/small"] == {"others": 1}
    assert ("us" in stored["host/large"]) == fits_alone
    assert faults == ["host/wrong: it differs"] + ([] if fits_alone else ["host/large: CUDA out of memory"])


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_the_tables_are_what_the_stored_results_give(page):
    expected = pages.rendered(page, results.stored_cards())
    assert page.read_text(encoding="utf-8") == expected, "run: python3 tools/benchmark --report"


def test_each_table_stands_once():
    text = "".join(page.read_text(encoding="utf-8") for page in pages.PAGES)
    assert sorted(match[2] for match in markdown.MARKED.finditer(text)) == sorted(tables.BLOCKS)


@pytest.mark.parametrize("name", tables.BLOCKS)
def test_each_table_has_been_measured(name):
    assert tables.NOT_MEASURED not in tables.BLOCKS[name](results.stored_cards())


def test_no_stored_row_has_failed():
    for card in results.stored_cards():
        for name, section in card.sections.items():
            assert card.rows(name) == section.rows


def test_the_chart_shows_the_stored_results():
    assert chart.fingerprint(pages.charted(results.stored_cards())) in pages.CHART.read_text(encoding="utf-8")
