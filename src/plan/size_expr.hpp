// A count in a plan that may depend on the call.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/field.hpp"

namespace shapejit::detail {

// A factor times the product of some fields, each divided and rounded up.
struct SizeExpr {
  struct Term {
    CountField field;
    std::int64_t per = 1;
  };

  std::int64_t factor = 1;
  std::vector<Term> terms{};

  // This times ceil(field / per).
  [[nodiscard]] SizeExpr times(CountField field, std::int64_t per = 1) const;

  // The same for a size that is `fixed`, unless that is abi::kDynamic.
  [[nodiscard]] SizeExpr times(std::int64_t fixed, CountField field, std::int64_t per = 1) const;

  // Throws if no memory could hold so much.
  [[nodiscard]] std::int64_t in(const void* args) const;
};

inline SizeExpr in_field(CountField field, std::int64_t per = 1) { return SizeExpr().times(field, per); }

}  // namespace shapejit::detail
