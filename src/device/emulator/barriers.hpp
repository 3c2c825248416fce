// Decides when the threads of a block that wait for each other may go on.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "device/emulator/lane.hpp"

namespace shapejit::detail::emulated {

// A thread says here what it waits for, and leaves its fiber. It is ready again once the others have come or ended.
class Barriers {
 public:
  using Lanes = std::span<const std::unique_ptr<Lane>>;

  Barriers() = default;
  explicit Barriers(Lanes lanes);

  void arrive_at_block(Lane& lane, bool vote);
  void arrive_at_warp(Lane& lane, unsigned mask, void* state, emulator::WarpFunction function);
  void arrive_at_range(Lane& lane, unsigned first, unsigned count, void* state, emulator::GroupFunction function);
  void end(Lane& lane);

  // For a warp in which no lane is ready. Gives each converging lane the mask of those at its place.
  bool release_converged(unsigned warp);
  bool wake(Lane::State from);

  [[nodiscard]] Lanes lanes_of(unsigned warp) const;
  [[nodiscard]] unsigned alive() const { return alive_; }
  [[nodiscard]] int last_votes() const { return last_votes_; }

 private:
  struct Warp {
    unsigned alive = 0;
    unsigned waiting = 0;
  };

  void release_block();
  void release_warp(const Lane& lane);
  void release_range(const Lane& lane);

  Lanes lanes_;
  std::array<Warp, kWarpSize> warps_{};
  std::vector<void*> posted_;
  unsigned alive_ = 0, at_block_ = 0, at_ranges_ = 0;
  int votes_ = 0, last_votes_ = 0;
};

}  // namespace shapejit::detail::emulated
