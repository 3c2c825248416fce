#include <set>

#include "store/bundle.hpp"
#include "core/error.hpp"
#include "lists/list_contents.hpp"
#include "lists/list_text.hpp"
#include "lists/shape_line.hpp"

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
  for (const ShapeList* list : {this, &other}) {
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

std::size_t ShapeList::size() const { return contents_->shapes.size() + contents_->kernels.size(); }

std::string ShapeList::lines() const {
  std::string all;
  for (const ListedShape& listed : contents_->shapes) all += detail::format_shape_line(listed) + '\n';
  std::set<std::string> defined;
  for (const detail::ListedKernel& kernel : contents_->kernels) {
    if (defined.insert(kernel.of->id).second) all += detail::format_definition(*kernel.of) + '\n';
    all += detail::format_kernel_line(kernel) + '\n';
  }
  return all;
}

}  // namespace shapejit
