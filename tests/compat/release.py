"""The folders of past releases, and running their programs against the build under test."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("v*.*.*"))
BUILD = Path(os.environ.get("SHAPEJIT_TEST_BUILD", HERE.parents[1] / "build")).absolute()
COMPILER = ["c++", "-std=c++20", "-pthread", f"-I{HERE.parents[1] / 'include'}"]


def printed(release, name):
    return json.loads((release / "printed" / f"{name}.json").read_text())


def checksums(release):
    """As sha256sum prints them."""
    files = sorted(path for path in release.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(release)}"
        for path in files
        if path != release / "SHA256SUMS"
    ]


class Machine:
    """Runs programs with the build's `shapejit` on the PATH, one kernel cache, and none of the caller's settings."""

    def __init__(self, folder, device):
        self.folder = folder
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("SHAPEJIT_")}
        self.variables |= {"SHAPEJIT_DEVICE": device, "SHAPEJIT_CACHE_DIR": str(folder / "cache")}
        self.variables |= {"PATH": f"{BUILD}:{os.environ['PATH']}", "PYTHONOPTIMIZE": ""}
        paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(":") if path]
        self.variables["PYTHONPATH"] = ":".join(paths)
        self.variables.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")

    def run(self, command, cwd, status=0, **variables):
        """`status=None` accepts any."""
        words = shlex.split(command) if isinstance(command, str) else command
        environment = self.variables | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
        assert status in (None, done.returncode), f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def report(self, line, cwd, status=0, **variables):
        return json.loads(self.run(f"shapejit {line} --json", cwd, status, **variables).stdout)

    def command_for(self, source):
        """Compiles a C++ program the first time."""
        if source.suffix == ".py":
            return [sys.executable, source]
        program = self.folder / f"{source.parents[1].name}-{source.stem}"
        if not program.exists():
            library = max(BUILD.glob("libshapejit.so*"))
            self.run([*COMPILER, source, library, f"-Wl,-rpath,{BUILD}", "-o", program], self.folder)
        return [program]
