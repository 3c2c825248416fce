#!/usr/bin/env bash
# wheel.sh [--python 3.12] [--arch sm_80,sm_90,...] builds a manylinux wheel with the generic plans into dist/, and
# checks it. It needs micromamba, and installs all else into build/wheel/, where a later run finds what is still good.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

# A cubin also serves the later cards of its major version.
version=3.12 archs=sm_80,sm_90,sm_100,sm_110,sm_120
while (($#)); do
  case $1:${2:-} in
    --python:3.*) version=$2 ;;
    --arch:sm_*) archs=$2 ;;
    *) echo "usage: tools/wheel.sh [--python $version] [--arch $archs]" >&2 && exit 2 ;;
  esac
  shift 2
done

glibc=2.28
platform=manylinux_${glibc/./_}_x86_64
work=$PWD/build/wheel
toolchain=$work/toolchain builder=$work/python-$version stage=$work/stage
compiler=$toolchain/bin/x86_64-conda-linux-gnu-g++
unset PYTHONPATH CUDA_HOME CUDA_PATH LD_LIBRARY_PATH "${!SHAPEJIT_@}"
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONNOUSERSITE=1

fail() { echo "wheel.sh: $*" >&2 && exit 1; }

# once FOLDER COMMAND... makes the folder anew, unless this very command has made it.
once() {
  [[ ! -f $1/made_by || $(<"$1/made_by") != "$*" ]] || return 0
  step "Installing into ${1#"$PWD"/}: ${*:3}"
  rm -rf "$1"
  "$2" "$1" "${@:3}"
  echo "$*" >"$1/made_by"
}
builders_pip() { "$builder/bin/python" -m pip "$@"; }
from_conda() { micromamba create -qy --override-channels -c conda-forge -p "$@"; }
from_pypi() { builders_pip install -q --no-compile --target "$@"; }

# A package's licence stays behind in micromamba's cache, which may be emptied before the next run.
from_conda_with_notices() {
  from_conda "$@"
  mkdir "$1/notices"
  local name unpacked
  for name in libboost spdlog fmt nlohmann_json cli11 xxhash; do
    unpacked=$(grep -oP '"extracted_package_dir": "\K[^"]+' "$1/conda-meta/$name"-[0-9]*.json)
    cp -r "$unpacked/info/licenses" "$1/notices/${name#lib}"
  done
}

install_tools() {
  [[ $(uname -m) == x86_64 ]] || fail "only x86-64 has this wheel; elsewhere use \`pip wheel .\`"
  command -v micromamba >/dev/null || fail "install micromamba, which fetches a compiler for glibc $glibc"
  once "$toolchain" from_conda_with_notices gxx_linux-64=12.4 "sysroot_linux-64=$glibc" cmake ninja patchelf \
    libboost-devel=1.84 spdlog=1.11 fmt=9.1 nlohmann_json=3.11 cli11=2.3 xxhash=0.8
  # This compiler would write its own folder into every binary's search path.
  sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/*/*/specs
  once "$builder" from_conda "python=$version" pip
  builders_pip install -q --no-compile scikit-build-core nanobind apache-tvm-ffi auditwheel abi3audit wheel
  once "$work/cuda13" from_pypi 'cuda-toolkit[nvrtc,cublas,cudart,crt,cccl,nvtx]==13.0.2'
  once "$work/cuda12" from_pypi nvidia-cuda-nvrtc-cu12==12.9.86
}

