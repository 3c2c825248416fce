// Lists of shapes and of your own kernels, as people write them or SHAPEJIT_TRACE records them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "shapejit/any_operator.hpp"
#include "shapejit/export.hpp"

namespace shapejit {

namespace detail {
struct ListContents;
}

struct ListedShape {
  std::string op;  // an operator's name, or "group" for a group of `ranks` alone
  Shape shape{};
  int ranks = 1;
  std::string arch{};                    // empty unless the line is for one architecture only
  std::string where{};                   // "shapes.jsonl, line 3"
  std::optional<AnyOperator> defined{};  // the operator, if it is a user's
  bool generic = false;                  // precompile only its generic plans

  [[nodiscard]] AnyOperator find() const { return defined ? *defined : find_operator(op); }
};

class SHAPEJIT_API ShapeList {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{64} << 20;
  static constexpr std::size_t kMostShapes = 100'000;  // after expansion
  static constexpr int kMostNesting = 8;

  ShapeList();

  // Each checks every shape, and throws an error that names the line. `path` may be a bundle, or "-" for standard
  // input.
  static ShapeList read(const std::string& path);
  static ShapeList parse(std::string_view bytes, const std::string& name);

  // With what `other` has and this lacks.
  [[nodiscard]] ShapeList joined(const ShapeList& other) const;

  [[nodiscard]] std::span<const ListedShape> shapes() const;

  // An operator that it defines, or a built-in one. Of several definitions, a full name chooses one.
  [[nodiscard]] AnyOperator op(std::string_view name) const;

  [[nodiscard]] std::size_t size() const;  // counts your own kernels too

  // JSON Lines that need no other file, with a line for each shape.
  [[nodiscard]] std::string lines() const;

  [[nodiscard]] const detail::ListContents& contents() const { return *contents_; }

 private:
  explicit ShapeList(detail::ListContents&& contents);

  std::shared_ptr<const detail::ListContents> contents_;
};

}  // namespace shapejit
