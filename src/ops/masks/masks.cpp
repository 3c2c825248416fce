#include "shapejit/masks.hpp"

#include "engine/group_state.hpp"
#include "engine/run.hpp"
#include "ops/masks/checks.hpp"
#include "ops/masks/operators.hpp"
#include "ops/masks/problem.hpp"

namespace shapejit {
namespace detail::masks {
namespace {

Team team_of(const Group* group) { return {.rank = rank_in(group), .ranks = ranks_of(group)}; }

template <class Value>
std::int64_t hash_of(const Value* begin, const Value* end) {
  return static_cast<std::int64_t>(hash64({reinterpret_cast<const char*>(begin), reinterpret_cast<const char*>(end)}));
}

// The threshold, the direction and last_occluded are each rank's own affair: they do not change what crosses.
template <class MaskCall>
void run_collective(Engine& engine, const Family& family, const MaskCall& call, Stream stream) {
  as_collective(call.group, stream, [&] {
    const Team team = team_of(call.group);
    Frame frame{};
    const Problem problem = make_problem(call, team, frame);
    const std::uint32_t signature =
        team.ranks == 1
            ? 0
            : signature_of(family.name, {hash_of(frame.shares.first, frame.shares.first + team.ranks + 1),
                                         hash_of(call.masks.sizes().begin() + 1, call.masks.sizes().end()),
                                         static_cast<std::int64_t>(problem.dtype),
                                         call.scores ? static_cast<std::int64_t>(call.scores->dtype()) : -1});
    run(engine, {.device = call.masks.device(), .stream = stream, .group = call.group, .signature = signature}, family,
        call, problem, frame);
  });
}

}  // namespace
}  // namespace detail::masks

void gather_masks(Engine& engine, const GatherMasks& call, Stream stream) {
  detail::masks::run_collective(engine, detail::masks::kGatherFamily, call, stream);
}

void suppress_masks(Engine& engine, const SuppressMasks& call, Stream stream) {
  detail::masks::run_collective(engine, detail::masks::kSuppressFamily, call, stream);
}

Dims gathered_sizes(const Tensor& masks, const ObjectCounts& num_obj_per_gpu, const Group* group, const char* op) {
  return detail::masks::check_counts(op, masks, num_obj_per_gpu, detail::masks::team_of(group));
}

void mask_iou(Engine& engine, const MaskIou& call, Stream stream) {
  using namespace detail;
  masks::Frame frame{};
  const masks::Problem problem = masks::make_problem(call, frame);
  run(engine, {.device = call.a.device(), .stream = stream, .group = nullptr, .signature = 0}, masks::kIouFamily, call,
      problem, frame);
}

}  // namespace shapejit
