#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/shared_library.hpp"
#include "core/toolkits.hpp"
#include "jit/assembler_report.hpp"
#include "jit/compilers.hpp"

namespace shapejit::detail {
namespace {

constexpr std::string_view kRemedy =
    "install a CUDA toolkit of 12.4 or later and set CUDA_HOME to it, or `pip install nvidia-cuda-nvrtc`";

struct Nvrtc {
  SharedLibrary library{"NVRTC", {{"libnvrtc.so.13", 13}, {"libnvrtc.so.12", 12}}, kRemedy};
  SHAPEJIT_IMPORT(nvrtcVersion);
  int major = 0;
  int minor = 0;
  bool is_recent = read_version();  // before the functions that an old one lacks
  SHAPEJIT_IMPORT(nvrtcGetErrorString);
  SHAPEJIT_IMPORT(nvrtcGetNumSupportedArchs);
  SHAPEJIT_IMPORT(nvrtcGetSupportedArchs);
  SHAPEJIT_IMPORT(nvrtcCreateProgram);
  SHAPEJIT_IMPORT(nvrtcDestroyProgram);
  SHAPEJIT_IMPORT(nvrtcAddNameExpression);
  SHAPEJIT_IMPORT(nvrtcGetLoweredName);
  SHAPEJIT_IMPORT(nvrtcCompileProgram);
  SHAPEJIT_IMPORT(nvrtcGetProgramLogSize);
  SHAPEJIT_IMPORT(nvrtcGetProgramLog);
  SHAPEJIT_IMPORT(nvrtcGetCUBINSize);
  SHAPEJIT_IMPORT(nvrtcGetCUBIN);
  std::vector<int> archs;

  Nvrtc() {
    int count = 0;
    check(nvrtcGetNumSupportedArchs(&count));
    archs.resize(static_cast<std::size_t>(count));
    check(nvrtcGetSupportedArchs(archs.data()));
    // NVRTC opens this by bare name, which fails where its folder is not on the loader's path.
    ::dlopen((library.path().parent_path() / text("libnvrtc-builtins.so.{}.{}", major, minor)).c_str(), RTLD_LAZY);
  }

  bool read_version() {
    nvrtcVersion(&major, &minor);
    if (!at_least(12, 4)) fail(ErrorKind::unavailable, "{} is too old; {}", name(), kRemedy);
    return true;
  }

  [[nodiscard]] bool at_least(int a, int b) const { return major > a || (major == a && minor >= b); }
  [[nodiscard]] std::string name() const { return text("NVRTC {}.{}", major, minor); }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail(ErrorKind::compile, "NVRTC failed: {}", nvrtcGetErrorString(result));
  }
};

std::atomic<const Nvrtc*> opened_nvrtc = nullptr;

const Nvrtc& nvrtc() {
  static const Nvrtc* const instance = opened_nvrtc = new Nvrtc;
  return *instance;
}

std::vector<std::string> command_line(const Program& program) {
  // Without the second, NVRTC raises the whole process's stack limit.
  std::vector<std::string> options{"--gpu-architecture=" + program.arch.name(), "--modify-stack-limit=false"};
  // NVRTC's own cache would initialise the driver, and keep a second copy of every kernel.
  if (nvrtc().at_least(12, 9)) options.emplace_back("--no-cache");
  const auto sets_standard = [](const std::string& option) {
    return option.starts_with("-std") || option.starts_with("--std");
  };
  if (std::ranges::none_of(program.options, sets_standard)) options.emplace_back("--std=c++20");
  for (const std::string& path : program.include_paths) options.push_back("-I" + path);
  if (program.built_in) {
    options.emplace_back("--minimal");
  } else {
    // The headers beside this NVRTC match it best.
    for (const auto& path : toolkit_headers(nvrtc().library.path().parent_path().parent_path()))
      options.push_back("-I" + path.string());
    options.emplace_back("--ptxas-options=-v");
  }
  options.insert(options.end(), program.options.begin(), program.options.end());
  return options;
}

std::string compile_log(nvrtcProgram handle) {
  std::size_t size = 0;
  nvrtc().check(nvrtc().nvrtcGetProgramLogSize(handle, &size));
  std::string log(size, '\0');
  nvrtc().check(nvrtc().nvrtcGetProgramLog(handle, log.data()));
  log.erase(log.find_last_not_of(std::string_view("\0\n", 2)) + 1);
  return log;
}

// Each unsigned template argument is mangled as "Lj<value>E".
std::vector<std::uint32_t> codes_in(const std::string& mangled) {
  std::vector<std::uint32_t> codes;
  for (auto at = mangled.find("Lj"); at != std::string::npos; at = mangled.find("Lj", at + 2)) {
    codes.push_back(static_cast<std::uint32_t>(std::stoul(mangled.substr(at + 2))));
  }
  return codes;
}

// The major and the minor one; none for the emulator's compiler.
std::optional<std::pair<int, int>> nvrtc_version_of(const Binary& binary) {
  constexpr std::string_view kPrefix = "NVRTC ";
  if (!binary.compiler.starts_with(kPrefix)) return std::nullopt;
  const std::vector<std::string> parts = split(binary.compiler.substr(kPrefix.size()), '.');
  return std::pair(parse_number<int>(parts.front()).value_or(0), parse_number<int>(parts.back()).value_or(0));
}

}  // namespace

