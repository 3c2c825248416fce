#pragma once

#include <new>
#include <string_view>

#include "shapejit/error.hpp"

namespace shapejit::detail {

// Throws an Error even if no memory is left for its message.
[[noreturn]] void fail_for_memory(std::string_view kernel);

// Runs a step in the compile of `kernel`, for which a lack of memory is a failure like any other.
template <class Work>
auto within_memory(std::string_view kernel, Work work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail_for_memory(kernel);
  }
}

}  // namespace shapejit::detail
