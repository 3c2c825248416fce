// Makes a CUDA file that was written for nvcc fit a compiler of device code alone.
#pragma once

#include <set>
#include <string>

#include "jit/device_code.hpp"
#include "jit/program.hpp"

namespace shapejit::detail {

struct Adaptation {
  Program program;
  std::set<std::string> left_out;  // the names of host functions and variables
};

// Leaves out the host's code, from the source and from its own headers, and adds what nvcc would supply. The result
// follows from what the key covers, so it has the same key.
Adaptation adapt(const Program& program, Keep keep);

}  // namespace shapejit::detail
