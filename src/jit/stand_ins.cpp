#include "jit/stand_ins.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "jit/declarations.hpp"

namespace shapejit::detail {
namespace {

// c.cuh has what device code can use of these, if anything. Other headers include them too.
constexpr std::string_view kOfC =
    "assert.h ctype.h errno.h fenv.h float.h inttypes.h limits.h locale.h malloc.h math.h memory.h signal.h stdarg.h "
    "stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h strings.h time.h wchar.h cassert cctype cerrno cfenv cfloat "
    "cinttypes climits clocale csignal cstdarg cstdbool cstdint cstdio ctime cwchar new "
    "any charconv codecvt condition_variable deque exception execution filesystem format forward_list fstream future "
    "iomanip ios iosfwd iostream istream list locale map memory mutex ostream queue random regex set shared_mutex "
    "sstream stack stdexcept streambuf string string_view system_error thread typeindex typeinfo unordered_map "
    "unordered_set valarray vector";

// libcu++ has these under cuda/std/, though an old one lacks some.
constexpr std::string_view kOfLibcudacxx =
    "algorithm array atomic barrier bit bitset chrono cmath compare complex concepts cstddef cstdlib cstring expected "
    "functional initializer_list iterator latch limits mdspan numbers numeric optional ranges ratio semaphore "
    "source_location span tuple type_traits utility variant version";

constexpr std::string_view kOfHost =
    " Python.h dirent.h dlfcn.h fcntl.h getopt.h glob.h mpi.h omp.h pthread.h sched.h unistd.h windows.h "
    "cuda_profiler_api.h cuda_gl_interop.h cudnn.h curand.h nccl.h nvToolsExt.h nvml.h nvrtc.h helper_cuda.h "
    "helper_functions.h helper_timer.h thrust/host_vector.h thrust/device_vector.h thrust/device_ptr.h thrust/copy.h "
    "thrust/execution_policy.h thrust/fill.h thrust/reduce.h thrust/scan.h thrust/sequence.h thrust/sort.h "
    "thrust/transform.h thrust/unique.h ";

// Kernels rely on these for the 16-bit and complex types that they bring in.
constexpr std::string_view kOfMathLibraries = " cublas.h cublas_v2.h cublasLt.h cusparse.h cusolverDn.h cufft.h ";

std::string including(std::string_view part) { return text("#include \"shapejit/standard/{}.cuh\"\n", part); }

}  // namespace

std::map<std::string, std::string> standard_stand_ins() {
  std::map<std::string, std::string> all;
  for (const std::string& name : split(kOfC, ' ')) all[name] = including("c");
  for (const std::string& name : split(kOfLibcudacxx, ' ')) {
    all[name] =
        text("{0}#if defined(SHAPEJIT_LIBCUDACXX) && __has_include(<cuda/std/{1}>)\n#include <cuda/std/{1}>\n#endif\n",
             including("library"), name);
  }
  return all;
}

std::optional<std::string> host_stand_in(const std::string& name, bool emulated) {
  const auto is_under = [&](std::initializer_list<std::string_view> folders) {
    return std::ranges::any_of(folders, [&](std::string_view folder) { return name.starts_with(folder); });
  };
  if (is_among(name, " ATen/cuda/DeviceUtils.cuh ATen/cuda/Atomic.cuh THC/THCDeviceUtils.cuh THC/THCAtomics.cuh "))
    return including("torch_functions");
  if (is_under({"torch/", "ATen/", "c10/", "THC/"})) return including("torch");
  if (is_among(name, kOfMathLibraries)) return including("numbers");
  if (is_under({"cub/cub.cuh", "cub/block/", "cub/warp/"}) && !emulated)
    return (name == "cub/cub.cuh" ? including("cub") : text("#include <{}>\n", name)) + including("cub_operators");
  const bool is_empty =
      is_among(name, kOfHost) || is_under({"sys/", "pybind11/", "nanobind/", "nvtx3/", "cub/device/"});
  return is_empty ? std::optional<std::string>("") : std::nullopt;
}

}  // namespace shapejit::detail
