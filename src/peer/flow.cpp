#include "peer/flow.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/numbers.hpp"

namespace shapejit::detail {
namespace {

constexpr std::int64_t kPartAlignment = 256;
constexpr std::int64_t kMostLaunchBytes = std::int64_t{1} << 30;

// A job moves a part for each rank. Small jobs put many blocks to work on a short message. Large ones hide the flags'
// latency, until the jobs in flight no longer fit the L2.
constexpr std::int64_t kAmpleParts = 64;
constexpr std::int64_t kLeastJobBytes = abi::kPartBytes, kAmpleJobBytes = 64 << 10;

}  // namespace

abi::Flow flow_from(std::int64_t first_byte, const Payload& payload, const Slots& slots, unsigned blocks) {
  const std::int64_t unit = std::max(payload.unit, kPartAlignment), room = slots.bytes / unit * unit;
  if (room == 0) {
    reject("the group's heap is too small for this operator; make it with heap_bytes of at least {}",
           2 * unit * slots.ranks);
  }
  const bool overlaps = payload.pipelined && slots.mapped;
  const std::int64_t bytes = std::min(payload.bytes - first_byte, overlaps && room > unit ? kMostLaunchBytes : room);
  const std::int64_t most_places = abi::most_places(slots.ranks);

  const std::int64_t job = std::clamp(bytes * slots.ranks / kAmpleParts, kLeastJobBytes, kAmpleJobBytes);
  std::int64_t part = ceil_div(std::max(job / slots.ranks, ceil_div(std::min(bytes, room), most_places)), unit) * unit;
  if (bytes > room) part = std::min(part, std::max(room / 4 / unit * unit, unit));
  const std::int64_t parts = std::max<std::int64_t>(ceil_div(bytes, part), 1);
  const std::int64_t places = bytes > room ? std::min(room / part, most_places) : parts;
  // A lag of one job for each block lets a part arrive just before it is wanted.
  const std::int64_t most_lag = parts > places ? places / 2 : parts;
  const std::int64_t lag = slots.time_sliced ? most_lag : std::min<std::int64_t>(blocks, most_lag);

  abi::Flow flow{{.first_byte = first_byte, .bytes = static_cast<abi::u32>(bytes), .signature = payload.signature}};
  flow.part_bytes = static_cast<abi::u32>(part);
  flow.parts = static_cast<abi::u32>(parts);
  flow.places = static_cast<abi::u32>(places);
  flow.lag = overlaps ? static_cast<abi::u32>(lag) : 0;
  return flow;
}

}  // namespace shapejit::detail
