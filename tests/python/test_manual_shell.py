"""The manual's commands and shape lists. A page's commands run in order in one folder, as a reader would type them."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from conftest import DEVICE
from manual import BUILD, ROOT, assert_output, blocks, write_files

ARCH = "sm_{}{}".format(*torch.cuda.get_device_capability()) if DEVICE == "cuda" else "emulator"

NEVER_RUN = {
    r"(sudo apt-get|pip|python3 -m venv) ": "installs packages",
    r"tools/wheel\.sh": "makes a release, and checks that itself",
    r"cmake ": "builds the library, which tools/test.sh does",
    r"tools/test\.sh|build/tests/|.*pytest": "is a test command itself",
    r"tools/(quickstart|test_\w+|tidy)\.sh": "is a step of tools/test.sh",
}
ON_A_GPU = {"nsys", "ncu", "compute-sanitizer"}
OPTIONAL = {"mpirun", *ON_A_GPU}
MPI_ANYWHERE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_plm_rsh_agent": "",
}


class Command(NamedTuple):
    page: str
    line: int
    text: str
    output: str  # a block's output is that of its last command

    def __str__(self):
        return f"{self.page}:{self.line}"


def commands_of(block):
    found = list(re.finditer(r"^[^#\s](?:\\\n|.)*", block.text, re.MULTILINE))
    for each in found:
        line = block.line + block.text.count("\n", 0, each.start())
        yield Command(block.page, line, re.sub(r"\s+# .*", "", each[0]), block.output if each is found[-1] else "")


COMMANDS = [command for block in blocks("sh") for command in commands_of(block)]


def reason_to_skip(command):
    if command.page == "docs/performance.md":
        return "is a measurement, which needs an idle GPU"
    for pattern, reason in NEVER_RUN.items():
        if re.match(pattern, command.text):
            return reason
    for program in OPTIONAL.intersection(command.text.split()):
        if program in ON_A_GPU and DEVICE != "cuda":
            return "needs a GPU"
        if not shutil.which(program):
            return f"needs {program}"
    return None


def assert_names_exist(text):
    """All that can be checked of a command without running it."""
    subprocess.run(["bash", "-n", "-c", text], check=True)
    script, cmake, project, setup = (
        (ROOT / name).read_text(encoding="utf-8")
        for name in ["tools/test.sh", "CMakeLists.txt", "pyproject.toml", "tools/setup.sh"]
    )
    program, *words = text.replace("\\\n", " ").split()
    if program == "tools/test.sh":
        assert [step for step in words if f"\n{step}() " not in script] == []
    elif program.endswith(".sh"):
        assert os.access(ROOT / program, os.X_OK)
    elif program == "sudo":
        assert set(words[2:]) <= {*setup.split(), *(ROOT / "tools/quickstart.sh").read_text().split()}
    for option in re.findall(r"-D(SHAPEJIT_\w+)", text):
        assert f"option({option} " in cmake
    for extras in re.findall(r"'[\w.]+\[([\w,]+)\]", text):
        assert [extra for extra in extras.split(",") if f"\n{extra} = [" not in project] == []


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command once, and returns how it went."""

    @functools.cache
    def folder_of(page):
        folder = tmp_path_factory.mktemp(Path(page).stem)
        (folder / "build").symlink_to(BUILD)
        write_files(page, folder)
        return folder

    @functools.cache
    def once(command):
        folder, text = folder_of(command.page), command.text
        # A bundle must serve this machine, and without the help of the cache.
        if ARCH not in text:
            text = re.sub(r"(precompile .*--arch \S+)", rf"\1,{ARCH}", text)
        cache = folder / ("empty" if "SHAPEJIT_BUNDLE=" in text else "cache")
        variables = {"PATH": f"{BUILD}:{os.environ['PATH']}", "SHAPEJIT_CACHE_DIR": str(cache), **MPI_ANYWHERE}
        return subprocess.run(
            ["bash", "-eo", "pipefail", "-c", text],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return once


@pytest.mark.parametrize("command", COMMANDS, ids=str)
def test_command(command, run):
    if reason := reason_to_skip(command):
        assert_names_exist(command.text)
        pytest.skip(reason)
    for earlier in COMMANDS[: COMMANDS.index(command)]:
        if earlier.page == command.page and not reason_to_skip(earlier):
            run(earlier)
    done = run(command)
    if "ERR_NVGPUCTRPERM" in done.stdout + done.stderr:
        pytest.skip("needs access to the GPU's performance counters")
    assert done.returncode == 0, f"{command.text}\n{done.stdout}{done.stderr}"
    if command.output:
        assert_output(done.stdout, command.output)


@pytest.mark.parametrize("block", blocks("jsonl"), ids=str)
def test_shape_list_builds_a_whole_bundle(block, tool, tmp_path):
    write_files(block.page, tmp_path)
    (tmp_path / "list.jsonl").write_text(block.text, encoding="utf-8")
    tool("precompile", "list.jsonl", "--arch", ARCH, "-o", "bundle")
    tool("cache", "verify", "bundle")
    assert list(tmp_path.glob("bundle/*/*.kernel"))
