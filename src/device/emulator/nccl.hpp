// NCCL's twin, over POSIX shared memory. Like NCCL it has no timeout; what NCCL leaves undefined, it reports.
#pragma once

#include <memory>

#include "device/communicator.hpp"
#include "shapejit/options.hpp"

namespace shapejit::detail::emulated {

Invitation invite();
std::unique_ptr<Communicator> connect(const Invitation& invitation, int rank, int size, Seconds patience);

}  // namespace shapejit::detail::emulated
