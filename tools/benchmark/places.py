"""Where the checkout, the Python package and the programs are."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIGURES = ROOT / "docs" / "figures"
BUILD = ROOT / "build"


def find_package() -> None:
    """Fall back on the checkout's build, and then prefer its programs too."""
    if importlib.util.find_spec("shapejit") is None:
        sys.path.append(str(BUILD / "python"))
        os.environ["PATH"] = os.pathsep.join([str(BUILD), str(BUILD / "tests"), *os.get_exec_path()])


def program(name: str) -> str:
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), str(BUILD), str(BUILD / "tests")]))
    if found is None:
        raise FileNotFoundError(
            f"{name} is neither on PATH nor in build/; configure with -DSHAPEJIT_TESTS=ON and build"
        )
    return found
