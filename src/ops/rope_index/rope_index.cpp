#include "shapejit/rope_index.hpp"

#include "engine/run.hpp"
#include "ops/rope_index/operator.hpp"
#include "ops/rope_index/problem.hpp"

namespace shapejit {

void rope_index(Engine& engine, const RopeIndex& call, Stream stream) {
  using namespace detail;
  const Device device = call.input_ids.device();
  mrope::Frame frame;
  const mrope::Problem problem = mrope::make_problem(call, device != Device::host(), frame);
  run(engine, {.device = device, .stream = stream, .group = nullptr, .signature = 0}, mrope::kFamily, call, problem,
      frame);
  if (call.check) await_verdict(engine, device, stream);
}

}  // namespace shapejit