std::string describe_nvrtc() {
  return text("{} for sm_{} to sm_{} ({})", nvrtc().name(), nvrtc().archs.front(), nvrtc().archs.back(),
              nvrtc().library.path().string());
}

bool has_newer_nvrtc(const Binary& binary) {
  const Nvrtc* api = opened_nvrtc;
  const auto version = nvrtc_version_of(binary);
  return api != nullptr && version && std::pair(api->major, api->minor) > *version && driver_runs(api->major);
}

bool needs_older_nvrtc(const Binary& binary) {
  const auto version = nvrtc_version_of(binary);
  if (!version || driver_runs(version->first)) return false;
  try {
    return driver_runs(nvrtc().major);
  } catch (const Error& error) {
    log_debug(error.what());
    return false;
  }
}

Binary compile_with_nvrtc(const Program& program) {
  const Nvrtc& api = nvrtc();
  if (std::ranges::find(api.archs, program.arch.sm) == api.archs.end()) {
    fail(ErrorKind::unavailable,
         "{} cannot be built by {}; check the architecture, or set CUDA_HOME to a toolkit that has it",
         program.arch.name(), describe_nvrtc());
  }

  const auto names = mapped<const char*>(program.headers, [](const auto& header) { return header.first.c_str(); });
  const auto texts = mapped<const char*>(program.headers, [](const auto& header) { return header.second.c_str(); });
  // The file's folder is searched for quoted includes, so it is one that does not exist, not the working directory.
  const std::string file = "/shapejit-source/" + program.name;
  nvrtcProgram handle = nullptr;
  api.check(api.nvrtcCreateProgram(&handle, program.source.c_str(), file.c_str(), static_cast<int>(names.size()),
                                   texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&handle, api.nvrtcDestroyProgram);

  const std::string signature = signature_expression(program);
  api.check(api.nvrtcAddNameExpression(handle, program.entry.c_str()));
  if (!program.built_in) api.check(api.nvrtcAddNameExpression(handle, signature.c_str()));

  const std::vector<std::string> options = command_line(program);
  const auto words = mapped<const char*>(options, &std::string::c_str);
  const nvrtcResult result = api.nvrtcCompileProgram(handle, static_cast<int>(words.size()), words.data());
  std::string log = compile_log(handle);
  if (result != NVRTC_SUCCESS) {
    take_assembler_report(log, "");
    fail(ErrorKind::compile, "{} (entry {}) did not compile for {} with {}:\n{}", program.name, program.entry,
         program.arch.name(), api.name(), log.empty() ? api.nvrtcGetErrorString(result) : log);
  }

  const auto lowered = [&](const std::string& expression) {
    const char* name = nullptr;
    api.check(api.nvrtcGetLoweredName(handle, expression.c_str(), &name));
    return std::string(name);
  };
  Binary binary{
      .name = program.name, .symbol = lowered(program.entry), .compiler = api.name(), .parameters = {}, .image = {}};
  if (!program.built_in) binary.parameters = codes_in(lowered(signature));
  binary.usage = take_assembler_report(log, binary.symbol);
  if (!log.empty()) log_info(text("{}: {}", program.name, log));
  std::size_t size = 0;
  api.check(api.nvrtcGetCUBINSize(handle, &size));
  if (size == 0) fail(ErrorKind::compile, "{}: its options made NVRTC produce no cubin", program.name);
  binary.image.resize(size);
  api.check(api.nvrtcGetCUBIN(handle, binary.image.data()));
  return binary;
}

}  // namespace shapejit::detail
