// From the objects of a shape list to checked shapes and kernels.
#include <algorithm>
#include <cmath>
#include <set>

#include "common/abi.cuh"
#include "core/error.hpp"
#include "lists/list_contents.hpp"
#include "plan/planner.hpp"

namespace shapejit::detail {
namespace {

const std::vector<std::string> kDefinitionKeys{"define",        "source", "file",    "headers",
                                               "include_paths", "files",  "options", "arch_specific"};
const std::vector<std::string> kKernelKeys{"template", "entry", "name", "constants", "arch"};
const std::vector<std::string> kOperatorKeys{"operator",   "signature", "template",    "entry",        "name",
                                             "constants",  "grid",      "block",       "shared_bytes", "cluster",
                                             "peer_bytes", "dependent", "cooperative", "tune"};

struct Entry {
  Json fields;  // the list's own keys are in lower case
  std::string where;
};

// Without nlohmann's prefix and position, which is within the entry.
std::string reason_of(const Json::exception& error) {
  const std::string_view message = error.what();
  const auto colon = message.find(": ");
  return std::string(message.substr(colon == std::string_view::npos ? message.find(' ') + 1 : colon + 2, 200));
}

Json parse_object(const std::string& entry, const std::string& name, std::size_t line) {
  std::vector<std::set<std::string>> keys;
  const auto no_key_twice = [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event != Json::parse_event_t::key) return true;
    const std::string key = parsed;
    if (!keys.back().insert(keys.size() == 1 ? lowercase(key) : key).second)
      reject("{}, line {}: the key '{}' is given twice", name, line, key);
    return true;
  };
  try {
    return parse_json(entry, no_key_twice);
  } catch (const Json::parse_error& error) {
    const auto before = std::string_view(entry).substr(0, error.byte - 1);
    reject("{}, line {}: this is not JSON, which has its keys and words in double quotes: {}", name,
           line + static_cast<std::size_t>(std::ranges::count(before, '\n')), reason_of(error));
  } catch (const Json::exception& error) {
    reject("{}, line {}: {}", name, line, reason_of(error));
  }
}

// As it would be typed after KEY=.
std::string word_of(const std::string& key, const Json& value) {
  if (value.is_string()) {
    const std::string word = value;
    const auto first = word.find_first_not_of(" \t");
    return first == std::string::npos ? "" : word.substr(first, word.find_last_not_of(" \t") + 1 - first);
  }
  if (value.is_null()) return "none";
  if (value.is_structured()) reject("{} must be a number, a word, or a list of those", key);
  std::string word = value.dump();
  const bool is_version = key == "arch" && value < 50;
  if (word.ends_with(".0") && !is_version) word.erase(word.size() - 2);
  return word;
}

Json with_own_keys(const Json& given) {
  Json fields = Json::object();
  const auto has = [&](const char* key) {
    return std::ranges::any_of(given.items(), [&](const auto& item) { return lowercase(item.key()) == key; });
  };
  const bool of_operator = has("op");
  const int latest = of_operator ? 1 : has("operator") ? kOperatorFormat : kTemplateFormat;
  for (const auto& [key, value] : given.items()) {
    const std::string word = lowercase(key);
    if (word != "format") {
      fields[!of_operator || word == "op" || word == "ranks" || word == "arch" ? word : key] = value;
    } else if (const auto format = parse_number(word_of(word, value));
               format != 1 && format != latest && (of_operator || format != 2)) {
      reject("this line has format {}, but this release reads format {}; upgrade shapejit", one_line(value), latest);
    }
  }
  return fields;
}

void check_keys(const Json& fields, const std::vector<std::string>& known) {
  for (const auto& item : fields.items()) {
    if (std::ranges::find(known, item.key()) == known.end())
      reject("there is no key '{}' (did you mean {}?); the keys are {}", item.key(), nearest(item.key(), known),
             join(known, ", "));
  }
}

// The values that are lists, each of which stands for each of its own.
std::vector<Json*> lists_in(Json& fields) {
  std::vector<Json*> lists;
  const auto add_from = [&](Json& object) {
    for (const auto& [key, value] : object.items()) {
      if (!value.is_array()) continue;
      if (value.empty()) reject("{} is an empty list; give it a value, or remove the line", key);
      if (lowercase(key).ends_with(".strides") && value[0].is_number())
        reject(R"({} is a list, which stands for several shapes; write strides as one word, such as "64,1")", key);
      lists.push_back(&value);
    }
  };
  add_from(fields);
  if (fields.contains("template") && fields.contains("constants")) {
    if (!fields["constants"].is_object()) reject(R"(constants must be an object, such as {{"N": 4096}})");
    add_from(fields["constants"]);
  }
  return lists;
}

void for_each_choice(Json& fields, const std::function<void()>& visit) {
  const std::vector<Json*> lists = lists_in(fields);
  std::vector<Json> values;
  std::size_t count = 1;
  for (Json* list : lists) count *= values.emplace_back(std::move(*list)).size();
  for (std::size_t choice = 0; choice < count; ++choice) {
    for (std::size_t i = lists.size(), rest = choice; i-- > 0; rest /= values[i].size())
      *lists[i] = values[i][rest % values[i].size()];
    visit();
  }
}

// All that can be refused before anything is expanded.
std::vector<Entry> read_entries(std::string_view bytes, const std::string& name) {
  std::vector<Entry> entries;
  double shapes = 0, definitions = 0;
  for_each_entry(bytes, name, [&](const std::string& object, std::size_t line) {
    const Json given = parse_object(object, name, line);
    Entry& entry = entries.emplace_back(Entry{.fields = {}, .where = text("{}, line {}", name, line)});
    at_line(entry.where, [&] {
      entry.fields = with_own_keys(given);
      double count = 1;
      const bool defines = entry.fields.contains("define") || entry.fields.contains("operator");
      if (!defines)
        for (const Json* list : lists_in(entry.fields)) count *= static_cast<double>(list->size());
      (defines ? definitions : shapes) += count;
      if (std::max(shapes, definitions) > ShapeList::kMostShapes)
        reject("with this line the list is over the limit of {} shapes; split it, or list fewer values",
               ShapeList::kMostShapes);
    });
  });
  return entries;
}

std::string arch_of(const Json& fields) {
  if (!fields.contains("arch")) return "";
  Arch arch = parse_arch(word_of("arch", fields.at("arch")));
  arch.specific = false;
  return arch.name();
}

bool take_generic(Shape& shape) {
  const auto found = std::ranges::find(shape, "generic", [](const auto& item) { return lowercase(item.first); });
  if (found == shape.end()) return false;
  const std::string word = shape.extract(found).mapped();
  if (lowercase(word) != "true" && lowercase(word) != "false")
    reject("generic is '{}', but must be true or false", word);
  return lowercase(word) == "true";
}

// By the name on its line, and by that without the hash. Each stands for the latest.
using Defined = std::map<std::string, AnyOperator>;

ListedShape shape_from(const Entry& entry, const Defined& defined) {
  ListedShape listed{
      .op = lowercase(word_of("op", entry.fields.at("op"))), .arch = arch_of(entry.fields), .where = entry.where};
  for (const auto& [key, value] : entry.fields.items()) {
    if (key != "op" && key != "ranks" && key != "arch") listed.shape[key] = word_of(key, value);
  }
  const std::string word = word_of("ranks", entry.fields.value("ranks", Json(1)));
  const double ranks = parse_number(word).value_or(0);
  if (ranks != std::floor(ranks) || ranks < 1 || ranks > abi::kMaxRanks)
    reject("ranks is '{}', but must be a whole number from 1 to {}", word, abi::kMaxRanks);
  listed.ranks = static_cast<int>(ranks);
  if (listed.op == kGroupOp) {
    check_keys(entry.fields, {"op", "ranks", "arch"});
    return listed;
  }
  if (defined.contains(listed.op)) {
    listed.defined = defined.at(listed.op);
    listed.op = listed.defined->name();
  } else if (std::ranges::count(operators(), listed.op, &Operator::name) == 0) {
    reject_operator(listed.op, names_in(defined));
  } else {
    listed.generic = take_generic(listed.shape);  // a user's operator may have a size of that name
  }
  listed.find().planner().problem_from_shape(listed.shape, listed.ranks);
  return listed;
}

[[noreturn]] void reject_kind(const Json& fields) {
  for (const auto& item : fields.items()) {
    for (const std::string_view kind : {"op", "define", "template"}) {
      if (item.key().starts_with(kind.substr(0, 2)) && item.key() != "options")
        reject("there is no key '{}' (did you mean {}?)", item.key(), kind);
    }
  }
  reject(R"(this has no "op", such as "gather_linear"; a template of your own has "define" or "template" instead)");
}

using Templates = std::map<std::string, std::shared_ptr<const Template>>;

void define(const Json& fields, const std::string& folder, Templates& templates) {
  check_keys(fields, kDefinitionKeys);
  Template defined = parse_definition(fields, folder);
  identify(defined);
  defined.spec.entry = "kernel";  // any will do
  auto result = capture(defined.spec).of;
  defined.spec.entry.clear();
  if (fields.contains("files")) result = std::make_shared<const Template>(std::move(defined));
  templates[word_of("define", fields.at("define"))] = std::move(result);
}

ListedKernel kernel_from(const Entry& entry, const Templates& templates) {
  const Json& fields = entry.fields;
  check_keys(fields, fields.contains("operator") ? kOperatorKeys : kKernelKeys);
  const std::string name = word_of("template", fields.at("template"));
  if (!templates.contains(name)) {
    const std::vector<std::string> names = names_in(templates);
    reject(R"(no earlier line has "define": "{}"{})", name,
           names.empty() ? "" : text(" (did you mean {}?)", nearest(name, names)));
  }
  ListedKernel kernel{.of = templates.at(name),
                      .entry = fields.value("entry", name),
                      .name = text_from_json(fields.value("name", Json(""))),
                      .constants = {},
                      .arch = arch_of(fields),
                      .where = entry.where};
  for (const auto& [key, value] : members_of(fields, "constants"))
    kernel.constants.push_back(parse_constant(key, value));
  return kernel;
}

}  // namespace

