// NCCL, opened on first use.
#pragma once

#include "device/context.hpp"
#include "device/cuda/driver.hpp"

namespace shapejit::detail::cuda {

// Its version and path. Throws if it is missing.
std::string describe_nccl();

Invitation invite(const ContextRef& context, int rank);
std::shared_ptr<Communicator> connect(const ContextRef& context, const Invitation& invitation, int rank, int size,
                                      Seconds patience);

// A communicator of the host's.
struct Borrowed {
  explicit Borrowed(ncclComm* of);

  [[nodiscard]] AllGather all_gather(const std::shared_ptr<Context>& context) const;

  ncclComm* communicator;
  int rank = 0, size = 0, device = 0;
};

}  // namespace shapejit::detail::cuda
