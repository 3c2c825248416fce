// Cutting a payload into launches, and a launch's message into parts.
#pragma once

#include <cstdint>

#include "common/abi.cuh"
#include "common/flow_abi.cuh"

namespace shapejit::detail {

// The most that any rank sends to each rank.
struct Payload {
  std::int64_t bytes;
  std::int64_t unit;  // it is cut only at multiples of so many bytes
  bool pipelined;     // its kernel can go round the slots
  std::uint32_t signature;
};

struct Slots {
  int ranks;
  std::uint32_t bytes;
  bool mapped;       // and not carried by NCCL
  bool time_sliced;  // some ranks take turns on a GPU, so every wait for a peer is long
};

// The launch that starts at `first_byte`, on so many blocks. Its parts depend on neither those nor, if the payload fits
// a slot, on `pipelined`: ranks may differ in their GPUs and their plans. Throws if a slot holds no unit.
abi::Flow flow_from(std::int64_t first_byte, const Payload& payload, const Slots& slots, unsigned blocks);

}  // namespace shapejit::detail
