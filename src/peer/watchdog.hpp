// Gives NCCL the timeout that it lacks: a thread follows a rank's exchanges, and aborts the communicator once one
// fails.
#pragma once

#include <future>
#include <memory>
#include <string>

#include "common/abi.cuh"
#include "device/context.hpp"

namespace shapejit::detail {

struct Watched {
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<abi::RelayBoard> board;
  Memory buffers;  // kept for as long as the communicator may touch them
  int rank, size;
  Seconds timeout;
};

class Watchdog {
 public:
  explicit Watchdog(Watched watched);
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
