#include "device/emulator/barriers.hpp"

#include <algorithm>
#include <utility>

namespace shapejit::detail::emulated {

using State = Lane::State;

Barriers::Barriers(Lanes lanes) : lanes_(lanes), alive_(static_cast<unsigned>(lanes.size())) {
  for (const auto& lane : lanes) warps_[lane->warp()].alive |= 1U << lane->lane;
}

void Barriers::arrive_at_block(Lane& lane, bool vote) {
  lane.state = State::at_block;
  ++at_block_;
  votes_ += vote ? 1 : 0;
  release_block();
}

void Barriers::arrive_at_warp(Lane& lane, unsigned mask, void* state, emulator::WarpFunction function) {
  lane.state = State::at_warp;
  lane.mask = mask | 1U << lane.lane;
  lane.posted = state;
  lane.warp_function = function;
  warps_[lane.warp()].waiting |= 1U << lane.lane;
  release_warp(lane);
}

void Barriers::arrive_at_range(Lane& lane, unsigned first, unsigned count, void* state,
                               emulator::GroupFunction function) {
  lane.state = State::at_range;
  lane.first = first;
  lane.count = std::min(count, static_cast<unsigned>(lanes_.size()) - first);
  lane.posted = state;
  lane.range_function = function;
  ++at_ranges_;
  release_range(lane);
}

void Barriers::end(Lane& lane) {
  lane.state = State::done;
  --alive_;
  Warp& warp = warps_[lane.warp()];
  warp.alive &= ~(1U << lane.lane);
  for (unsigned i = 0; i < kWarpSize && warp.waiting != 0; ++i) {
    if ((warp.waiting >> i & 1U) != 0) release_warp(*lanes_[lane.warp() * kWarpSize + i]);
  }
  for (std::size_t i = 0; i < lanes_.size() && at_ranges_ != 0; ++i) {
    if (lanes_[i]->state != State::at_range) continue;
    release_range(*lanes_[i]);
    if (lanes_[i]->state == State::at_range) i = std::max<std::size_t>(i, lanes_[i]->first + lanes_[i]->count - 1);
  }
  release_block();
}

bool Barriers::release_converged(unsigned warp) {
  const Lanes lanes = lanes_of(warp);
  // The earliest place goes first, since lanes that have taken a branch are likely to come to the later ones too.
  const Lane* earliest = nullptr;
  for (const auto& lane : lanes) {
    if (lane->state == State::converging && (earliest == nullptr || lane->mask < earliest->mask)) earliest = lane.get();
  }
  if (earliest == nullptr) return false;
  unsigned together = 0;
  for (const auto& lane : lanes) {
    if (lane->state == State::converging && lane->mask == earliest->mask) together |= 1U << lane->lane;
  }
  for (const auto& lane : lanes) {
    if ((together >> lane->lane & 1U) == 0) continue;
    lane->mask = together;
    lane->state = State::ready;
  }
  return true;
}

bool Barriers::wake(State from) {
  bool any = false;
  for (const auto& lane : lanes_) {
    if (lane->state != from) continue;
    lane->state = State::ready;
    any = true;
  }
  return any;
}

Barriers::Lanes Barriers::lanes_of(unsigned warp) const {
  const std::size_t first = warp * kWarpSize;
  return lanes_.subspan(first, std::min<std::size_t>(kWarpSize, lanes_.size() - first));
}

void Barriers::release_block() {
  if (at_block_ == 0 || at_block_ != alive_) return;
  at_block_ = 0;
  last_votes_ = std::exchange(votes_, 0);
  wake(State::at_block);
}

void Barriers::release_warp(const Lane& lane) {
  Warp& warp = warps_[lane.warp()];
  const unsigned members = lane.mask & warp.alive;
  if ((warp.waiting & members) != members) return;
  const auto member = [&](unsigned i) {
    return (members >> i & 1U) != 0 ? lanes_[lane.warp() * kWarpSize + i].get() : nullptr;
  };
  std::array<void*, kWarpSize> posted{};
  for (unsigned i = 0; i < kWarpSize; ++i) {
    if (member(i) == nullptr) continue;
    if (member(i)->mask != lane.mask || member(i)->warp_function != lane.warp_function) return;
    posted[i] = member(i)->posted;
  }
  lane.warp_function(posted.data());
  warp.waiting &= ~members;
  for (unsigned i = 0; i < kWarpSize; ++i) {
    if (member(i) != nullptr) member(i)->state = State::ready;
  }
}

void Barriers::release_range(const Lane& lane) {
  const Lanes members = lanes_.subspan(lane.first, lane.count);
  if (at_ranges_ + (lanes_.size() - alive_) < members.size()) return;
  posted_.clear();
  for (const auto& member : members) {
    const bool waits = member->state == State::at_range && member->first == lane.first && member->count == lane.count &&
                       member->range_function == lane.range_function;
    if (!waits && member->state != State::done) return;
    posted_.push_back(waits ? member->posted : nullptr);
  }
  lane.range_function(posted_.data(), lane.count);
  for (const auto& member : members) {
    if (member->state == State::done) continue;
    member->state = State::ready;
    --at_ranges_;
  }
}

}  // namespace shapejit::detail::emulated
