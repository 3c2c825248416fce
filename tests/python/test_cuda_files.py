"""CUDA as it is written for nvcc: its headers, its host code, its standards, and what it takes of a multiprocessor."""

import json
import os
import subprocess
import sys

import pytest
import torch

import shapejit

ONE = {"grid": 1, "block": 1}

PROGRAM = r"""
#include <cuda.h>
#include <stdio.h>
#include <iostream>
#include <vector>
#include <torch/extension.h>
#include "tools/common.h"
using namespace std;

#define DEVICE_INLINE static __device__ __forceinline__
#define BIND(name) void run_##name(torch::Tensor x) { name<<<1, 1>>>(x.data_ptr<float>()); }

static vector<float> y;
cublasHandle_t handle;
struct Settings { string path; torch::Tensor table; };
enum Mode { plain, doubled };
typedef struct { float by; } scale_two;
#define SCALE(which) scale_##which
constexpr int twice(int n) { return 2 * n; }

struct Counter {
  int count;
  Counter(const string& text) : count{stoi(text)} { cout << text; }
  __device__ Counter(int start) : count{start} {}
  void operator delete(void* memory) { cudaFree(memory); }
  __host__ __device__ int next() { return ++count; }
};

float square(const vector<float>& all) {
#pragma unroll
  for (float each : all) cout << "}" << each;
#define LATE 100
#ifdef VERBOSE
  if (all.empty()) {
#else
  if (all.size() == 1) {
#endif
    return 0;
  }
  return 1;
}
DEVICE_INLINE float square(float x) { return x * x; }
__device__ float unused(at::Tensor tensor) { return tensor.item<float>(); }
__global__ void other(torch::PackedTensorAccessor32<float, 2> table) {}

namespace ops {
namespace {
template <class T, int K>
__global__ void __launch_bounds__(32) k(T* y) {
  const SCALE(two) scale{2};
  y[0] = square(K) * scale.by + twice(doubled) + Counter(LATE).next() + offset();
}
}  // namespace
}  // namespace ops

BIND(other)
BIND(another)
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run_other); }

int main() {
  ops::k<float, 3><<<1, 1>>>(nullptr);
  CHECK(cudaDeviceSynchronize());
}
"""
COMMON = r"""
#pragma once
#include <cublas_v2.h>
#include <sys/time.h>
#include "offset.h"
#define CHECK(call) \
  check(call, __LINE__)
inline void check(cudaError_t status, int line) { if (status) { fprintf(stderr, "%d", line); exit(1); } }
"""


def value_of(source, entry="k", constants=None, *, device, **spec):
    """By the device at hand, and the source must suit NVRTC too."""
    if device != "cuda":
        shapejit.build(source, entry, constants, arch="sm_90", **spec)
    y = torch.zeros(1, device=device)
    shapejit.compile(source, entry, constants, **spec)(y, **ONE)
    return y.item()


def error_of(source, constants=None, **spec):
    with pytest.raises(shapejit.Error) as caught:
        shapejit.build(source, "k", constants, arch="sm_90", **spec)
    return str(caught.value)


