// Runs one block at a time on the calling OS thread, with a fiber for each of its threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "common/emulator/runtime.hpp"
#include "device/emulator/signals.hpp"

namespace shapejit::detail::emulated {

// Blocks start in ascending order, and this many run at once, each on an OS thread.
inline constexpr int kMultiprocessors = 4;

// Those that other work leaves to a launch. Tests lower it.
inline std::atomic<int> free_multiprocessors = kMultiprocessors;

// What the blocks of a launch share. While it lives, their threads' faults are caught.
struct Grid {
  explicit Grid(bool is_cooperative);

  FaultHandlers handlers;
  bool cooperative;                         // so all of them run at once
  std::atomic<bool> abandoned = false;      // blocks that wait give up
  std::atomic<std::uint64_t> arrivals = 0;  // of blocks, at all of the grid's barriers so far
};

struct Block {
  emulator::RunThread run;
  void* const* arguments;
  emulator::Index3 index, size, grid_size;
  void* shared;
  bool reversed;  // runs the last thread first, which exposes barriers that the usual order happens not to need
  Grid* grid;
};

// Why a block did not come to its end.
struct Stop {
  emulator::Failure failure = emulator::Failure::fault;
  std::optional<emulator::Index3> thread{};  // none if they wait for each other at different barriers
  std::string words{};
  const void* address = nullptr;  // of an illegal access
};

std::optional<Stop> run_block(const Block& block);

}  // namespace shapejit::detail::emulated