# The C++ library is linked in and hidden, so that neither the system's nor PyTorch's has to suit it. The unwinder stays
# the system's, of which a process must have only one.
build_package() (
  step "Building for Python $version and glibc $glibc"
  export PATH=$toolchain/bin:$PATH CXX=$compiler CUDA_HOME=$work/cuda13/nvidia/cu13
  export CXXFLAGS="-ffile-prefix-map=$PWD=." LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL"
  builders_pip wheel -q --no-build-isolation --no-deps -w "$stage/plain" -C "build-dir=$work/tree-$version" \
    -C cmake.define.Boost_USE_STATIC_LIBS=OFF \
    -C "cmake.define.CMAKE_PREFIX_PATH=$toolchain" .
  # conda-forge has Boost.Context only as a shared library, which this copies in.
  AUDITWHEEL_LD_LIBRARY_PATH=$toolchain/lib quietly "$builder/bin/auditwheel" repair --plat "$platform" --only-plat \
    -w "$stage/repaired" "$stage"/plain/*.whl
  quietly "$builder/bin/wheel" unpack -d "$stage/files" "$stage"/repaired/*.whl
)

# Shows the command's output only if it fails.
quietly() { "$@" >"$stage/output" 2>&1 || { cat "$stage/output" && fail "this failed: $*"; }; }

# Of the libraries in the binaries, other than GCC's C++ library. Three name their copyright holder only in a header.
add_notices() {
  local notices=$package/third_party_notices site=$builder/lib/python$version/site-packages
  cp -r "$toolchain/notices" "$notices"
  cp -r "$site"/nanobind-*.dist-info/licenses "$notices/nanobind"
  cp -r "$site"/apache_tvm_ffi-*.dist-info/licenses "$notices/dlpack"
  cp -r "$work"/cuda13/nvidia_nvtx-*.dist-info/licenses "$notices/nvtx"
  first_comment "$site/tvm_ffi/include/dlpack/dlpack.h" "$notices/dlpack"
  first_comment "$work/cuda13/nvidia/cu13/include/nvtx3/nvToolsExt.h" "$notices/nvtx"
  first_comment "$site/nanobind/ext/robin_map/include/tsl/robin_map.h" "$notices/robin_map"
}

first_comment() {
  mkdir -p "$2" && sed '/\*\//q' "$1" >"$2/COPYRIGHT"
  grep -q Copyright "$2/COPYRIGHT" || fail "$1 no longer starts with its copyright notice"
}

precompile() { "$package/bin/shapejit" precompile cache/generic.jsonl --cache-dir "$stage/cache" "$@"; }

# Each architecture has a bundle of its own in build/wheel/plans/, so that any choice of them can be put together.
update_plans() {
  step "The generic plans for $1"
  # CUDA 12's cubins load with the drivers for CUDA 12 and 13 alike. Only CUDA 13 knows sm_110.
  local kept=$work/plans/$1 release=12 nvrtc=$work/cuda12/nvidia/cuda_nvrtc
  [[ $1 != sm_11? ]] || release=13 nvrtc=$work/cuda13/nvidia/cu13
  if [[ -d $kept ]]; then
    cp -f cache/generic.jsonl "$kept/shapes.jsonl" # or it would keep lines that have since gone
    find "$kept" -name '*.kernel' ! -exec grep -qF "\"NVRTC $release." {} \; -delete
  fi
  # Only one that is loaded already wins over a newer one elsewhere on this machine.
  LD_PRELOAD=$nvrtc/lib/libnvrtc.so.$release precompile --arch "$1" -o "$kept"
}

add_generic_plans() {
  local arch
  for arch in ${archs//,/ }; do
    update_plans "$arch"
    cp -rf "$work/plans/$arch/." "$package/generic_plans"
  done
  quietly precompile --arch "$archs" -o "$package/generic_plans" # only the manifest changes
  chmod -R u+w "$package/generic_plans"
  quietly "$builder/bin/wheel" pack -d "$stage" "${package%/*}"
}

audit() {
  step "Auditing"
  expect "\"$platform\"" "$builder/bin/auditwheel" show "$wheel"
  [[ $wheel != *-abi3-* ]] || quietly "$builder/bin/abi3audit" --strict --verbose "$wheel"
  ! grep -rlF "$PWD/" "${package%/*}" || fail "these files name the checkout's folder"
  exports_only "$package"/_native.*.so '^PyInit__native$'
  exports_only "$package/bin/shapejit" '@GLIBC_'
}

# It plays an sm_80 and runs no kernels. The functions that it lacks do nothing, but for one that gives workspace.
build_mock_driver() {
  mkdir "$stage/mock"
  {
    echo 'cuMemAllocFromPoolAsync(void** memory, long bytes) { *memory = __builtin_malloc(bytes); return 0; }'
    grep -aoP '(?<=\x00)cu(?!MemAllocFromPool)[A-Z]\w+(?=\x00)' "$package/bin/shapejit" | sort -u |
      sed 's/$/() { return 0; }/'
  } | sed 's/^/__attribute__((weak)) int /' >"$stage/mock/idle.c"
  "$compiler" -w -shared -fPIC -static-libstdc++ -std=c++20 tests/python/mock_driver.cpp -xc "$stage/mock/idle.c" \
    -o "$stage/mock/libcuda.so.1"
}

# As on a user's machine: only the new environment is on PATH.
try_out() {
  step "Using it in a new environment without a compiler"
  "$builder/bin/python" -m venv --without-pip "$stage/env"
  builders_pip --python "$stage/env/bin/python" install -q --no-index "$wheel"
  local as_user=(env "PATH=$stage/env/bin" "SHAPEJIT_CACHE_DIR=$stage/cache")
  "${as_user[@]}" shapejit cache verify "$stage"/env/lib/python"$version"/site-packages/shapejit/generic_plans
  expect "compiled in" "${as_user[@]}" "CUDA_HOME=$work/cuda13/nvidia/cu13" \
    shapejit explain gather_linear R=4 B=12 H=32 K=56 --arch sm_90 --build
  local gpu='gpu +ok[^(]*\(?(sm_[0-9]+)[0-9]'
  if [[ $("${as_user[@]}" shapejit doctor) =~ $gpu && $archs == *"${BASH_REMATCH[1]}0"* ]]; then
    "${as_user[@]}" python tests/outside/first_calls.py
  elif [[ $archs == *sm_80* ]]; then
    build_mock_driver
    "${as_user[@]}" "LD_LIBRARY_PATH=$stage/mock" MOCK_CUDA=12040 python tests/outside/first_calls.py --mock
  else
    echo "No first calls were made: they need sm_80 in --arch, or a GPU that it serves."
  fi
}

umask 022
rm -rf "$stage" && mkdir -p "$stage"
install_tools
build_package
package=$(echo "$stage"/files/*/shapejit)
add_notices
add_generic_plans
wheel=$(echo "$stage"/*.whl)
audit
try_out
mkdir -p dist && mv "$wheel" dist
step "dist/${wheel##*/}"
