#include "request.hpp"

#include <algorithm>
#include <filesystem>

#include "report.hpp"

namespace shapejit::cli {
namespace {

// A user's operator has a dot in its name too, so what is no file may be a bundle's.
bool names_a_list(const Request& request) {
  if (!request.from.empty() || std::ranges::count(operators(), request.op, &Operator::name) > 0) return false;
  if (request.op == "-" || request.op.find('/') != std::string::npos) return true;
  std::error_code ignored;
  const bool has_dot = request.op.find('.') != std::string::npos;
  if (std::filesystem::exists(request.op, ignored)) return has_dot || request.keys.empty();
  return request.op.ends_with(".jsonl") || request.op.ends_with(".json");
}

}  // namespace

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

AnyOperator operator_of(const Request& request) {
  if (request.listed) return *request.listed;
  if (!request.from.empty()) {
    const AnyOperator op = ShapeList::read(request.from).op(request.op);
    if (op.spec() == nullptr) refuse_option("--from", op.name() + " is built in; leave it out");
    return op;
  }
  try {
    return Engine(options_of(request)).op(request.op);
  } catch (const Error& error) {
    if (request.op.find('.') == std::string::npos) throw;
    throw Error(error.kind(),
                std::string(error.what()) + ". For one of your own, name its trace or bundle with --from");
  }
}

ListedShape problem_of(const Request& request) {
  const AnyOperator op = operator_of(request);
  return {.op = op.name(),
          .shape = pairs_of(request.keys),
          .ranks = request.ranks,
          .defined = op.spec() != nullptr ? std::optional(op) : std::nullopt};
}

std::optional<ShapeList> list_of(const Request& request) {
  if (!names_a_list(request)) return std::nullopt;
  if (request.ranks_given)
    refuse_option("--ranks",
                  R"(a list's lines give their own; write "ranks": )" + std::to_string(request.ranks) + " in them");
  if (!request.keys.empty())
    refuse_option(request.keys[0], "a list's lines give their own keys; write it in them, or name an operator");
  ShapeList list = ShapeList::read(request.op);
  if (list.size() == 0) throw Error(ErrorKind::argument, request.op + " lists no shapes");
  return list;
}

int for_each_shape(const Request& request, int (*command)(const Request&)) {
  const auto list = list_of(request);
  Request one = request;
  if (!list) {
    one.listed = operator_of(request);
    return command(one);
  }
  const auto is_operator = [](const ListedShape& listed) { return listed.op != "group"; };
  if (list->size() != list->shapes().size() && std::ranges::none_of(list->shapes(), is_operator)) {
    throw Error(ErrorKind::argument,
                request.op + " lists only templates, which have no shapes or candidates; make each an operator");
  }
  if (!request.inputs.empty() || !request.outputs.empty())
    throw Error(ErrorKind::argument,
                "--input and --output are for one shape; name an operator, and the list with --from");
  int status = 0;
  for (const ListedShape& listed : list->shapes()) {
    if (listed.op == "group") continue;
    one.op = listed.op;
    one.listed = listed.find();
    one.ranks = listed.ranks;
    one.keys.clear();
    for (const auto& [key, value] : listed.shape) one.keys.emplace_back(key).append("=").append(value);
    status = std::max(status, command(one));
  }
  return status;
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
  std::vector<PlanInfo> plans = operator_of(request).explain(shape, request.ranks, arch);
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
