#!/usr/bin/env bash
# Tests the package in build/python beside PyTorch 2.6 and the CUDA 12 wheels that it brings. That is 5 GB, which go
# into build/torch-RELEASE. Usage: [TORCH_RELEASE=2.8] tools/test_oldest_torch.sh [ARGUMENTS FOR PYTEST]
set -euo pipefail
cd "$(dirname "$0")/.."
release=${TORCH_RELEASE:-2.6}
venv=$PWD/build/torch-$release
unset PYTHONPATH CUDA_HOME CUDA_PATH LD_LIBRARY_PATH

[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
mapfile -t cuda12 < <(grep '^cuda12 = ' pyproject.toml | grep -oP '"\K[^",][^"]*(?=")')
echo "Installing into build/torch-$release with pip: torch $release, numpy, pytest, ${cuda12[*]}"
"$venv/bin/pip" install -q --disable-pip-version-check --no-compile "torch==$release.*" numpy pytest "${cuda12[@]}"

# Where pip would put it, so that it finds NVIDIA's wheels as an installed package does.
site=$(echo "$venv"/lib/python*/site-packages)
rm -rf "$site/shapejit"
cp -rL build/python/shapejit "$site"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

echo "Compiling a user's kernel and an operator for sm_80 with CUDA 12"
# Beside a driver for CUDA 12, or a machine's own CUDA 13 would come first.
echo 'int cuDriverGetVersion(int* version) { *version = 12040; return 0; }' | cc -shared -fPIC -xc - -o "$scratch/libcuda.so.1"
on_cuda12=(env "LD_LIBRARY_PATH=$scratch" "SHAPEJIT_CACHE_DIR=$scratch/cache")
"${on_cuda12[@]}" "$venv/bin/python" - <<'END'
import shapejit

source = """
#include <cuda_bf16.h>
#include <cub/cub.cuh>
static_assert(__CUDACC_VER_MAJOR__ == 12 && CUB_VERSION < 300000);

__global__ void sum(const __nv_bfloat16* x, float* total) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  const float all = Reduce(storage).Sum(__bfloat162float(x[threadIdx.x]));
  if (threadIdx.x == 0) *total = all;
}
"""
print(shapejit.build(source, "sum", arch="sm_80"))
END
echo '{"op": "gather_linear", "R": 2, "B": 3, "H": 32, "K": 64, "dtype": "bf16"}' >"$scratch/list"
"${on_cuda12[@]}" "CUDA_HOME=$site/nvidia/cuda_nvrtc" build/shapejit precompile "$scratch/list" --arch sm_80 -o "$scratch/bundle"
grep -rqa 'NVRTC 12\.' "$scratch/bundle"

(($#)) || set -- tests/python/test_{gather_linear,tensor_memory,compile,ops,operator,operator_torch,distributed}.py \
  tests/python/test_{layer_mixer,layer_projection,kernel_launches,templates,jit_trace,compat,older_torch}.py
OMP_NUM_THREADS=1 "$venv/bin/python" -m pytest -q -rfE "$@"
