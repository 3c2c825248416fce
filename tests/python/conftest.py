"""The tests run on the GPU if there is one, and otherwise, or with SHAPEJIT_DEVICE=emulator, in the emulator."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["SHAPEJIT_DEVICE"] = "emulator"
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
DEVICE = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and DEVICE != "cuda":
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["SHAPEJIT_CACHE_DIR"] = os.environ.get("SHAPEJIT_TEST_CACHE") or str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def device():
    return DEVICE


@pytest.fixture
def build():
    return Path(os.environ.get("SHAPEJIT_TEST_BUILD", Path(__file__).parents[2] / "build")).absolute()


@pytest.fixture
def tool(build, tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # so that new memory never happens to hold zeros

    def call(*words, status=0):
        done = subprocess.run([build / "shapejit", *words], cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr

    return call