def test_a_whole_program_gives_its_kernel(device, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/common.h").write_text(COMMON)
    (tmp_path / "tools/offset.h").write_text("void log(std::string);\n__device__ inline int offset() { return 1000; }")
    assert value_of(PROGRAM, "ops::k<float, 3>", device=device, include_paths=[tmp_path]) == 18 + 2 + 101 + 1000


def test_standard_headers(device):
    source = """
        #include <algorithm>
        #include <cfloat>
        #include <cstddef>
        #include <cstdint>
        #include <limits>
        #include <math.h>
        #include <type_traits>
        using namespace std;
        static_assert(std::is_same_v<std::make_unsigned_t<int32_t>, uint32_t> && INT32_MAX == 2147483647);
        static_assert(FLT_MAX == numeric_limits<float>::max() && FLT_MIN == numeric_limits<float>::min());
        static_assert(DBL_MAX == numeric_limits<double>::max() && DBL_MIN == numeric_limits<double>::min());
        static_assert(FLT_EPSILON == numeric_limits<float>::epsilon());
        static_assert(DBL_EPSILON == numeric_limits<double>::epsilon());
        typedef unsigned long uint64_t;
        __global__ void k(float* y) {
          if (offsetof(float2, y) != min(uint64_t(4), sizeof(double)) || std::fmod(7.f, 4.f) != 3) return;
          y[0] = std::max(sqrt(16.f), -INFINITY) + std::sqrt(9.f) + std::isnan(NAN) + std::uint8_t(M_PI);
        }"""
    assert value_of(source, device=device) == 11


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ("cuda_runtime.h cuda.h stdint.h", "CUtensorMap* map = nullptr; *y = uint(!map) + INFINITY;"),
        ("stdio.h", "cudaGridDependencySynchronize(); __extension__ union { float a; } u{__builtin_inff()}; *y = u.a;"),
        ("mma.h stdio.h", "using namespace nvcuda::wmma; fragment<accumulator, 16, 16, 16, float> c; *y = c.x[0];"),
        ("cooperative_groups.h assert.h", "cooperative_groups::this_grid().sync();"),
        (
            "cub/cub.cuh",
            "using R = cub::BlockReduce<float, 64>; __shared__ R::TempStorage s; *y = R(s).Reduce(*y, cub::Max());",
        ),
        ("ATen/ATen.h ATen/cuda/Atomic.cuh", "gpuAtomicAdd(y, at::acc_type<at::Half, true>(WARP_SHFL_XOR(*y, 1)));"),
    ],
)
def test_the_toolkits_headers(headers, body):
    includes = "".join(f"#include <{name}>\n" for name in headers.split())
    assert shapejit.build(f"{includes}__global__ void k(float* y) {{ {body} }}", "k", arch="sm_90").registers > 0


@pytest.mark.parametrize(("standard", "year"), [(11, 201103), (14, 201402), (17, 201703), (20, 202002)])
def test_each_standard(standard, year, device):
    source = f"""
        #include <cmath>
        #include <stdint.h>
        #ifdef __CUDACC_RTC__
        static_assert(__cplusplus == {year}, "");
        #endif
        __global__ void k(float* y) {{ y[0] = fmaxf(HALF * int32_t(N), -INFINITY); }}"""
    if standard >= 17:
        source = source.replace("<cmath>", "<math.h>")
    assert value_of(source, "k", {"HALF": 0.5, "N": 6}, device=device, options=[f"-std=c++{standard}"]) == 3


@pytest.mark.parametrize(
    ("lines", "constants", "expected"),
    [
        ("#if N > 4\n#define V 1\n#else\n#define V 2\n#endif", {"N": 8}, 1),
        ("#define BIG (N < -4)\n#if 0\n#elif BIG\n#define V N\n#endif", {"N": -(2**40)}, -(2**40)),
        ('#include "default.h"\n#define V N', {"N": 8}, 8),
        ("#ifndef X\n#define X 3.0\n#endif\n#define V X", {"X": 0.25}, 0.25),
        ("#if !defined(T)\n#define T float\n#endif\n#define V sizeof(T)", {"T": "f64"}, 8),
        ("#ifdef FAST\n#define V 1\n#else\n#define V 2\n#endif", {"FAST": False}, 2),
        ("#ifndef FAST\n#define FAST true\n#endif\n#define V (5 + FAST)", {"FAST": False}, 5),
        ('#include "shapejit/common/types.cuh"\n#if A == 7\n#define V A\n#endif', {"A": 7}, 7),
    ],
)
def test_the_preprocessor_sees_constants(lines, constants, expected, device):
    source = lines + "\n__global__ void k(float* y) { y[0] = V; }"
    headers = {"default.h": "#ifndef N\n#define N 3\n#endif\n"}
    assert value_of(source, "k", constants, device=device, headers=headers) == expected


def test_only_what_the_preprocessor_asks_about_is_a_macro():
    source = "#define F(M) M\n#if F(N)\n#endif\ntemplate <int M> __global__ void k() {}"
    text = shapejit.compile(source, "k<M + N>", {"N": 1, "M": 2}).source
    assert "#define N 1\n" in text
    assert "#define M" not in text


