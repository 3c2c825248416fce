// What this machine offers shapejit.
#pragma once

#include <string>
#include <vector>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"

namespace shapejit {

SHAPEJIT_API const char* version();

struct Finding {
  std::string name;  // "gpu", "nvrtc", "cublaslt", "cufft", "nccl", "emulator" or "cache"
  bool usable;
  std::string detail;  // what was found, or what is wrong and what to do
};

// Tries each thing that `engine` may need. Never throws for a missing one.
SHAPEJIT_API std::vector<Finding> examine_system(const Engine& engine);

}  // namespace shapejit
