"""Older releases of PyTorch, as far as the newest can play them. tools/test_oldest_torch.sh runs a real one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import shapejit

HERE = Path(__file__).parent

# All that shapejit finds of a release that lacks the modules which it imports.
TOO_OLD = """
import sys, types, shapejit
torch = sys.modules["torch"] = types.ModuleType("torch")
torch.__version__, torch.Tensor = "2.5.1+cu124", type("Tensor", (), {})
x = torch.Tensor()
for use in (lambda: shapejit.all_gather(x), lambda: shapejit.make_tensor_map(x, [8]), lambda: shapejit.nn):
    try:
        use()
    except shapejit.Error as error:
        print(error)
"""


def test_a_release_that_is_too_old_is_named():
    lines = subprocess.check_output([sys.executable, "-c", TOO_OLD], text=True).splitlines()
    assert len(lines) == 3
    assert all(line.startswith("shapejit needs PyTorch 2.6 or later, but this is 2.5.1+cu124") for line in lines)


# The hook stands for another thread, whose call finds a module that has Tensor and little else.
DURING_THE_IMPORT = """
import sys, shapejit
def call(event, arguments):
    if event == "import" and hasattr(sys.modules.get("torch"), "Tensor"):
        shapejit._native.refuse_jit_trace("a call")
sys.addaudithook(call)
import torch
x = torch.ones(2, 1, 2, device=sys.argv[1], requires_grad=True)
shapejit.all_gather(x).sum().backward()
print(x.grad.sum().item())
"""


def test_a_call_during_pytorchs_import_does_not_take_it_for_a_lesser_release(device):
    assert subprocess.check_output([sys.executable, "-c", DURING_THE_IMPORT, device], text=True) == "4.0\n"


def test_tensors_are_read_as_they_are_whatever_a_subclass_or_a_mode_says(device):
    class Packed(torch.Tensor):
        shape, dtype = (2, 5, 400), torch.float64

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            lies = function in (torch.Tensor.stride, torch.Tensor.data_ptr)
            return 0 if lies else super().__torch_function__(function, types, args, kwargs)

    x, weight = torch.randn(2, 5, 4, device=device), torch.randn(3, 8, device=device)
    packed = weight.as_subclass(Packed)
    with torch.device("meta"):
        result = shapejit.gather_linear(x, packed)
        assert torch.empty(1).is_meta
    torch.testing.assert_close(result, torch.cat(list(x), 1) @ weight.T)


@pytest.mark.skipif(hasattr(torch.Tag, "cudagraph_unsafe"), reason="needs PyTorch 2.6 or 2.7")
@pytest.mark.parametrize("check", [True, False])
def test_without_a_tag_inductor_still_hears_that_a_call_cannot_be_captured(device, check, tmp_path, monkeypatch):
    from torch._inductor.graph import GraphLowering

    reasons, generate = [], GraphLowering.codegen
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        GraphLowering, "codegen", lambda it: reasons.append(it.disable_cudagraphs_reason) or generate(it)
    )
    ids, grid = torch.tensor([[6, 5, 5, 1]], device=device), torch.tensor([[1, 2, 4]], device=device)
    with torch._inductor.config.patch({"compile_threads": 1, "cpp.vec_isa_ok": False}):
        torch.compile(shapejit.rope_index, fullgraph=True)(ids, grid, None, None, None, 2, 5, 7, 6, 2.0, check=check)
    assert reasons == ["shapejit::rope_index, which must run in every call" if check else None]


@pytest.mark.skipif(not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"), reason="every test here runs without one")
def test_without_the_exchange_table(device):
    tests = [
        "test_older_torch.py::test_tensors_are_read_as_they_are_whatever_a_subclass_or_a_mode_says",
        "test_tensor_memory.py::test_subclasses_with_memory_views_that_just_fit_and_empty_tensors_work",
        "test_tensor_memory.py::test_every_argument_of_every_call_is_refused_by_name_and_kind",
        "test_gather_linear.py::test_views_and_out",
        "test_gather_linear.py::test_a_wrong_argument_is_named_and_the_next_call_works",
        "test_kernel_launches.py::test_narrow_and_unsigned_types[dtype0]",
    ]
    if device == "cuda":
        tests += ["test_gather_linear.py", "test_stream_order.py::test_templates_queue_on_the_current_stream"]
    environment = os.environ | {
        "SHAPEJIT_TEST_CACHE": os.environ["SHAPEJIT_CACHE_DIR"],
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    # Collecting PyTorch's garbage would take longer than the tests.
    program = "import gc, os, pytest; gc.disable(); os._exit(pytest.main())"
    command = [sys.executable, "-uc", program, "-q", "-pno:unraisableexception", "-pwithout_exchange_table", *tests]
    done = subprocess.run(command, cwd=HERE, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
