#include "lists/operator_lines.hpp"

#include <mutex>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"

namespace shapejit::detail {
namespace {

// As {"int N": 4}, which is how a kernel's line has them.
Json constants_to_json(std::vector<Constant> constants) {
  static const auto kNone = std::make_shared<const Template>();
  const ListedKernel kernel{.of = kNone, .entry = {}, .name = {}, .constants = std::move(constants)};
  return parse_json(format_kernel_line(kernel)).value("constants", Json::object());
}

// All but the name and the kernel.
Json launch_fields(const OperatorSpec& spec) {
  Json fields{{"signature", spec.signature}, {"grid", spec.grid}, {"block", spec.block}};
  if (spec.shared_bytes != "0") fields["shared_bytes"] = spec.shared_bytes;
  if (spec.cluster != "1") fields["cluster"] = spec.cluster;
  if (spec.peer_bytes != "0") fields["peer_bytes"] = spec.peer_bytes;
  if (spec.dependent) fields["dependent"] = true;
  if (spec.cooperative) fields["cooperative"] = true;
  for (const Tunable& tunable : spec.tune) {
    for (const Constant::Value& value : tunable.values) {
      const Json typed = constants_to_json({{tunable.name, value}});
      fields["tune"][tunable.name].push_back(std::holds_alternative<int>(value) ? typed.front() : typed);
    }
  }
  return fields;
}

std::string expression_in(const Json& fields, const char* key, const std::string& fallback) {
  if (!fields.contains(key)) return fallback;
  if (fields.at(key).is_structured()) reject(R"({} must be one word, such as "cdiv(n, 128), 4")", key);
  return fields.at(key).is_string() ? fields.at(key).get<std::string>() : one_line(fields.at(key));
}

// The list's own copies of the headers are compiled, whatever this machine has at their paths. An operator lasts as
// long as the process, and so do they.
KernelSpec with_headers_unpacked(const Template& defined) {
  static std::mutex mutex;
  static std::map<std::string, TemporaryFolder> folders;
  KernelSpec spec = defined.spec;
  if (spec.include_paths.empty()) return spec;
  const std::lock_guard lock(mutex);
  try {
    const auto [at, is_new] = folders.try_emplace(defined.id);
    for (std::string& path : spec.include_paths) {
      path = under(at->second.path(), path);
      std::filesystem::create_directories(path);
    }
    if (is_new) write_tree(defined.files, at->second.path());
  } catch (const std::system_error& error) {
    folders.erase(defined.id);
    fail(ErrorKind::unavailable, "an operator's headers cannot be unpacked: {}; set TMPDIR to a writable folder",
         error.what());
  }
  return spec;
}

}  // namespace

std::string id_of(const OperatorSpec& spec) {
  const std::string kernel = make_program(spec.kernel, {.sm = 90}).contents;
  return digest(text("{} {} {} {}", spec.name, kernel, spec.kernel.arch_specific, one_line(launch_fields(spec))))
      .substr(0, 12);
}

ListedOperator capture(const AnyOperator& op) { return {.op = op, .of = capture(op.spec()->kernel).of}; }

std::string format_operator_line(const ListedOperator& listed) {
  const KernelSpec& kernel = listed.op.spec()->kernel;
  Json fields{{"operator", listed.op.full_name()}};
  fields.update(launch_fields(*listed.op.spec()));
  fields.update(parse_json(format_kernel_line(
      {.of = listed.of, .entry = kernel.entry, .name = kernel.name, .constants = kernel.constants})));
  fields["format"] = kOperatorFormat;
  return one_line(fields);
}

ListedOperator parse_operator(const Json& fields, const ListedKernel& kernel) {
  for (const char* key : {"signature", "grid", "block"}) {
    if (!fields.contains(key)) reject(R"(an operator needs "{}")", key);
  }
  const std::string label = fields.at("operator");
  OperatorSpec spec{.name = label.substr(0, label.find('@')),
                    .signature = fields.at("signature"),
                    .kernel = with_headers_unpacked(*kernel.of),
                    .grid = expression_in(fields, "grid", ""),
                    .block = expression_in(fields, "block", ""),
                    .shared_bytes = expression_in(fields, "shared_bytes", "0"),
                    .cluster = expression_in(fields, "cluster", "1"),
                    .peer_bytes = expression_in(fields, "peer_bytes", "0"),
                    .dependent = fields.value("dependent", false),
                    .cooperative = fields.value("cooperative", false)};
  spec.kernel.entry = kernel.entry;
  spec.kernel.name = kernel.name;
  spec.kernel.constants = kernel.constants;
  for (const auto& [name, values] : members_of(fields, "tune")) {
    if (!values.is_array()) reject("the tuned constant {} needs a list of values", name);
    Tunable& tunable = spec.tune.emplace_back(Tunable{.name = name.substr(name.rfind(' ') + 1), .values = {}});
    for (const Json& value : values) {
      const bool is_typed = value.is_object() && value.size() == 1;
      tunable.values.push_back(
          parse_constant(is_typed ? value.begin().key() : name, is_typed ? value.front() : value).value);
    }
  }
  return {.op = AnyOperator(spec), .of = kernel.of};
}

}  // namespace shapejit::detail
