// The emulator's context, and the parts of it that have sources of their own.
#pragma once

#include "device/context.hpp"

namespace shapejit::detail::emulated {

inline constexpr std::size_t kSharedBytesPerBlock = 227 << 10;
inline constexpr std::size_t kStaticSharedBytes = 48 << 10;

std::shared_ptr<Context> make_context();

std::shared_ptr<const Function> load_function(const Binary& binary);

// The twin of cuBLASLt's product. It refuses the layouts that cuBLASLt would.
void matmul(const Matmul& product);

// NCCL's twin, over POSIX shared memory. Like NCCL it has no timeout; what NCCL leaves undefined, it reports.
Invitation invite();
std::shared_ptr<Communicator> connect(const Invitation& invitation, int rank, int size, Seconds patience);

}  // namespace shapejit::detail::emulated
