// What all of an engine's contexts share.
#pragma once

#include "engine/kernel_store.hpp"
#include "engine/tuning_db.hpp"
#include "lists/trace.hpp"

namespace shapejit::detail {

struct Resources {
  explicit Resources(Options resolved)
      : options(std::move(resolved)), store(options), tunings(store), trace(*options.trace) {}

  Options options;
  KernelStore store;
  TuningDb tunings;
  Trace trace;
  std::atomic<std::uint64_t> generic_launches = 0;
};

}  // namespace shapejit::detail
