#!/usr/bin/env bash
# Installs what is missing, then runs the linters and every test that this machine can run.
# Given the names of steps, such as `lint` or `build_sanitized test_sanitized`, it runs only those.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

jobs=$(nproc)
scratch=$(mktemp -d)
show_held_output() { [[ ! -f $scratch/held ]] || { cat "$scratch/held" && rm "$scratch/held"; }; }
trap 'show_held_output; rm -rf "$scratch"' EXIT
export PATH=$venv/bin:$PATH SHAPEJIT_CACHE_DIR=$scratch/cache
unset PYTHONDONTWRITEBYTECODE # dozens of processes import PyTorch, which pip is told not to compile

install_test_packages() {
  install_python_packages -r tools/requirements-test.txt
  install_python_packages --no-deps sam3==0.1.4 # its steps on masks need none of them
  [[ -d build/cuda12 ]] || "$venv/bin/pip" install -q --disable-pip-version-check --no-warn-conflicts \
    --target build/cuda12 'cuda-toolkit[nvrtc,cudart,nvcc,cccl]==12.4.1'
}

# Clang builds for ASan, emulated kernels included, in half of GCC's time. llvm-19 names the lines in its reports.
choose_second_compiler() {
  second_compiler=$(command -v c++)
  if install_system_packages clang-19 libclang-rt-19-dev llvm-19 && command -v clang++-19 >/dev/null; then
    second_compiler=$(command -v clang++-19)
  fi
}

# The outside project's spdlog is a later release than the library's, where conda-forge can be reached.
fetch_other_spdlog() {
  local folder=$PWD/build/other-spdlog
  if [[ ! -d $folder/include ]] && command -v micromamba >/dev/null; then
    step "Installing into build/other-spdlog with micromamba: spdlog and fmt"
    micromamba create -q -y -p "$folder" -c conda-forge --no-deps 'spdlog>=1.15' 'fmt>=11' || rm -rf "$folder"
  fi
  host_spdlog=-DHOST_SPDLOG_INCLUDE=
  [[ ! -d $folder/include ]] || host_spdlog+=$folder/include
}

sanitized=(-DSHAPEJIT_TESTS=ON -DSHAPEJIT_TOOL=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1)

build_sanitized() {
  step "Building into build/sanitize/"
  # CMake would forget the options on a change of compiler.
  grep -qsx "CMAKE_CXX_COMPILER:[A-Z]*=$second_compiler" build/sanitize/CMakeCache.txt || rm -rf build/sanitize
  configure build/sanitize "${sanitized[@]}" -DSHAPEJIT_SANITIZE=ON "-DCMAKE_CXX_COMPILER=$second_compiler"
  cmake --build build/sanitize --parallel "$jobs" --target shapejit_tests
}

# This build is also the test of add_subdirectory.
test_threads() {
  step "Building an outside project that holds shapejit into build/vendored/"
  cmake_source=tests/outside configure build/vendored "${sanitized[@]}" -DHOST_VENDORS=ON "$host_spdlog" \
    -DSHAPEJIT_SANITIZE_THREADS=ON -DCMAKE_CXX_FLAGS=-fsanitize=thread
  cmake --build build/vendored --parallel "$jobs" --target host shapejit_tests
  step "That project, and the engine's, the cache's and the groups' tests, under ThreadSanitizer"
  # It cannot start under some kernels' address randomisation.
  local fixed=(setarch -R)
  setarch -R true 2>/dev/null || fixed=()
  export CUDA_VISIBLE_DEVICES=-1 TSAN_OPTIONS=halt_on_error=1:log_path=stdout # some tests capture stderr
  SHAPEJIT_CACHE_DIR=$scratch/vendored "${fixed[@]}" build/vendored/host
  # These are slow, and about one thread or about processes.
  local others='Deployed*:Traces.Random*:Traces.ManyProcesses*:Contention.*:TemplatesWithoutAGpu.*:*ACompileError*'
  "${fixed[@]}" build/vendored/shapejit/tests/shapejit_tests --gtest_brief=1 "--gtest_filter=-*/gpu:*OnGpu*:$others"
}

