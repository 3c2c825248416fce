// How an operator runs a checked problem. This is the warm path.
#pragma once

#include "core/hash.hpp"
#include "core/nvtx.hpp"
#include "engine/family.hpp"

namespace shapejit::detail {

struct Call {
  Device device;
  Stream stream;
  Group* group;
  std::uint32_t signature;  // see signature_of
};

// Stands for what all ranks must agree on in one call.
std::uint32_t signature_of(std::string_view op, std::initializer_list<std::int64_t> agreed);

void run_erased(Engine& engine, const Call& call, const ProblemRef& problem, void* frame);

// The same, inside a range of the operator's name.
[[gnu::cold]] void run_profiled(Engine& engine, const Call& call, const ProblemRef& problem, void* frame);

// `arguments` is the public struct of the call, of the type that `family` names shapes from.
template <class Arguments, class Problem, class Frame>
void run(Engine& engine, const Call& call, const Family& family, const Arguments& arguments, const Problem& problem,
         Frame& frame) {
  const ProblemRef erased{.family = &family, .bytes = bytes_of(problem), .call = &arguments, .group = call.group};
  if (nvtx::listening.load(std::memory_order_relaxed)) return run_profiled(engine, call, erased, &frame);
  run_erased(engine, call, erased, &frame);
}

// Unless `stream` captures, waits for it and throws what this thread's calls have reported.
void await_verdict(Engine& engine, Device device, Stream stream);

// Runs an operator's checks and launches. If they throw, the group's other ranks hear of it.
template <class Body>
void as_collective(Group* group, Stream stream, Body body) {
  try {
    body();
  } catch (...) {
    if (group != nullptr) group->refuse(stream);
    throw;
  }
}

}  // namespace shapejit::detail
