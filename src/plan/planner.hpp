// What the engine knows of an operator: how to plan its problems, which are plain structs that it compares as bytes.
#pragma once

#include <functional>

#include "core/arch.hpp"
#include "core/hash.hpp"
#include "plan/plan.hpp"
#include "shapejit/operators.hpp"
#include "shapejit/shape_list.hpp"

namespace shapejit::detail {

struct Planner {
  std::string name;
  std::string id{};  // a hash of a user's definition, whose generic plans need not compile; else empty

  // The candidates, the default first.
  std::function<std::vector<Plan>(std::string_view problem, Arch arch)> plans{};

  // Problems whose generic plans together serve every size and layout, with this one's types and ranks.
  std::function<std::vector<std::string>(std::string_view problem)> generic_variants{};

  // Each undoes the other: the shape of a call has that call's problem.
  std::function<std::string(const Shape& shape, int ranks)> problem_from_shape{};
  std::function<ListedShape(const void* call)> shape_of{};

  // As in shape lists and tuning records.
  [[nodiscard]] std::string full_name() const { return id.empty() ? name : name + "@" + id; }

  // Those of the generic plans of a problem's variants.
  [[nodiscard]] std::vector<KernelSpec> generic_kernels(std::string_view problem, Arch arch) const;
};

// One call's problem. The call is for naming it in a trace or an error.
struct ProblemRef {
  const Planner* planner;
  std::string_view bytes;
  const void* call;
  std::uint64_t hash = hash64(bytes);
};

// The workspace starts with `reserved` bytes that are no plan's scratch.
std::vector<PlanInfo> describe(const std::vector<Plan>& plans, const void* args, std::int64_t reserved, int ranks);

// "BLOCK=128,T=f32".
std::string name_of_choice(std::span<const Constant> constants);

}  // namespace shapejit::detail
