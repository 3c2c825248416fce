// Point-to-point transfers between ranks that share no memory: NCCL, or its emulated twin.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "shapejit/tensor.hpp"

namespace shapejit::detail {

// What rank 0 gives the others so that they can find it.
using Invitation = std::array<std::byte, 128>;

struct Transfer {
  void* data;
  std::size_t bytes;
  int peer;
};

// One thread at a time transfers. Another may call the rest meanwhile.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // Queues all as one round. A send and its receive must have the same size, and only `abort` ends a wait for either.
  // False if they could not be queued.
  virtual bool transfer(std::span<const Transfer> sends, std::span<const Transfer> receives, Stream stream) = 0;

  // What went wrong, if anything has.
  virtual std::optional<std::string> trouble() = 0;

  // Either is the last call that does anything. Both wait for graphs that hold transfers to be destroyed.
  virtual void finish() noexcept = 0;
  virtual void abort() noexcept = 0;
};

}  // namespace shapejit::detail
