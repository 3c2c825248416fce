// What stands behind the public Group, and what a problem may know of it.
#pragma once

#include "peer/membership.hpp"

namespace shapejit::detail {

struct GroupState {
  std::shared_ptr<Membership> membership;
};

// These three are inline for the warm path, where Group::size would be a call.
inline int ranks_of(const Group* group) { return group == nullptr ? 1 : group->state().membership->size(); }
inline int rank_in(const Group* group) { return group == nullptr ? 0 : group->state().membership->rank(); }
// The most that a rank can send in one exchange.
inline std::uint32_t slot_bytes_of(const Group& group) { return group.state().membership->peers().slot_bytes; }

// The same for a group that has yet to be made.
inline std::uint32_t slot_bytes_of(const GroupOptions& options, int ranks) {
  return slot_bytes_for(options.heap_bytes, ranks);
}

}  // namespace shapejit::detail
