#include "lists/template_lines.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "jit/header_libraries.hpp"
#include "jit/specialise.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

// JSON holds only UTF-8, so any other text is written in hexadecimal.
Json text_to_json(const std::string& bytes) {
  if (is_utf8(bytes)) return bytes;
  std::string digits;
  for (const char byte : bytes) digits += text("{:02x}", static_cast<unsigned char>(byte));
  return {{"hex", digits}};
}

using Named = std::vector<std::pair<std::string, Json>>;

// Writes paths, names and options into a line, and raises its format if one of them needs that.
struct NameWriter {
  Json word(const std::string& bytes) {
    Json written = text_to_json(bytes);
    plain = plain && written.is_string();
    return written;
  }

  Json words(const std::vector<std::string>& all) {
    return mapped<Json>(all, [this](const std::string& each) { return word(each); });
  }

  // An object's keys can only be strings, so the other form is a list of pairs.
  Json members(const Named& all) {
    const bool object = std::ranges::all_of(all, is_utf8, &Named::value_type::first);
    Json written = object ? Json::object() : Json::array();
    for (const auto& [name, value] : all) {
      if (object) written[name] = value;
      if (!object) written.push_back(Json::array({word(name), value}));
    }
    return written;
  }

  [[nodiscard]] Json finished(Json fields) const {
    if (!plain || has_library) fields["format"] = has_library ? kTemplateFormat : 2;
    return fields;
  }

  bool plain = true, has_library = false;
};

Named named_in(const Json& fields, const char* key) {
  Named all;
  const auto is_pair = [](const Json& item) { return item.is_array() && item.size() == 2; };
  const auto list = fields.find(key);
  if (list != fields.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_pair)) {
    for (const Json& pair : *list) all.emplace_back(text_from_json(pair[0]), pair[1]);
  } else {
    for (const auto& [name, value] : members_of(fields, key)) all.emplace_back(name, value);
  }
  return all;
}

std::string normal_path(const fs::path& path) { return fs::absolute(path.empty() ? "." : path).lexically_normal(); }

Json fields_of(const Template& defined) {
  Json fields{{"define", defined.id}, {"source", text_to_json(defined.spec.source)}};
  NameWriter names;
  Named headers, files;
  for (const auto& [name, contents] : defined.spec.headers) headers.emplace_back(name, text_to_json(contents));
  for (const auto& [path, node] : defined.files) {
    names.has_library = names.has_library || node.kind == TreeNode::Kind::library;
    files.emplace_back(path, node.kind == TreeNode::Kind::library ? Json{{"library", true}}
                             : node.kind == TreeNode::Kind::file  ? text_to_json(node.contents)
                             : node.kind == TreeNode::Kind::link  ? Json{{"link", names.word(node.contents)}}
                                                                  : Json());
  }
  if (!headers.empty()) fields["headers"] = names.members(headers);
  if (!defined.spec.include_paths.empty()) fields["include_paths"] = names.words(defined.spec.include_paths);
  fields["files"] = names.members(files);
  if (!defined.spec.options.empty()) fields["options"] = names.words(defined.spec.options);
  if (defined.spec.arch_specific) fields["arch_specific"] = true;
  return names.finished(std::move(fields));
}

std::vector<std::string> words_of(const Json& fields, const char* key) {
  const Json words = fields.value(key, Json::array());
  const auto is_word = [](const Json& word) { return word.is_string() || word.contains("hex"); };
  if (words.is_object() || !std::all_of(words.begin(), words.end(), is_word))
    reject("{} must be a word or a list of words", key);
  return texts_of(words, text_from_json);
}

Json value_to_json(const Constant::Value& value) {
  return std::visit(
      []<class T>(T held) -> Json {
        if constexpr (std::is_enum_v<T>) {
          return to_string(held);
        } else if constexpr (std::is_floating_point_v<T>) {
          return std::isfinite(held) ? Json(held) : Json(text("{}", held));
        } else {
          return held;
        }
      },
      value);
}

template <class T>
std::optional<T> number_from(std::string word) {
  if (std::is_integral_v<T> && word.ends_with(".0")) word.erase(word.size() - 2);
  return parse_number<T>(word);
}

template <std::size_t Index = 0>
std::optional<Constant::Value> value_of_type(const std::string& type, const std::string& word) {
  if constexpr (Index == std::variant_size_v<Constant::Value>) {
    reject("'{}' is not the type of a constant; use bool, int, unsigned, long, long long, float, double or type", type);
  } else {
    using T = std::variant_alternative_t<Index, Constant::Value>;
    if (type != type_name(T{})) return value_of_type<Index + 1>(type, word);
    if constexpr (std::is_enum_v<T>) {
      return parse_type(word);
    } else if constexpr (std::is_same_v<T, bool>) {
      return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
    } else {
      return number_from<T>(word);
    }
  }
}

