#include "core/nvtx.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

#include "core/log.hpp"
#include "core/text.hpp"

namespace shapejit::detail::nvtx {
namespace {

bool profiler_is_named() { return environment("NVTX_INJECTION64_PATH").has_value(); }

#ifdef NVTX_VERSION

// Null without a profiler, and with one that knows no domains.
nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t handle = nvtxDomainCreateA("shapejit");
  return handle;
}

bool find_profiler() { return domain() != nullptr || profiler_is_named(); }

void push_range(const std::string& name) {
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name.c_str();
  nvtxDomainRangePushEx(domain(), &event);
}

void pop_range() { nvtxDomainRangePop(domain()); }

#else

bool find_profiler() {
  if (profiler_is_named()) log_warning("the profiler will show no ranges: this build found no NVTX headers");
  return false;
}

void push_range(const std::string& /*name*/) {}
void pop_range() {}

#endif

}  // namespace

void attach() { [[maybe_unused]] static const bool found = listening = find_profiler(); }

Range::Range(const std::string& name) {
  attach();
  if (listening) push_range(name);
}

Range::~Range() {
  if (listening) pop_range();
}

}  // namespace shapejit::detail::nvtx
