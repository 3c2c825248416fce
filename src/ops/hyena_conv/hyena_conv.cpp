#include "shapejit/hyena_conv.hpp"

#include "engine/group_state.hpp"
#include "engine/run.hpp"
#include "ops/hyena_conv/checks.hpp"
#include "ops/hyena_conv/operator.hpp"
#include "ops/hyena_conv/problem.hpp"

namespace shapejit {

void hyena_conv(Engine& engine, const HyenaConv& call, Stream stream) {
  using namespace detail;
  as_collective(call.group, stream, [&] {
    const int ranks = ranks_of(call.group);
    hyena::Frame frame{};
    const hyena::Problem problem = hyena::make_problem(call, rank_in(call.group), ranks, frame);
    const Dims& sizes = call.x1.sizes();
    const std::uint32_t signature =
        ranks == 1 ? 0
                   : signature_of(hyena::kName, {sizes[0], sizes[1], sizes[2], call.num_groups, call.h.sizes()[1],
                                                 static_cast<std::int64_t>(problem.dtype), call.zigzag ? 1 : 0,
                                                 call.sharded_filter ? 1 : 0});
    run(engine, {.device = call.x1.device(), .stream = stream, .group = call.group, .signature = signature},
        hyena::kFamily, call, problem, frame);
  });
}

}  // namespace shapejit
