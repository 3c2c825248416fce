// How a message is cut up, and the flags that go with it. Both sides compile this file, after common/abi.cuh.
#pragma once

namespace shapejit::abi {

// What one launch exchanges, in `parts` that go to every rank. A slot has `places` for them, which they take in turn.
struct Flow : Message {
  u32 part_bytes = 0, parts = 1, places = 1;
  u32 lag = 0;  // in a pipeline, the job that sends part n receives part n - lag
};

SHAPEJIT_BOTH_SIDES u32 most_places(int ranks) { return 1024 / ranks; }

// How a group of so many ranks lays out HeapHeader::flags.
template <int Ranks>
struct Flags {
  u64 filled[2][most_places(Ranks) * Ranks];  // by place, then by sender: epoch << 32 | the lap's signature
  u64 drained[most_places(Ranks) * Ranks];    // by place, then by receiver: the lap that may fill it, or 0
};

static_assert(sizeof(Flags<kMaxRanks>) <= sizeof(HeapHeader::flags));

// A pipeline's block has so many threads beyond those that move data.
inline constexpr int kSignalThreads = 32;

}  // namespace shapejit::abi
