// A shape's keys as one rank sees them, and the tensors and the call that they stand for.
#pragma once

#include "op/call_view.hpp"

namespace shapejit::detail {

using TensorSpecs = std::map<std::string, TensorSpec>;

// Keys and values may be in any letter case.
class Keys {
 public:
  // Throws for a key that the operator lacks, that is there twice, or whose value is not of its kind.
  Keys(const Declaration& declaration, const Shape& shape, int rank, int ranks);

  // Those of all ranks together.
  Keys(const Declaration& declaration, const Shape& shape);

  [[nodiscard]] const std::string& op() const { return declaration_.name(); }
  [[nodiscard]] const RankInfo& ranks() const { return ranks_; }
  [[nodiscard]] bool is_whole() const { return is_whole_; }

  // What the shape says, or `derive_keys` has set.
  [[nodiscard]] std::optional<std::string> given(std::string_view key) const;

  // These fall back on the key's default.
  [[nodiscard]] std::int64_t operator[](std::string_view key) const;  // a size or an integer
  [[nodiscard]] double real(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key) const;
  [[nodiscard]] std::string word(std::string_view key) const;
  [[nodiscard]] std::optional<DType> dtype(std::string_view key) const;  // none for "none"

  // For `derive_keys`.
  void set(std::string_view key, std::string word);
  void set_list(const std::string& argument, std::vector<std::int64_t> values) { lists_[argument] = std::move(values); }

  // This rank's tensors. One that is updated in place is among both.
  [[nodiscard]] TensorSpecs inputs() const { return specs_but(Argument::Role::output); }
  [[nodiscard]] TensorSpecs outputs() const { return specs_but(Argument::Role::input); }

  // Where each of this rank's samples is in the whole sequence.
  [[nodiscard]] std::vector<std::int64_t> positions() const;

  // It must not outlive this.
  [[nodiscard]] Call call_on(const Tensors& tensors, Group* group) const;

  [[nodiscard]] std::int64_t value_of(const Formula& formula) const;

 private:
  Keys(const Declaration& declaration, const Shape& shape, RankInfo ranks, bool is_whole);

  [[nodiscard]] const Key& key_named(std::string_view key) const;
  [[nodiscard]] bool is_given(std::size_t index) const;
  [[nodiscard]] TensorSpec spec_of(std::size_t index) const;
  [[nodiscard]] TensorSpecs specs_but(Argument::Role role) const;
  void check_divisions(const Formula& formula) const;

  const Declaration& declaration_;
  RankInfo ranks_;
  bool is_whole_;
  Shape values_;  // by lowercase key
  std::map<std::string, std::vector<std::int64_t>> lists_;
};

// The key that says where the tensors "on host" are, for an operator that has any.
inline constexpr const char* kHostKey = "tables";

}  // namespace shapejit::detail
