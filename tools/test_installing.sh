#!/usr/bin/env bash
# Uses build/ as users would from outside the checkout: as a wheel in a new virtual environment, and as an installed
# CMake package. It needs what test.sh installs and builds. Arguments go to the outside project's CMake.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

# From the objects in build/, which is then put back as it was.
build_wheel() (
  cp build/CMakeCache.txt "$outside"
  trap 'cp "$outside/CMakeCache.txt" build; configure build; cmake --build build --target shapejit_cli _native >/dev/null' EXIT
  "$venv/bin/pip" wheel -q --disable-pip-version-check --no-build-isolation --no-deps -w "$outside" \
    --config-settings=build-dir=build .
)

# A bundle in the place where tools/wheel.sh puts one.
use_generic_plans() (
  export SHAPEJIT_DEVICE=emulator SHAPEJIT_CACHE_DIR=$outside/empty
  echo '{"op": "all_gather", "R": 1, "B": 1, "H": 8, "generic": true}' >generic.jsonl
  expect "1 shape, 1 kernel" env/bin/shapejit precompile generic.jsonl --arch emulator -o "$1"
  local call=(env/bin/shapejit run all_gather R=3 B=5 H=16)
  SHAPEJIT_JIT=off expect "0 compiled, 0 from the disk cache, 1 from bundles" "${call[@]}"
  cp -r "$1" own
  SHAPEJIT_JIT=off SHAPEJIT_BUNDLE=own expect "/own/emulator/" "${call[@]}" --json
  chmod o+w "$1"
  SHAPEJIT_JIT=off SHAPEJIT_BUNDLE=own expect "generic plans are not used: everyone may write" "${call[@]}"
  rm -r "$1"
)

use_wheel() (
  cd "$outside"
  unset PYTHONPATH CUDA_HOME CUDA_PATH LD_LIBRARY_PATH
  python3 -m venv --without-pip env
  # With the releases that .venv has, which pip has already downloaded.
  "$venv/bin/pip" freeze --disable-pip-version-check | grep -E '^(cuda-toolkit|nvidia-nccl-cu13)==' >releases
  "$venv/bin/pip" --python env/bin/python install -q --disable-pip-version-check -c releases "$(echo ./*.whl)[cuda]"
  local site problem=(gather_linear R=4 B=12 H=32 K=56 dtype=f32)
  site=$(echo "$(pwd -P)"/env/lib/python*/site-packages)

  for library in cu13/lib/{libnvrtc,libcublasLt} nccl/lib/libnccl; do
    expect "$site/nvidia/$library.so" env/bin/shapejit doctor --device "$device"
  done
  ls "$site"/nvidia/cu13/lib/libcufft.so.* >/dev/null
  expect "compiled in" env/bin/shapejit explain "${problem[@]}" --arch sm_90 --build --cache-dir cache
  expect "rank 3  ok" env/bin/shapejit run "${problem[@]}" --ranks 4 --device "$device"
  exports_only "$site"/shapejit/_native.*.so '^PyInit__native$'
  diff <(cd "$checkout/python" && find shapejit -name '*.py*' ! -path '*/__pycache__/*' | sort) \
    <(cd "$site" && find shapejit -name '*.py*' ! -path '*/__pycache__/*' | sort)
  expect "Success" "$venv/bin/mypy" --strict --python-executable env/bin/python \
    -c 'import shapejit; compiles: int = shapejit.stats()["compiles"]'
  expect "$site/shapejit" env/bin/python -c 'import shapejit; print(shapejit.__file__)'
  use_generic_plans "$site/shapejit/generic_plans"

  # PyTorch is borrowed from .venv.
  printf 'import site; site.addsitedir("%s")\n' "$venv"/lib/python*/site-packages >"$site/borrowed.pth"
  SHAPEJIT_DEVICE=$device expect "matches PyTorch" env/bin/python "$checkout/tests/outside/host.py"
)

use_package() {
  cmake --install build --prefix "$outside/first" >/dev/null
  mv "$outside/first" "$outside/moved"
  exports_only "$outside"/moved/lib*/libshapejit.so '^((typeinfo|typeinfo name|vtable) for )?shapejit::'
  expect "rank 0  ok" "$outside/moved/bin/shapejit" run gather_linear R=4 B=12 H=32 K=56 --device "$device"
  cp -r tests/outside "$outside/host"
  cmake -S "$outside/host" -B "$outside/host/build" -G Ninja "-DCMAKE_PREFIX_PATH=$outside/moved" "$@" >/dev/null
  cmake --build "$outside/host/build"
  SHAPEJIT_CACHE_DIR=$outside/cache "$outside/host/build/host"
}

device=emulator
if has_gpu; then device=cuda; fi
step "An outside project, with the installed package"
use_package "$@"
step "The wheel, with its cuda extra, in a new virtual environment"
build_wheel
use_wheel
