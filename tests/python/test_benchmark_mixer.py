"""tools/benchmark's sections for Evo 2, at tiny sizes: that they compare like with like, and outlive a baseline."""

import ctypes
import os
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.nn.functional import conv1d, pad

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from benchmark import compiling, libcudnn, workloads
from benchmark.apart import Apart
from benchmark.mixer import contenders, formulas
from benchmark.mixer.work import Shape
from benchmark.report import tables
from benchmark.results import Card, Section
from benchmark.sections import Request, evo2, mixer, training

TINY = {
    "mixer/short": Shape(2, 200, 64, 4, 7),
    "mixer/medium": Shape(2, 200, 64, 4, 128),
    "mixer/long": Shape(2, 200, 64, 64, 0),
    "step/short": Shape(2, 1, 64, 4, 7),
    "step/medium": Shape(2, 1, 64, 4, 128),
    "step/long": Shape(2, 1, 64, 64, 0),
}


class InThisProcess:
    def __init__(self, prepare):
        self.failure = None
        try:
            self.measure = prepare()
        except OSError as error:
            self.failure = str(error)

    def wait(self, deadline):
        pass

    def result(self, seconds):
        return None if self.failure else self.measure()


def causal(x, newest_last):
    return conv1d(pad(x.float(), (newest_last.shape[1] - 1, 0)), newest_last[:, None].float(), groups=x.shape[1])


def as_the_header_says(name, *arguments):
    """cuDNN's functions, with their parameters in order."""
    if name.endswith("Backward"):
        return backward_as_the_header_says(name, *arguments)
    assert all(each.is_contiguous() and each.element_size() <= 2 for each in arguments if torch.is_tensor(each))
    if name == "cudnnB2BCausalConv1dForward":
        x, projection, taps, skip, _, y, batch, channels, length, projection_size, size, code = arguments
        assert (x.shape, projection.shape) == ((batch, 3 * channels, length), (3 * channels, projection_size))
        gate, key, value = causal(x, projection).unflatten(1, (channels, 3)).unbind(2)
        y.copy_(gate * (causal(key * value, taps) + skip[:, None] * key * value))
    elif name == "cudnnCausalConv1dForward":
        x, taps, bias, y, batch, channels, length, size, code, activation = arguments
        assert (x.shape, activation) == ((batch, channels, length), 0)
        y.copy_(causal(x, taps) + bias[:, None])
    else:
        x, taps, y, batch, channels, length, size, code, *buffers = arguments
        assert (x.shape, size.bit_count(), length % size) == ((batch, channels, length), 1, 0)
        sizes = [each.numel() if torch.is_tensor(each) else each.value for each in buffers]
        assert sizes == {"cudnnFFTCausalConv1dForward": [], "cudnnLongFFTCausalConv1dForward": [16, 16, 32, 32]}[name]
        y.copy_(causal(x, taps.flip(1)))
    assert (taps.shape, code) == ((channels, size), 9)
    return None


def backward_as_the_header_says(name, x, taps, *arguments):
    direct = name == "cudnnCausalConv1dBackward"
    of_y, of_x, of_taps, *rest = arguments[direct:]
    assert rest[direct:] == [*x.shape, taps.shape[1], 9] + [0, 0] * direct
    inputs = [each.float().requires_grad_() for each in (x, taps)]
    found = torch.autograd.grad(causal(inputs[0], inputs[1] if direct else inputs[1].flip(1)), inputs, of_y.float())
    of_x.copy_(found[0])
    of_taps.copy_(found[1] + (of_taps if direct else 0))


@pytest.fixture
def rows(monkeypatch, tmp_path):
    """Runs a section with no clock: each call that would be timed is made once."""
    monkeypatch.setattr(contenders, "Replay", lambda function, sets, calls: function(*sets[-1]))
    monkeypatch.setattr(contenders, "gpu_time", lambda replay, rounds: 2.0)
    monkeypatch.setattr(compiling, "BACKEND", "eager")
    monkeypatch.setattr(mixer, "SHAPES", TINY)
    monkeypatch.setattr(mixer, "Apart", InThisProcess)
    monkeypatch.setattr(mixer, "ceilings", lambda: (1.0, 0.0, 0.0))
    monkeypatch.setattr(evo2, "wall_time", lambda call: call().new_ones(()).item())
    monkeypatch.setattr(evo2, "SIZE", "tiny")
    monkeypatch.setattr(evo2, "LENGTH", 200)

    def run(section, prefix=""):
        jobs = section.prepare(Request("", (prefix,), (), False, 60, tmp_path))
        return {name: job() for name, job in jobs.items()}

    yield run
    torch.compiler.reset()


@pytest.fixture
def _cudnn_in_pytorch(monkeypatch):
    monkeypatch.setattr(libcudnn, "library", lambda: None)
    monkeypatch.setattr(libcudnn, "launch", as_the_header_says)
    monkeypatch.setattr(libcudnn, "buffer_sizes", lambda *sizes: [ctypes.c_size_t(16), ctypes.c_size_t(32)])


