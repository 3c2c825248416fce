// What this machine offers shapejit.
#pragma once

#include <string>
#include <vector>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"
#include "shapejit/runtime.hpp"

namespace shapejit {

SHAPEJIT_API const char* version();

struct Finding {
  std::string name;  // "gpu", "nvrtc", "cublaslt", "cufft", "nccl", "emulator" or "cache"
  bool usable;
  std::string detail;  // what was found, or what is wrong and what to do
};

// Tries each thing that `engine` may need. Never throws for a missing one.
SHAPEJIT_API std::vector<Finding> examine_system(const Engine& engine);

// Queues NCCL's own all-gather so many times, to compare a transport with. It is collective, over a group whose
// transport is nccl. Unlike an operator, it does not find out if the ranks pass different sizes.
SHAPEJIT_API void all_gather_by_nccl(Group& group, const Buffer& mine, const Buffer& all, int times, Stream stream);

}  // namespace shapejit