void at_line(const std::string& where, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", where, error.what());
  } catch (const Json::exception& error) {
    reject("{}: {}", where, reason_of(error));
  }
}

ListContents parse_list(std::string_view bytes, const std::string& name, const std::string& folder) {
  ListContents contents;
  Templates templates;
  Defined defined;
  for (Entry& entry : read_entries(bytes, name)) {
    at_line(entry.where, [&] {
      Json& fields = entry.fields;
      if (fields.contains("define")) return define(fields, folder, templates);
      if (fields.contains("op"))
        return for_each_choice(fields, [&] { contents.shapes.push_back(shape_from(entry, defined)); });
      if (fields.contains("operator") && fields.contains("signature") && !fields.contains("template"))
        reject(R"(an operator needs "template", the name of an earlier line's "define")");
      if (!fields.contains("template")) reject_kind(fields);
      if (fields.contains("operator")) {
        const AnyOperator op =
            contents.operators.emplace_back(parse_operator(fields, kernel_from(entry, templates))).op;
        for (const std::string& label : {word_of("operator", fields.at("operator")), op.name()})
          defined.insert_or_assign(lowercase(label), op);
        return;
      }
      for_each_choice(fields, [&] { contents.kernels.push_back(kernel_from(entry, templates)); });
    });
  }
  return contents;
}

}  // namespace shapejit::detail
