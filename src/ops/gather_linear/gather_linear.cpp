#include "shapejit/gather_linear.hpp"

#include "engine/group_state.hpp"
#include "engine/run.hpp"
#include "ops/gather_linear/operator.hpp"
#include "ops/gather_linear/problem.hpp"

namespace shapejit {

[[gnu::flatten, gnu::hot]] void gather_linear(Engine& engine, const GatherLinear& call, Stream stream) {
  using namespace detail;
  as_collective(call.group, stream, [&] {
    linear::Team team;
    if (call.group != nullptr)
      team = {.grouped = true, .ranks = ranks_of(call.group), .slot_bytes = slot_bytes_of(*call.group)};
    linear::Frame frame;
    const linear::Problem problem = linear::make_problem(call, team, frame);
    const std::uint32_t signature =
        team.grouped
            ? signature_of("gather_linear", {frame.x.size[0], problem.h, static_cast<std::int64_t>(problem.dtype)})
            : 0;
    run(engine, {.device = call.x.device(), .stream = stream, .group = call.group, .signature = signature},
        linear::kFamily, call, problem, frame);
  });
}

}  // namespace shapejit
