// What all of an engine's contexts share.
#pragma once

#include "engine/kernel_store.hpp"
#include "engine/tuning_db.hpp"
#include "lists/trace.hpp"

namespace shapejit::detail {

struct Resources {
  Options options;
  KernelStore store{options};
  TuningDb tunings{store};
  Trace trace{*options.trace};
  std::atomic<std::uint64_t> generic_launches = 0;
};

}  // namespace shapejit::detail
