// A profiler as small as can be: NVTX loads it, and it prints each range as it starts and ends.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <string>

namespace {

nvtxDomainHandle_t create_domain(const char* name) {
  return reinterpret_cast<nvtxDomainHandle_t>(new std::string(name));
}

const char* name_of(nvtxDomainHandle_t domain) {
  return domain == nullptr ? "default" : reinterpret_cast<const std::string*>(domain)->c_str();
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
  return std::printf("%s: start %s\n", name_of(domain),
                     event->messageType == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : "");
}

int pop(nvtxDomainHandle_t domain) { return std::printf("%s: end\n", name_of(domain)); }

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
#endif
