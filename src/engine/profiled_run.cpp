#include "engine/run.hpp"

namespace shapejit::detail {

void run_profiled(Engine& engine, const Call& call, const ProblemRef& problem, void* frame) {
  const nvtx::Range range{std::string(problem.family->name)};
  run_erased(engine, call, problem, frame);
}

}  // namespace shapejit::detail
