// What stands behind the public Group.
#pragma once

#include "peer/group_rank.hpp"

namespace shapejit::detail {

struct GroupState {
  std::shared_ptr<GroupRank> rank;
};

}  // namespace shapejit::detail
