// Gives NCCL the timeout that it lacks: a thread follows a rank's exchanges, and aborts the communicator once one
// fails.
#pragma once

#include <future>
#include <memory>
#include <string>

#include "common/abi.cuh"
#include "device/context.hpp"

namespace shapejit::detail {

class Watchdog {
 public:
  // It keeps `buffers` for as long as the communicator may touch them.
  Watchdog(std::shared_ptr<Communicator> communicator, std::shared_ptr<abi::RelayBoard> board, Memory buffers, int rank,
           int size, Seconds timeout);
  ~Watchdog();

  void set_timeout(Seconds timeout);

  // Fails the group because a transfer could not be queued.
  void give_up();

  // The words for a fault of kind abi::kFaultRelay.
  [[nodiscard]] std::string cause() const;

 private:
  struct Watch;

  std::shared_ptr<Watch> watch_;
  std::future<void> ended_;
};

}  // namespace shapejit::detail
