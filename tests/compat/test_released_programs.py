"""Programs written against each release still build and pass, unedited."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from .release import COMPILER, HERE, RELEASES, checksums

# These only serve other programs and tests.
HELPERS = {"common.py", "shell.py", "service.cpp", "lists.cpp"}
PROGRAMS = [
    path
    for release in RELEASES
    for path in sorted([*release.glob("python/*.py"), *release.glob("cpp/*.cpp")], reverse=True)
    if path.name not in HELPERS
]
CORES = len(os.sched_getaffinity(0))


def test_the_first_release_is_pinned():
    assert HERE / "v0.1.0" in RELEASES


def test_nothing_was_edited_added_or_removed(release):
    sealed = (release / "SHA256SUMS").read_text().splitlines()
    assert checksums(release) == sealed, "a release's folder never changes: make shapejit fit it"


@pytest.fixture(scope="module")
def outcomes(request, machine, tmp_path_factory):
    """Starts the selected programs, as many at once as there are cores."""

    def run(program, folder):
        return machine.run(machine.command_for(program), folder, None)

    selected = [item.callspec.params["program"] for item in request.session.items if "outcomes" in item.fixturenames]
    with ThreadPoolExecutor(min(CORES, 4)) as pool:
        yield {program: pool.submit(run, program, tmp_path_factory.mktemp(program.stem)) for program in selected}


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: str(path.relative_to(HERE)))
def test_program(program, outcomes):
    done = outcomes[program].result()
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_header_declares_its_names_alone(release, machine, tmp_path):
    def check(line):
        header, *names = line.split()
        source = tmp_path / f"{header}.cpp"
        source.write_text(f"#include <shapejit/{header}>\n" + "".join(f"using shapejit::{name};\n" for name in names))
        return machine.run([*COMPILER, "-fsyntax-only", source], tmp_path, None)

    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(check, (release / "cpp/headers.txt").read_text().splitlines()))
    assert [done.stderr for done in results if done.returncode != 0] == []
