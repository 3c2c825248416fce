#!/usr/bin/env bash
# Runs the transformers integration's tests on older releases. The python on PATH must have pytest, PyTorch and
# the current transformers, with the package in build/python or on PYTHONPATH. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/build/transformers

# install NAME PACKAGES: only what the current release's dependencies cannot stand in for, and only once.
install() {
  local target=$folder/$1 wanted
  wanted="$(python -V) ${*:2}"
  ! grep -qsxF "$wanted" "$target/installed" || return 0
  echo "Installing into build/transformers/$1 with pip: ${*:2}"
  rm -rf "$target"
  python -m pip install -q --disable-pip-version-check --no-compile --no-deps --target "$target" "${@:2}"
  echo "$wanted" >"$target/installed"
}

install common huggingface_hub==0.36.0 requests urllib3 certifi charset_normalizer idna
install 4.49 transformers==4.49.0 tokenizers==0.21.4
install 4.57 transformers==4.57.6 tokenizers==0.22.2

# The pytest plugins that the newer packages announce are not in the older ones.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$PWD/build/python

# Importing PyTorch takes longer than the tests do, so each release is tested in a fork of one process.
python - "$folder" "$@" <<'END'
import gc
import multiprocessing
import os
import sys

gc.disable()
import pytest
import torch._dynamo


def test(release: str, folder: str, *options: str) -> None:
    sys.path[:0] = f"{folder}/{release}", f"{folder}/common"
    os.environ["SHAPEJIT_TEST_TRANSFORMERS"] = release
    files = "tests/python/test_transformers.py", "tests/python/test_transformers_fallback.py"
    sys.exit(int(pytest.main(["-q", "-rfE", *files, *options])))


gc.freeze()
failed = False
for release in ("4.49", "4.57"):
    print(f"transformers {release}", flush=True)
    run = multiprocessing.get_context("fork").Process(target=test, args=(release, *sys.argv[1:]))
    run.start()
    run.join()
    failed |= run.exitcode != 0
sys.exit(failed)
END
