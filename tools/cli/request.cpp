#include "request.hpp"

#include <algorithm>

#include "report.hpp"

namespace shapejit::cli {

Shape pairs_of(const std::vector<std::string>& words) {
  Shape pairs;
  for (const std::string& word : words) {
    const auto equals = word.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw Error(ErrorKind::argument, "'" + word + "' is not of the form KEY=VALUE");
    if (!pairs.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
      throw Error(ErrorKind::argument, "'" + word.substr(0, equals) + "' is given twice");
    }
  }
  return pairs;
}

Options options_of(const Request& request) {
  Options options{.plan = request.plan};
  if (!request.cache_dir.empty()) options.cache_dir = request.cache_dir;
  if (!request.device.empty()) options.device = request.device == "emulator" ? Backend::emulator : Backend::cuda;
  return options;
}

void refuse_option(const std::string& option, const std::string& reason) {
  throw Error(ErrorKind::argument, option + " would have no effect: " + reason);
}

void check_device(const Request& request, const std::vector<std::string>& archs) {
  if (request.device.empty() || archs.empty()) return;
  const bool emulated = request.device == "emulator";
  if (std::ranges::any_of(archs, [&](const std::string& arch) { return (arch_name(arch) == "emulator") == emulated; }))
    return;
  refuse_option("--device " + request.device, std::string(request.archs.empty() ? "the bundle" : "--arch") + " names " +
                                                  arch_name(archs[0]) + "; leave it out, or add --arch " +
                                                  (emulated ? "emulator" : "with a GPU's, such as sm_90"));
}

std::optional<std::string> local_arch(const Engine& engine) {
  try {
    return engine.device_info().arch;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unavailable) throw;
    return std::nullopt;
  }
}

std::vector<PlanInfo> plans_of(const Request& request, const Shape& shape, const std::string& arch) {
  std::vector<PlanInfo> plans = find_operator(request.op).explain(shape, request.ranks, arch);
  if (request.plan.empty()) return plans;
  std::string names;
  for (const PlanInfo& plan : plans) {
    if (plan.name == request.plan) return {plan};
    names += (names.empty() ? "" : ", ") + plan.name;
  }
  throw Error(ErrorKind::argument, "this problem has no plan '" + request.plan + "'; choose from " + names);
}

std::string title_of(const Request& request, const Shape& shape, const std::string& where) {
  std::string title = request.op;
  for (const std::string& word : request.keys) title += " " + word;
  const Shape typed = pairs_of(request.keys);
  for (const auto& [key, value] : shape) {
    if (!typed.contains(key)) title.append(" ").append(key).append("=").append(value);
  }
  return title + ", " + counted(request.ranks, "rank") + ", " + where;
}

}  // namespace shapejit::cli
