#include "core/error.hpp"

namespace shapejit::detail {
namespace {

constexpr const char* kNoMemory = "did not compile, as the host is out of memory; free some, or precompile it";

// A copy shares its text. Never destroyed, since a compile may fail during an exit.
const Error* const kSpareError = new Error(ErrorKind::compile, text("a kernel {}", kNoMemory));

}  // namespace

void fail_for_memory(std::string_view kernel) {
  try {
    fail(ErrorKind::compile, "{} {}", kernel, kNoMemory);
  } catch (const std::bad_alloc&) {
    if (kSpareError == nullptr) throw;  // the host's static objects may be made before ours
    throw Error(*kSpareError);
  }
}

}  // namespace shapejit::detail