def lines_of(table, section, rows):
    text = table([Card("NVIDIA H100", {section: Section({}, rows, True)})])
    return text.replace("\N{MULTIPLICATION SIGN}", "x").splitlines()


@pytest.mark.usefixtures("_cudnn_in_pytorch")
def test_every_contender_agrees_with_the_oracle_and_is_reported(rows):
    lines = lines_of(tables.mixer, "mixer", rows(mixer))
    assert len(lines) == 2 + len(TINY)
    assert lines[2] == "| 2, 200, 64, 7 taps | 1.00 | 2.00 | 2.00 | 2.00 | 2.00 | 1.00x |"
    assert lines[-1] == "| 2, 1, 64, 16 modes | 1.00 | 2.00 |  |  | 2.00 | 1.00x |"


@pytest.mark.usefixtures("_cudnn_in_pytorch")
def test_cudnns_long_transform_gets_its_buffers(rows, monkeypatch):
    monkeypatch.setattr(libcudnn, "LONGEST_MEDIUM_TRANSFORM", 128)
    assert "cudnn" in rows(mixer, "mixer/long")["mixer/long"]["us"]


@pytest.mark.usefixtures("_cudnn_in_pytorch")
def test_cudnn_and_shapejit_train_alike(rows, monkeypatch):
    def once(calls):
        return {name: 2.0 + (name == "cudnn") for name, (call, sets) in calls.items() if call(*sets[-1]) is not None}

    sizes = {"hyena/short": (2, 7), "hyena/long": (4, 300)}
    shapes = {name: workloads.hyena(1, 4, 300, *size, torch.bfloat16) for name, size in sizes.items()}
    monkeypatch.setattr(training, "CONVOLUTIONS", shapes)
    monkeypatch.setattr(training, "MIXERS", {"mixer/short": TINY["mixer/short"]})
    monkeypatch.setattr(training, "Apart", InThisProcess)
    monkeypatch.setattr(training, "times_of", once)
    assert lines_of(tables.training, "training", rows(training))[3:] == [
        "| hyena_conv 1, 4, 300, all | 3.00 | 2.00 | 1.50x | 3.00 | 2.00 | 1.50x |",
        "| hyena_mixer 2, 200, 64, 7 taps |  | 2.00 |  |  | 2.00 |  |",
    ]


def test_the_table_says_that_cudnn_is_not_installed(rows, monkeypatch, tmp_path):
    monkeypatch.setenv(libcudnn.VARIABLE, str(tmp_path / "absent.so"))
    lines = lines_of(tables.mixer, "mixer", rows(mixer, "mixer/short"))
    assert lines[2] == "| 2, 200, 64, 7 taps | 1.00 | 2.00 |  |  | 2.00 | 1.00x |"
    assert lines[-1].startswith("cuDNN did not run there: `libcudnn_ext.so.9 of cuDNN 9.29 is not installed")


@pytest.mark.parametrize("name", ["step/medium", "step/long"])
def test_the_formulas_advance_the_state_as_the_operator_does(name):
    torch.manual_seed(0)
    ours = contenders.Ours(TINY[name]).given
    torch.manual_seed(0)
    theirs = TINY[name].make()
    formulas.step(theirs)
    torch.testing.assert_close((theirs.recent, theirs.inner), (ours.recent, ours.inner), rtol=1e-2, atol=1e-2)


def test_a_wrong_result_is_not_timed():
    contender = contenders.Contender(TINY["mixer/short"])
    with pytest.raises(ValueError, match="the result is wrong"):
        contender.verify(formulas.prefill(contender.given._replace(taps=contender.given.taps.flip(1))))


def test_a_block_is_timed_patched_and_unpatched(rows):
    pytest.importorskip("vortex", reason="needs the vtx package, which tools/test.sh installs")
    lines = lines_of(partial(tables.patched, "evo2", "Block", "vortex"), "evo2", rows(evo2))
    assert len(lines) == 2 + 9
    assert lines[-1] == "| Long, decoding | 1.00 | 1.00 | 1.00x |"


def test_a_baseline_that_raises_crashes_or_hangs_gives_its_reason():
    measures = partial(int, "7"), partial(int, "x"), partial(os._exit, 3), partial(time.sleep, 600)
    good, *bad = [Apart(partial(partial, each)) for each in measures]
    for each in (good, *bad):
        each.wait(time.monotonic() + 120)
    assert (good.result(60), good.failure) == (7, None)
    assert [each.result(seconds) for each, seconds in zip(bad, (60, 60, 0.1), strict=True)] == [None] * 3
    for each, reason in zip(bad, ("ValueError", "ended with status 3", "no answer in time"), strict=True):
        assert reason in each.failure
