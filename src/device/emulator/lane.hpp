// One emulated thread, and what it waits for.
#pragma once

#include <cstdint>

#include "common/emulator/runtime.hpp"
#include "device/emulator/fiber.hpp"

namespace shapejit::detail::emulated {

inline constexpr unsigned kWarpSize = 32;

struct Lane : emulator::Thread {
  enum class State : std::uint8_t { ready, paused, converging, at_warp, at_range, at_block, done };

  Lane(unsigned its_number, std::function<void(Lane&)> body)
      : Thread(), number(its_number), fiber([this, run = std::move(body)] { run(*this); }) {
    lane = static_cast<int>(number % kWarpSize);
  }

  [[nodiscard]] unsigned warp() const { return number / kWarpSize; }

  unsigned number;
  State state = State::done;
  unsigned mask = 0;              // the lanes that it waits for; while it converges, its place
  unsigned first = 0, count = 0;  // the range of threads that it waits for
  void* posted = nullptr;
  emulator::WarpFunction warp_function = nullptr;
  emulator::GroupFunction range_function = nullptr;
  Fiber fiber;
};

}  // namespace shapejit::detail::emulated
