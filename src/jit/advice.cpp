#include "jit/advice.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "jit/specialise.hpp"

namespace shapejit::detail {
namespace {

// As NVRTC, Clang and GCC say it.
std::string missing_header(std::string_view log) {
  constexpr std::string_view kNvrtc = "open source file \"";
  if (const auto at = log.find(kNvrtc); at != log.npos) {
    log.remove_prefix(at + kNvrtc.size());
    return std::string(log.substr(0, log.find('"')));
  }
  const auto end = std::min(log.find("' file not found"), log.find(": No such file"));
  if (end == log.npos) return "";
  log = log.substr(0, end);
  return std::string(log.substr(log.find_last_of("' ") + 1));
}

std::string advice_on_header(const std::string& name, bool emulated) {
  const auto starts = [&](std::initializer_list<std::string_view> prefixes) {
    return !emulated && std::ranges::any_of(prefixes, [&](std::string_view each) { return name.starts_with(each); });
  };
  if (starts({"cute/", "cutlass/", "cufftdx", "cublasdx"}))
    return text("\n{} comes with `pip install 'shapejit[mathdx]'`; or name its library's folder in include_paths",
                name);
  if (starts({"cuda/", "cub/", "thrust/", "nv/", "crt/", "cooperative_groups", "mma.h", "cuda.h", "cuda_fp", "cuda_bf",
              "cuda_runtime", "curand_"}))
    return text("\n{} comes with `pip install 'shapejit[cuda]'`; or set CUDA_HOME to a toolkit that has it", name);
  return text("\nName the folder of {0} in include_paths. If only host code needs it, give headers an empty {0}", name);
}

}  // namespace

std::string advice_on(std::string_view log, const Adaptation& failed) {
  const Program& program = failed.program;
  const auto says = [&](std::string_view words) { return log.find(words) != log.npos; };
  const auto names = [&](const std::string& word) {
    return says(text("\"{}\"", word)) || says(text("'{}'", word)) || says(text("‘{}’", word));
  };
  if (const std::string header = missing_header(log); !header.empty())
    return advice_on_header(header, program.arch.emulated);

  std::string advice;
  for (const std::string& name : failed.left_out) {
    if (names(name))
      advice += text("\n{} is host code, which is left out; if the kernel needs it, mark it __device__", name);
  }
  if (says("namespace \"std\" has no member") || says("libcu++ requires at least")) {
    advice += is_before_cpp17(program.options)
                  ? "\nThe standard library comes from libcu++, which needs -std=c++17 or later"
                  : "\nDevice code has only what libcu++ has of the standard library; `pip install 'shapejit[cuda]'` "
                    "has that";
  }
  if (says("namespace \"at\" has no") || says("namespace \"c10\" has no") || says("namespace \"torch\" has no"))
    advice += "\nOf PyTorch, device code has only Half, BFloat16, acc_type and opmath_type; pass pointers and sizes";
  if ((says("shapejit::f16") || says("shapejit::bf16")) && (says("__half") || says("__nv_bfloat16")))
    advice += "\nbf16 and f16 are shapejit's types; for NVIDIA's, give the constant as __nv_bfloat16 or __half";
  return advice;
}

}  // namespace shapejit::detail
