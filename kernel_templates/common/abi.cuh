// Plain structs that the host fills and kernels read. Both sides compile this file, so it includes nothing.
#pragma once

// Marks a function that both sides call.
#ifdef __CUDACC__
#define SHAPEJIT_BOTH_SIDES __device__ constexpr
#else
#define SHAPEJIT_BOTH_SIDES constexpr
#endif

namespace shapejit::abi {

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned int;

// The value of a size constant that is left to the launch.
inline constexpr i64 kDynamic = -1;

// The type of a short list's elements, which is left to the launch since it is not worth a kernel of its own.
enum class Element : int { f32, bf16, f16, f64, int32, int64, boolean };

// A strided three-dimensional array. Strides count elements.
struct View {
  void* data;
  i64 size[3];
  i64 stride[3];
};

// What a kernel may assume about a View, from most to least.
inline constexpr int kDense = 0;    // contiguous, and aligned as below
inline constexpr int kAligned = 1;  // every innermost row is whole 16-byte chunks, contiguous and 16-byte aligned
inline constexpr int kStrided = 2;  // nothing

// What a kernel found wrong with its input. It lives in host memory, and belongs to a stream.
struct Status {
  u64 reporter;  // zero while nothing is wrong
  i64 detail[7];
};

struct StatusRef {
  Status* status;
  u64 reporter;  // tells the host how to put the details into words
};

inline constexpr int kMaxRanks = 64;
inline constexpr int kMaxParts = 32;
inline constexpr int kMaxTeamBlocks = 128;

// The start of each rank's heap. Two sets of slots follow it, one slot per sender in each.
struct alignas(256) HeapHeader {
  alignas(128) u64 calls;  // high half: exchanges finished here; low half: blocks that have left the current one
  alignas(128) u64 fault;  // a packed Fault; any rank may write it
  alignas(128) u64 flags[2][kMaxRanks][kMaxParts];  // epoch << 32 | signature
};

// Kernels take Peers<rank count>, which is a prefix of the host's Peers<kMaxRanks>.
template <int Ranks>
struct Peers {
  u64* status;  // host memory, so that the next call sees a fault without waiting for the GPU
  u64 timeout_ns;
  u32 slot_bytes;
  int rank;
  HeapHeader* heap[Ranks];
};

// Over NCCL a kernel runs twice for each exchange, and the data crosses in between.
enum class Phase : u32 { whole, send, receive };

// The piece of its payload that each rank sends to all in one exchange.
struct Message {
  i64 first_byte;
  u32 bytes;
  u32 signature;  // a non-zero hash of all that the ranks must agree on
  Phase phase = Phase::whole;
};

// A message travels in parts with a flag each, so that several blocks can send it.
inline constexpr u32 kPartBytes = 8192;

// A fault packs into one word: its kind, the rank that it names, and the rank that found it.
inline constexpr u64 kFaultTimeout = 1;
inline constexpr u64 kFaultMismatch = 2;
inline constexpr u64 kFaultRelay = 3;  // found by the host, which keeps the details
inline constexpr int kFaultCulpritShift = 8;
inline constexpr int kFaultFinderShift = 16;

SHAPEJIT_BOTH_SIDES u64 fault_of(u64 kind, u32 culprit, u32 finder) {
  return kind | culprit << kFaultCulpritShift | finder << kFaultFinderShift;
}

// What users' kernels know of their group. It follows the slots in each rank's heap, and the shared bytes follow it.
struct alignas(256) TeamTable {
  Peers<kMaxRanks> peers;
  u64 offset;  // of this table in a heap
  int ranks;
  alignas(128) u64 arrivals[kMaxTeamBlocks][kMaxRanks];  // the barriers that each block of each rank has reached
};

// A rank's exchanges over NCCL, in host memory so that its watchdog can follow them.
struct RelayBoard {
  u64 fault;
  u64 opened, closed;      // exchanges so far
  u64 aborting;            // set by the watchdog just before it aborts the communicator
  u64 headers[kMaxRanks];  // each rank's latest: the exchange's number << 32 | signature
};

// What the relay's kernel does, before, between and after NCCL's two rounds.
inline constexpr u32 kRelayOpen = 1;
inline constexpr u32 kRelayCompare = 2;
inline constexpr u32 kRelayClose = 4;

}  // namespace shapejit::abi
