"""A compile that lacks memory or a thread fails as any other does."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def outcome(build, tmp_path, tmp_path_factory):
    program, here = tmp_path_factory.getbasetemp() / "short_of_memory", Path(__file__).parent
    if not program.exists():
        words = ["-std=c++20", "-I", here.parents[1] / "include", "-L", build, "-lshapejit", f"-Wl,-rpath,{build}"]
        subprocess.run(["c++", here / "short_of_memory.cpp", *words, "-o", program], check=True)
    # A compile that runs out of memory is never loaded, so a quick stand-in for the compiler will do.
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\nfor last; do :; done\necho image > "$last"\n')
    compiler.chmod(0o755)

    def run(mode):
        variables = {**os.environ, "SHAPEJIT_CXX": str(compiler), "SHAPEJIT_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([program, mode], env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return [int(word) for word in done.stdout.split()]

    return run


def test_the_fallback_serves_when_there_is_no_memory_even_for_the_log(outcome):
    failures, fallbacks, _ = outcome("lasting")
    assert fallbacks == failures > 100


def test_a_passing_lack_of_memory_is_logged(outcome):
    failures, _, warnings = outcome("once")
    assert warnings > 0.9 * failures > 100


def test_a_thread_that_cannot_start_is_logged_and_the_fallback_serves(outcome):
    assert outcome("threads") == [1, 1, 1]


def test_a_blocking_compile_raises_an_error(outcome):
    assert outcome("blocking")[0] > 100
