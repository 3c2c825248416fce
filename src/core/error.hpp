#pragma once

#include <new>

#include "core/text.hpp"
#include "shapejit/error.hpp"

namespace shapejit::detail {

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, fmt::format_string<const Args&...> pattern,
                                                 const Args&... arguments) {
  throw Error(kind, text(pattern, arguments...));
}

// For the caller's mistakes. Say what was expected, what came, and what to do.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  fail(ErrorKind::argument, pattern, arguments...);
}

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
