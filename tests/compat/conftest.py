"""The programs run on the GPU if there is one, and otherwise, or with SHAPEJIT_DEVICE=emulator, in the emulator."""

import os

import pytest
import torch

from .release import RELEASES, Machine


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    on_gpu = torch.cuda.is_available() and os.environ.get("SHAPEJIT_DEVICE") != "emulator"
    return Machine(tmp_path_factory.mktemp("compat"), "cuda" if on_gpu else "emulator")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param
