#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "core/json.hpp"
#include "lists/list_contents.hpp"
#include "store/bundle.hpp"

namespace shapejit {
namespace detail {
namespace {

// A message quotes the list and its path, which may hold any bytes, or be cut within a letter.
ListContents with_printable_errors(const std::function<ListContents()>& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw Error(error.kind(), valid_utf8(error.what()));
  }
}

}  // namespace

std::optional<AnyOperator> find_defined(const ListContents& contents, std::string_view name) {
  std::map<std::string, AnyOperator> found;
  for (const auto& [op, of] : contents.operators) {
    if (lowercase(op.name()) == lowercase(name) || lowercase(op.full_name()) == lowercase(name))
      found.emplace(op.full_name(), op);
  }
  if (found.size() > 1) {
    reject("{} has {} definitions; name one of {}, or start a new trace and bundle", name, found.size(),
           join(names_in(found), ", "));
  }
  return found.empty() ? std::nullopt : std::optional(found.begin()->second);
}

void reject_operator(std::string_view name, std::vector<std::string> defined) {
  for (const Operator* built_in : operators()) defined.emplace_back(built_in->name);
  reject("there is no operator '{}' (did you mean {}?); choose from {}", name, nearest(name, defined),
         join(defined, ", "));
}

std::string format_shape_line(const ListedShape& listed) {
  Json fields{{"op", listed.defined ? listed.defined->full_name() : listed.op}};
  for (const auto& [key, word] : listed.shape) {
    // A number or a truth value is written as one if it reads back the same.
    const Json bare = word.size() < 20 ? Json::parse(word, nullptr, false) : Json();
    const bool plain = (bare.is_number_integer() || bare.is_boolean()) && bare.dump() == word;
    fields[key] = plain ? bare : Json(word);
  }
  if (listed.ranks != 1) fields["ranks"] = listed.ranks;
  if (!listed.arch.empty()) fields["arch"] = listed.arch;
  if (listed.generic) fields["generic"] = true;
  return one_line(fields);
}

}  // namespace detail

ShapeList::ShapeList() : ShapeList(detail::ListContents()) {}

ShapeList::ShapeList(detail::ListContents&& contents)
    : contents_(std::make_shared<const detail::ListContents>(std::move(contents))) {}

ShapeList ShapeList::read(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const bool bundle = fs::is_directory(path, ignored);
  if (bundle) detail::read_manifest(path);
  const fs::path file = bundle ? fs::path(path) / detail::kShapesFile : fs::path(path);
  return ShapeList(detail::with_printable_errors([&] {
    return detail::parse_list(detail::read_list_bytes(file), path == "-" ? "standard input" : file.string(),
                              file.parent_path());
  }));
}

ShapeList ShapeList::parse(std::string_view bytes, const std::string& name) {
  return ShapeList(detail::with_printable_errors([&] { return detail::parse_list(bytes, name, ""); }));
}

ShapeList ShapeList::joined(const ShapeList& other) const {
  detail::ListContents both;
  std::set<std::string> seen;
  std::set<std::string> defined;
  for (const ShapeList* list : {this, &other}) {
    for (const detail::ListedOperator& listed : list->contents().operators) {
      if (defined.insert(listed.op.full_name()).second) both.operators.push_back(listed);
    }
    for (const ListedShape& listed : list->shapes()) {
      if (seen.insert(detail::format_shape_line(listed)).second) both.shapes.push_back(listed);
    }
    for (const detail::ListedKernel& kernel : list->contents().kernels) {
      if (seen.insert(detail::format_kernel_line(kernel)).second) both.kernels.push_back(kernel);
    }
  }
  if (seen.size() > kMostShapes)
    detail::reject("together the lists have {} shapes, which is over the limit of {}; make several bundles",
                   seen.size(), kMostShapes);
  return ShapeList(std::move(both));
}

std::span<const ListedShape> ShapeList::shapes() const { return contents_->shapes; }

AnyOperator ShapeList::op(std::string_view name) const {
  if (const auto found = detail::find_defined(*contents_, name)) return *found;
  if (std::ranges::count(operators(), detail::lowercase(name), &Operator::name) > 0) return find_operator(name);
  std::vector<std::string> defined;
  for (const detail::ListedOperator& listed : contents_->operators) defined.push_back(listed.op.name());
  detail::reject_operator(name, defined);
}

std::size_t ShapeList::size() const { return contents_->shapes.size() + contents_->kernels.size(); }

std::string ShapeList::lines() const {
  std::string all;
  std::set<std::string> defined;
  for (const detail::ListedOperator& listed : contents_->operators) {
    if (defined.insert(listed.of->id).second) all += detail::format_definition(*listed.of) + '\n';
    all += detail::format_operator_line(listed) + '\n';
  }
  for (const ListedShape& listed : contents_->shapes) all += detail::format_shape_line(listed) + '\n';
  for (const detail::ListedKernel& kernel : contents_->kernels) {
    if (defined.insert(kernel.of->id).second) all += detail::format_definition(*kernel.of) + '\n';
    all += detail::format_kernel_line(kernel) + '\n';
  }
  return all;
}

}  // namespace shapejit