lint() {
  step "Formatting, ruff, mypy and shellcheck"
  project_files '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
  ruff format --check .
  ruff check .
  project_files '*.py' '*.pyi' ':!tests' | xargs -0 mypy
  shellcheck -x tools/*.sh .ci/run
}

build_release() {
  step "Building into build/"
  configure build -DSHAPEJIT_PYTHON=ON -DSHAPEJIT_TESTS=ON
  cmake --build build --parallel "$jobs" --target shapejit_cli _native examples/all
}

# In a large unit, a source gets by on its neighbours' includes.
build_one_by_one() {
  step "Building the library and the binding a source at a time, into build/one-by-one/"
  configure build/one-by-one -DSHAPEJIT_PYTHON=ON -DSHAPEJIT_UNITY=OFF \
    -DCMAKE_BUILD_TYPE=None "-DCMAKE_CXX_COMPILER=$second_compiler"
  cmake --build build/one-by-one --parallel "$jobs" --target _native -- --quiet
}

quick_start_twice() {
  step "Quick start, twice"
  tools/quickstart.sh
  tools/quickstart.sh >"$scratch/again"
  if [[ $(grep -c '^  0 compiled' "$scratch/again") != 2 ]] || grep -q 'compiled in' "$scratch/again"; then
    cat "$scratch/again"
    echo "The second run must compile nothing."
    return 1
  fi
}

# The shards share a cache, so each kernel is compiled once. Their number is odd because /emulator and /gpu tests
# alternate, and an even one would leave half of the shards with nothing but skips.
test_sanitized() {
  renice -n 3 -p $BASHPID >/dev/null # the Python tests beside it use one core, and would otherwise end last
  step "C++ tests under ASan and UBSan; those that need a GPU are skipped here"
  export CUDA_VISIBLE_DEVICES=-1 GTEST_TOTAL_SHARDS=$((4 * jobs + 1)) SHAPEJIT_TEST_FOLDER=$scratch/sanitized
  mkdir "$SHAPEJIT_TEST_FOLDER"
  chmod o+x "$scratch" # some tests act as other users
  # shellcheck disable=SC2016
  seq 0 $((GTEST_TOTAL_SHARDS - 1)) | xargs -P "$jobs" -I{} bash -c \
    'log=$(GTEST_SHARD_INDEX={} "$0" --gtest_brief=1 2>&1) || { grep -vE "Skipped$|^needs a GPU$" <<<"$log"; exit 1; }; grep "^\[" <<<"$log"' \
    build/sanitize/tests/shapejit_tests
}

test_on_gpu() {
  step "C++ tests on the GPU"
  cmake --build build --parallel "$jobs"
  build/tests/shapejit_tests --gtest_brief=1 --gtest_filter='-*/emulator'
  build/tests/shapejit_speed
}

test_python() {
  step "Python tests, and the programs and files of past releases"
  export OMP_NUM_THREADS=1 # on such small tensors, PyTorch's other threads would only spin
  PYTHONPATH=$PWD/build/python pytest -q
  tools/test_transformers.sh
}

test_installing() { tools/test_installing.sh "-DCMAKE_CXX_COMPILER=$second_compiler" "$host_spdlog"; }

tidy() {
  step "clang-tidy"
  tools/tidy.sh
}

timed() {
  local name TIMEFORMAT
  for name in "$@"; do
    TIMEFORMAT="($name took %0R s; CPU %0U s user, %0S s system)"
    time ("$name")
  done
}

set_up_tests() {
  set_up libgtest-dev libgmock-dev python3-dev shellcheck git ca-certificates libopenmpi-dev openmpi-bin
  choose_second_compiler
  fetch_other_spdlog
}

# Runs two lists of steps at once, since few keep every core busy. The second's output comes last. They form a pipeline
# because background jobs would outlive Ctrl-C.
together() {
  # shellcheck disable=SC2086
  timed $2 >"$scratch/held" 2>&1 | timed $1
  show_held_output
}

set_up_tests
if (($#)); then
  for name in "$@"; do
    if ! declare -F "$name" >/dev/null; then
      echo "tools/test.sh has no step '$name'; its last lines name them all." >&2
      exit 2
    fi
    timed "$name"
  done
  exit
fi
together install_test_packages build_sanitized
together lint build_release
together "quick_start_twice test_python test_installing" "test_sanitized test_threads tidy"
if ((jobs > 2)); then timed build_one_by_one; fi # minutes, on fewer cores
if has_gpu; then timed test_on_gpu; fi
step "All passed in $SECONDS s"