@pytest.mark.parametrize(
    ("source", "constants", "options", "message"),
    [
        ("#if X > 1\n#endif", {"X": 1.5}, [], "takes only integers; use `if constexpr`"),
        ("#define N 3", {"N": 8}, [], "put that under `#ifndef N`"),
        ("", {"T": "bf16"}, ["-std=c++14"], "needs C++17; give it as __nv_bfloat16"),
        ('#include "absent.h"', {}, [], "Name the folder of absent.h in include_paths"),
        ("#include <cute/absent.hpp>", {}, [], "pip install 'shapejit[mathdx]'"),
        ("int f() { return 1; }\n__global__ void k() { f(); }", {}, [], "f is host code, which is left out"),
        ("#include <torch/types.h>\n__global__ void k(at::Tensor) {}", {}, [], "pass pointers and sizes"),
        ("#include <cuda_fp16.h>\n__global__ void k(T* x) { __half* y = x; }", {"T": "f16"}, [], "give the constant"),
        ("#include <stdio.h>\n#define A \\\n 1\nint main() {\n}\n__global__ void k() { oops; }", {}, [], "k(6): error"),
    ],
)
def test_an_error_says_what_to_do(source, constants, options, message):
    assert message in error_of(source, constants, options=options)


def test_a_build_tells_what_the_kernel_takes():
    source = """
        __global__ void small() {}
        __global__ void __launch_bounds__(1024, 2) k(float* y, int step) {
          __shared__ float s[100];
          float held[N];
          for (int i = 0; i < N; ++i) held[i] = y[i * step];
          s[step] = 1;
          __syncthreads();
          for (int i = 0; i < N; ++i) y[i] = held[N - 1 - i] + s[i];
        }""".replace("for (", '_Pragma("unroll") for (')
    light, heavy, again = (shapejit.build(source, "k", {"N": n}, arch="sm_80") for n in (2, 64, 64))
    assert light.registers < heavy.registers == 32
    assert (light.shared_bytes, light.local_bytes, light.spill_store_bytes, light.spill_load_bytes) == (400, 0, 0, 0)
    assert min(heavy.local_bytes, heavy.spill_store_bytes, heavy.spill_load_bytes) >= 128
    assert (heavy.origin, heavy.arch, again.origin) == ("compiled", "sm_80", "disk")
    assert again[-5:] == heavy[-5:]
    assert os.path.exists(heavy.path)


def test_a_trace_names_a_large_library_and_holds_the_rest(tool, tmp_path):
    own, library = tmp_path / "own", tmp_path / "own/third_party"
    library.mkdir(parents=True)
    (library / "large.h").write_text(f"/*{' ' * 2**21}*/\n#define LARGE 1\n")
    (own / "own.h").write_text("#include <large.h>\n#define OWN 2\n")
    spec = f"""'#include "own.h"\\n__global__ void k(T* y) {{ *y = T(1.f * LARGE + OWN); }}', 'k', {{'T': 'f16'}},
        include_paths={[str(own), str(library)]}"""

    def run(program, **variables):
        words = [sys.executable, "-c", f"import shapejit\n{program}"]
        return subprocess.check_output(words, env=os.environ | variables, cwd=tmp_path, text=True).strip()

    run(f"shapejit.compile({spec})", SHAPEJIT_TRACE="trace")
    trace = (tmp_path / "trace").read_text()
    assert len(trace) < 2000
    assert json.loads(trace.splitlines()[0])["format"] == 3
    (own / "own.h").rename(tmp_path / "aside")
    tool("precompile", "trace", "--arch", "sm_90", "-o", "bundle")
    (tmp_path / "aside").rename(own / "own.h")
    program = f"print(shapejit.build({spec}, arch='sm_90').origin)"
    assert run(program, SHAPEJIT_BUNDLE="bundle", SHAPEJIT_CACHE_DIR=str(tmp_path / "empty")) == "bundle"
    assert "shapejit.tune" in tool("tune", "trace")

    library.rename(tmp_path / "moved")
    assert "install it at that path" in tool("precompile", "trace", "--arch", "sm_80", "-o", "bundle", status=2)
    assert (tmp_path / "moved/large.h").exists()
