"""The manual's Python examples run and print what they promise, and its signatures are the real ones."""

import ast
import inspect
import operator
import re

import pytest
import torch
from manual import ROOT, assert_output, blocks

import shapejit


def is_signatures(block):
    return ", *, " in " ".join(block.text.split())


def for_the_emulator(source):
    """The README's rule, and a backend that needs neither CUDA graphs nor a minute of the C++ compiler."""
    return re.sub(r"\bcuda\b", "cpu", source).replace('mode="reduce-overhead"', 'backend="aot_eager"')


def context_of(block, device):
    if "patch(model, processor)" in block.text:
        import tiny_sam3

        return {"model": tiny_sam3.model(), "processor": tiny_sam3.processor()}
    if "patch(model)" not in block.text:
        return {}
    if "integrations.vortex" in block.text:
        import tiny_evo2

        return {"model": tiny_evo2.model()}
    from test_transformers import batch_for, tiny_model

    model = tiny_model("Qwen2_5_VL").to(device)
    return {"model": model, "inputs": batch_for(model)}


@pytest.mark.filterwarnings("error:.*goes to the original")
@pytest.mark.parametrize("block", [block for block in blocks("python") if not is_signatures(block)], ids=str)
def test_example(block, device, capsys, tmp_path, monkeypatch):
    assert block.promised_output, "an example prints its result, and gives it in a comment"
    if "cupy" in block.text:
        if device != "cuda":
            pytest.skip("needs a GPU")
        pytest.importorskip("cupy")
    monkeypatch.chdir(ROOT)  # the README's run in a checkout
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    source = block.text if device == "cuda" else for_the_emulator(block.text)
    names = {"__name__": "__main__", **context_of(block, device)}
    capsys.readouterr()
    exec(compile("\n" * (block.line - 1) + source, block.page, "exec"), names)
    shapejit.check()
    assert_output(capsys.readouterr().out, block.promised_output)
    if "torch.compile" in source:
        torch.compiler.reset()


@pytest.mark.parametrize("block", [block for block in blocks("python") if is_signatures(block)], ids=str)
def test_signatures(block):
    for signature in re.split(r"\n(?=\S)", block.text.strip()):
        name, parameters = re.fullmatch(r"shapejit\.([\w.]+)(\(.*\))", signature, re.DOTALL).groups()
        real = inspect.signature(operator.attrgetter(name)(shapejit))
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in real.parameters.values()])
        assert ast.unparse(ast.parse(f"def f{parameters}: ...")) == ast.unparse(ast.parse(f"def f{bare}: ..."))
