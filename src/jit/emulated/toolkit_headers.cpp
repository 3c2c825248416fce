#include "jit/emulated/toolkit_headers.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/files.hpp"
#include "core/text.hpp"
#include "core/toolkits.hpp"
#include "jit/directives.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

struct ServedHeader {
  std::string_view prefix;  // of its name
  bool from_toolkit;
  std::string_view ours;  // in the emulator's library; it follows the toolkit's
};

// The first that fits counts. Any other header of the toolkit's is used as it is.
constexpr std::array kServedHeaders{
    ServedHeader{"cuda_fp16.h", true, "fp16"}, ServedHeader{"cuda_bf16.h", true, "bf16"},
    ServedHeader{"cuda_fp", true, "bf16"},     ServedHeader{"cooperative_groups", false, "cooperative_groups"},
    ServedHeader{"cub/", false, "cub"},        ServedHeader{"cuda_pipeline", false, "pipeline"},
    ServedHeader{"mma.h", false, "wmma"}};

// A word that ends in a slash is the folder of the file with the error. The others are in the error's own text.
struct Lack {
  std::string_view word, what;
};
constexpr std::array kLacks{
    Lack{"wmma", "wmma fragments"},
    Lack{"tex1D", "textures"},
    Lack{"tex2D", "textures"},
    Lack{"tex3D", "textures"},
    Lack{"texCubemap", "textures"},
    Lack{"surf1D", "surfaces"},
    Lack{"surf2D", "surfaces"},
    Lack{"surf3D", "surfaces"},
    Lack{"__cluster", "clusters"},
    Lack{"this_cluster", "clusters"},
    Lack{"cluster_group", "clusters"},
    Lack{"__barrier_sync", "named barriers"},
    Lack{"__isShared", "address spaces"},
    Lack{"__isGlobal", "address spaces"},
    Lack{"__barrier/", "asynchronous barriers and pipelines"},
    Lack{"pipeline", "asynchronous barriers and pipelines"},
    Lack{"namespace 'cub'", "CUB beyond its warp and block reductions, scans, loads and stores"},
    Lack{"member of 'cub'", "CUB beyond its warp and block reductions, scans, loads and stores"},
    Lack{"cute/", "CuTe"},
    Lack{"cutlass/", "CUTLASS"},
    Lack{"cufftdx/", "cuFFTDx"}};

void add_included(std::string_view source, std::set<std::string>& names) {
  if (source.find("include") == std::string_view::npos) return;
  for (const Directive& directive : directives_of(source)) {
    if (!reads_a_file(directive.name) || directive.operands.empty()) continue;
    const std::string& header = directive.operands[0].text;
    names.insert(is_identifier(header) ? header : header.substr(1, header.size() - 2));
  }
}

struct Reading {
  std::set<std::string> outside_headers{};
  bool names_libcudacxx = false;
};

Reading read_sources(const Program& program) {
  Reading reading;
  const auto read = [&](std::string_view source) {
    add_included(source, reading.outside_headers);
    reading.names_libcudacxx = reading.names_libcudacxx || source.find("cuda::") != std::string_view::npos;
  };
  read(program.source);
  for (const auto& [name, contents] : program.headers) {
    // An adapted program holds stand-ins that it may not include.
    if (name.starts_with("shapejit/standard/"))
      add_included(contents, reading.outside_headers);
    else if (!name.starts_with("shapejit/common/emulator/"))
      read(contents);
  }
  for (const std::string& file : program.files) read(read_file(file).value_or(""));
  std::erase_if(reading.outside_headers, [&](const std::string& name) { return program.headers.contains(name); });
  return reading;
}

// In C++20 <math.h> puts std::lerp in the global namespace, where many kernels have their own.
constexpr std::string_view kMathHeader = R"(#include <cmath>
#pragma push_macro("lerp")
#define lerp abs
#include_next <math.h>
#pragma pop_macro("lerp")
)";

// The toolkit's headers must take their host side, and leave the emulator's keywords alone.
std::string as_for_the_host(const std::string& name) {
  std::string before, after;
  for (const char* macro : {"__CUDACC__", "__CUDA_ARCH__", "__forceinline__", "threadIdx", "blockDim"}) {
    before += text("#pragma push_macro(\"{0}\")\n#undef {0}\n", macro);
    after += text("#pragma pop_macro(\"{}\")\n", macro);
  }
  // cuRAND declares these two for itself.
  if (name.starts_with("curand"))
    before += "#define threadIdx shapejit_no_threadIdx\n#define blockDim shapejit_no_blockDim\n";
  return text("{}#define __forceinline__ inline\n#include_next <{}>\n{}", before, name, after);
}

}  // namespace

bool includes_outside_headers(const Program& program) {
  return !program.files.empty() || !read_sources(program).outside_headers.empty();
}

std::vector<fs::path> write_toolkit_headers(const Program& program, const fs::path& folder) {
  const std::vector<fs::path> toolkit = toolkit_headers({});
  Reading reading = read_sources(program);
  // Our stand-ins leave out libcu++, which is slow to compile, unless the source has a use for it.
  const std::string operators =
      reading.names_libcudacxx ? "#if __has_include(<cuda/functional>)\n#include <cuda/functional>\n#endif\n" : "";
  reading.outside_headers.insert({"cuda/functional", "cuda_bf16.h"});
  create_private_folders(folder);
  replace_file(folder / "math.h", kMathHeader);
  for (const std::string& name : reading.outside_headers) {
    if (name.starts_with('/') || name.find("..") != std::string::npos) continue;
    const auto served =
        std::ranges::find_if(kServedHeaders, [&](const ServedHeader& it) { return name.starts_with(it.prefix); });
    const bool in_toolkit = std::ranges::any_of(toolkit, [&](const fs::path& at) {
      std::error_code ignored;
      return fs::is_regular_file(at / name, ignored);
    });
    const bool stands_in = served != kServedHeaders.end() && !served->from_toolkit;
    if (!stands_in && !in_toolkit) continue;
    std::string contents = stands_in ? operators : as_for_the_host(name);
    if (served != kServedHeaders.end())
      contents += text("#include \"shapejit/common/emulator/library/{}.hpp\"\n", served->ours);
    create_private_folders((folder / name).parent_path());
    replace_file(folder / name, contents);
  }
  return toolkit;
}

std::string what_is_lacking(const std::string& errors) {
  for (std::string line : split(errors, '\n')) {
    if (line.find("error") == std::string::npos) continue;
    for (const std::string_view quote : {"\u2018", "\u2019"}) {  // GCC's, in a UTF-8 locale
      for (std::size_t at = 0; (at = line.find(quote)) != std::string::npos;) line.replace(at, quote.size(), "'");
    }
    const auto lack = std::ranges::find_if(kLacks, [&](const Lack& it) {
      return line.find(it.word, it.word.ends_with('/') ? 0 : line.find("error")) != std::string::npos;
    });
    if (lack != kLacks.end()) return std::string(lack->what);
  }
  return "";
}

}  // namespace shapejit::detail
