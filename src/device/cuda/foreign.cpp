#include "device/cuda/foreign.hpp"

#include <array>

#include "device/cuda/driver.hpp"

namespace shapejit::detail::cuda {

// Unlike the function for one attribute, this one succeeds for an address that it does not know, and gives no type.
std::optional<int> gpu_holding(const void* address) {
  unsigned type = 0;
  int gpu = -1;
  std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, 2> answers{&type, &gpu};
  check(driver().cuPointerGetAttributes(static_cast<unsigned>(asked.size()), asked.data(), answers.data(),
                                        to_address(address)),
        "look an address up");
  return type != 0 && gpu >= 0 ? std::optional(gpu) : std::nullopt;
}

void order_streams(int device, Stream earlier, Stream later) {
  const Driver& api = driver();
  const ScopedContext entered(context_on(device));
  CUevent event = nullptr;
  check(api.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
  CUresult result = api.cuEventRecord(event, earlier);
  if (result == CUDA_SUCCESS) result = api.cuStreamWaitEvent(later, event, CU_EVENT_WAIT_DEFAULT);
  api.cuEventDestroy(event);
  check(result, "make one stream wait for another");
}

}  // namespace shapejit::detail::cuda