std::string implied_type(const std::string& word) {
  if (word == "true" || word == "false") return "bool";
  return number_from<int>(word)      ? "int"
         : number_from<long>(word)   ? "long"
         : number_from<double>(word) ? "double"
                                     : "type";
}

}  // namespace

std::string text_from_json(const Json& value) {
  if (!value.is_object()) return value.get<std::string>();
  const std::string digits = value.at("hex");
  std::string bytes;
  for (std::size_t at = 0; at < digits.size(); at += 2) {
    unsigned char byte = 0;
    const char* end = digits.data() + std::min(at + 2, digits.size());
    if (std::from_chars(&digits[at], end, byte, 16).ptr != &digits[at] + 2)
      reject("\"hex\" must hold pairs of hexadecimal digits");
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

Json::object_t members_of(const Json& fields, const char* key) {
  if (!fields.contains(key)) return {};
  if (!fields.at(key).is_object()) reject("{} must be an object, with a value for each name", key);
  return fields.at(key).get_ref<const Json::object_t&>();
}

void identify(Template& defined) {
  defined.id.clear();
  defined.id = digest(one_line(fields_of(defined))).substr(0, 16);
}

ListedKernel capture(const KernelSpec& spec) {
  Program program = make_program(spec, {.sm = 90});
  // The emulator's compiler may read a file where NVRTC takes a header from memory.
  if (!program.files.empty() && !spec.headers.empty())
    std::ranges::move(make_program(spec, kEmulatorArch).files, std::back_inserter(program.files));
  Template defined{.spec = {.source = spec.source,
                            .headers = spec.headers,
                            .options = std::move(program.options),
                            .arch_specific = spec.arch_specific},
                   .files = read_tree(program.files, header_libraries(program))};
  defined.spec.include_paths = texts_of(program.include_paths, [](const std::string& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    return error ? normal_path(path) : real.string();
  });
  identify(defined);
  return {.of = std::make_shared<const Template>(std::move(defined)),
          .entry = spec.entry,
          .name = spec.name,
          .constants = spec.constants};
}

std::string format_definition(const Template& defined) { return one_line(fields_of(defined)); }

std::string format_kernel_line(const ListedKernel& kernel) {
  Json fields{{"template", kernel.of->id}, {"entry", kernel.entry}};
  NameWriter names;
  if (!kernel.name.empty()) fields["name"] = names.word(kernel.name);
  for (const Constant& constant : kernel.constants)
    fields["constants"][type_name(constant.value) + " " + constant.name] = value_to_json(constant.value);
  if (!kernel.arch.empty()) fields["arch"] = kernel.arch;
  return one_line(names.finished(std::move(fields)));
}

Template parse_definition(const Json& fields, const std::string& start) {
  Template defined;
  KernelSpec& spec = defined.spec;
  if (fields.contains("source") == fields.contains("file")) reject("a definition needs either \"source\" or \"file\"");
  if (fields.contains("file")) {
    const fs::path path = fs::path(start) / text_from_json(fields.at("file"));
    const auto source = read_file(path);
    if (!source) reject("there is no file {}, or it cannot be read", path.string());
    spec.source = *source;
  } else {
    spec.source = text_from_json(fields.at("source"));
  }
  for (const auto& [name, contents] : named_in(fields, "headers")) spec.headers[name] = text_from_json(contents);
  for (const std::string& path : words_of(fields, "include_paths"))
    spec.include_paths.push_back(fields.contains("files") ? normal_path(fs::path(start) / path)
                                                          : (fs::path(start) / path).string());
  spec.options = words_of(fields, "options");
  spec.arch_specific = fields.value("arch_specific", false);
  for (const auto& [path, node] : named_in(fields, "files")) {
    using enum TreeNode::Kind;
    defined.files[normal_path(fs::path(start) / path)] =
        node.is_null()             ? TreeNode{folder, {}}
        : node.contains("library") ? TreeNode{library, {}}
        : node.contains("link")    ? TreeNode{link, normal_path(fs::path(start) / text_from_json(node.at("link")))}
                                   : TreeNode{file, text_from_json(node)};
  }
  return defined;
}

Constant parse_constant(const std::string& key, const Json& value) {
  const auto space = key.rfind(' ');
  const std::string word = lowercase(value.is_string() ? value.get<std::string>() : one_line(value));
  const std::string type = space == std::string::npos ? implied_type(word) : lowercase(key.substr(0, space));
  const auto typed = value_of_type(type, word);
  if (!typed) reject("the constant '{}' is {}, which is no {}", key, one_line(value), type);
  return {.name = key.substr(space + 1), .value = *typed};
}

}  // namespace shapejit::detail
