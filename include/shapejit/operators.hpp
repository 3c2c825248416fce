// The operators by name, for programs such as the shapejit command that know none of them in particular.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shapejit/array.hpp"
#include "shapejit/call.hpp"
#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"

namespace shapejit {

namespace detail {
struct Planner;
}

// Sizes and settings by key, as a person writes them: {{"R", "4"}, {"dtype", "f32"}}.
using Shape = std::map<std::string, std::string>;

using Tensors = std::map<std::string, Tensor>;

// How a tensor lies in memory, from a shape's keys NAME.strides, NAME.offset and NAME.base. It is rank 0's.
struct View {
  std::optional<Dims> strides{};  // contiguous without
  std::int64_t offset = 0;        // bytes from an aligned address, or from the first element of `base`
  std::string base{};             // the input that an output overlaps
};

// By tensor, for those that have such keys.
SHAPEJIT_API std::map<std::string, View> views_of(const Shape& shape);

// With the shape's key heap_bytes, if it has one.
SHAPEJIT_API GroupOptions group_options_of(const Shape& shape);

struct StepInfo {
  std::string summary;
  std::optional<KernelSpec> kernel;  // none for a library's step
};

struct PlanInfo {
  std::string name;
  std::vector<StepInfo> steps;
  std::int64_t workspace_bytes = 0;
  std::int64_t bytes_to_peers = 0;  // what the busiest rank sends to all others
  bool generic = false;
};

struct Verdict {
  double error = 0;  // relative L2; infinite for a NaN or an infinity that the reference does not have
  double tolerance = 0;
  std::int64_t checked = 0;  // large results are sampled
  std::int64_t total = 0;

  [[nodiscard]] bool ok() const { return error <= tolerance; }
};

// Every function checks its shape. Inputs are those of the whole problem unless they come from `shard`.
struct Operator {
  std::string_view name;
  std::string_view keys;  // a line of help

  // The candidate plans, the default first. Needs no GPU.
  std::vector<PlanInfo> (*explain)(const Shape& shape, int ranks, std::string_view arch);

  // Adds to `shape` what the given inputs imply, converts them to its types, and fills in the rest at random.
  void (*complete)(Shape& shape, Arrays& inputs, std::uint64_t seed);

  // One rank's inputs, and zeroed outputs for it.
  Arrays (*shard)(const Shape& shape, const Arrays& inputs, int rank, int ranks);
  Arrays (*outputs)(const Shape& shape, int rank, int ranks);

  // Queues the operator on a rank's inputs and outputs.
  void (*call)(Engine& engine, const Shape& shape, const Tensors& tensors, Group* group, Stream stream);

  // Compares one rank's outputs with the plain host reference.
  Verdict (*verify)(const Shape& shape, const Arrays& inputs, const Arrays& outputs, int rank, int ranks);

  const detail::Planner* planner;

  // Its arguments, for a Call.
  const Signature* signature = nullptr;
  const detail::Declaration* declaration = nullptr;
};

SHAPEJIT_API std::span<const Operator* const> operators();
SHAPEJIT_API const Operator& find_operator(std::string_view name);

// "sm_90" for any way to write it, such as "90" or "9.0". Throws for what is no architecture.
SHAPEJIT_API std::string arch_name(std::string_view arch);

}  // namespace shapejit
