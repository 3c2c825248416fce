// Keeps each object that scores above a threshold and conflicts with none that is kept before it. One block walks the
// order, 32 places at a time, with a team of threads for each. Bound by latency: a read from the L2 for each 32.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/lists.cuh"

using namespace shapejit;

constexpr u32 kTeam = kThreads / 32;

struct Candidate {
  u32 conflicts;  // with the earlier ones of its 32
  bool open;
};

// A lane for each. Every round settles at least one more, and it takes a chain of conflicts to need many.
__device__ __forceinline__ u32 choose(const Candidate own) {
  u32 chosen = 0, before;
  do {
    before = chosen;
    chosen = __ballot_sync(~0U, own.open && (own.conflicts & before) == 0);
  } while (chosen != before);
  return chosen;
}

__global__ void __launch_bounds__(kThreads) greedy(const List keep, const Sorting sorting, const float threshold) {
  __shared__ u32 kept[kMostSorted / 32];
  __shared__ Candidate candidates[32];
  const u32 count = sorting.count, words = ceil_div(count, 32U);
  const u32 team = threadIdx.x / kTeam, member = threadIdx.x % kTeam;
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 word = 0; word < words; ++word) {
    const bool exists = word * 32 + team < count;
    const u32 place = least(word * 32 + team, count - 1);
    const u32* row = sorting.cleared + u64{place} * words;
    const Sorted own = sorting.order[place];
    const u32 nearest = row[word];
    u32 beaten_by = 0;
#pragma unroll 8
    for (u32 each = member; each < word; each += kTeam) beaten_by |= row[each] & kept[each];
    const u32 in_team = (__ballot_sync(~0U, beaten_by != 0) >> threadIdx.x % 32) & ((1U << kTeam) - 1);
    if (member == 0) candidates[team] = {nearest, exists && in_team == 0 && own.score > threshold};
    __syncthreads();
    const u32 chosen = choose(candidates[threadIdx.x % 32]);
    if (threadIdx.x == 0) kept[word] = chosen;
    if (member == 0 && exists) entry<bool>(keep, own.object) = (chosen >> team & 1) != 0;
    __syncthreads();
  }
}
