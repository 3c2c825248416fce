// Reads the keys of a Shape for an operator.
#pragma once

#include <initializer_list>
#include <optional>

#include "shapejit/operators.hpp"

namespace shapejit::detail {

// Keys and values may be in any letter case.
class ShapeReader {
 public:
  // Throws for a key that is not among `keys`, or that is there twice. Every operator also has heap_bytes and the keys
  // of views, which stand_ins checks.
  ShapeReader(std::string_view op, const Shape& shape, std::initializer_list<std::string_view> keys);

  [[nodiscard]] std::string_view op() const { return op_; }
  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  [[nodiscard]] bool has(std::string_view key) const { return find(key).has_value(); }

  // A required whole number from 0 on.
  [[nodiscard]] std::int64_t size(std::string_view key) const;
  [[nodiscard]] std::int64_t size(std::string_view key, std::int64_t otherwise) const {
    return has(key) ? size(key) : otherwise;
  }
  [[nodiscard]] double number(std::string_view key, double otherwise) const;
  [[nodiscard]] DType dtype(std::string_view key, DType otherwise) const;
  [[nodiscard]] bool flag(std::string_view key, bool otherwise) const;

 private:
  std::string_view op_;
  Shape values_;  // by lowercase key
};

// Throws unless `ranks` is from 1 to `most`.
void check_ranks(std::string_view op, int ranks, int most);

}  // namespace shapejit::detail
