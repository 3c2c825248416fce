// Stands for <cooperative_groups.h> and its reduce.h, scan.h and memcpy_async.h, which have no host side.
#pragma once

#include "shapejit/common/emulator/library/integers.hpp"
#include "shapejit/common/emulator/library/team.hpp"

namespace cooperative_groups {
namespace details {
using namespace shapejit::emulator;
}

class thread_group {
 public:
  explicit thread_group(details::Team members) : team(members) {}

  unsigned thread_rank() const { return team.rank(); }
  unsigned num_threads() const { return team.count; }
  unsigned size() const { return team.count; }
  void sync() const { team.mask == 0 && team.count == details::count_of(blockDim) ? __syncthreads() : team.sync(); }

  details::Team team;
};

struct thread_block : thread_group {
  struct arrival_token {};

  thread_block() : thread_group(details::Team::of_block()) {}

  static unsigned thread_rank() { return details::rank_in_block(); }
  static unsigned num_threads() { return details::count_of(blockDim); }
  static unsigned size() { return num_threads(); }
  static void sync() { __syncthreads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
  static arrival_token barrier_arrive() { return {}; }
  static void barrier_wait(arrival_token&&) { sync(); }
};

struct grid_group {
  static bool is_valid() { return true; }
  static unsigned long long block_rank() { return details::flat(blockIdx, gridDim); }
  static unsigned long long num_blocks() { return 1ULL * gridDim.x * gridDim.y * gridDim.z; }
  static unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
  static unsigned long long num_threads() { return num_blocks() * thread_block::size(); }
  static unsigned long long size() { return num_threads(); }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
  static dim3 dim_threads() { return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z}; }
  static dim3 thread_index() {
    return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
            blockIdx.z * blockDim.z + threadIdx.z};
  }

  static void sync() {
    details::Thread* thread = details::self;
    __syncthreads();
    if (thread_block::thread_rank() == 0) thread->runtime->sync_grid(thread);
    details::self = thread;
    __syncthreads();
  }
};

// Some of a parent's threads. Tiles are such groups too.
class coalesced_group : public thread_group {
 public:
  coalesced_group(details::Team members, unsigned rank, unsigned siblings)
      : thread_group(members), rank_(rank), siblings_(siblings) {}

  unsigned meta_group_rank() const { return rank_; }
  unsigned meta_group_size() const { return siblings_; }

  template <class T>
  T shfl(T value, unsigned source) const {
    return team.take(value, source % size());
  }
  template <class T>
  T shfl_up(T value, unsigned distance) const {
    return team.take(value, thread_rank() - distance);
  }
  template <class T>
  T shfl_down(T value, unsigned distance) const {
    return team.take(value, thread_rank() + distance);
  }
  template <class T>
  T shfl_xor(T value, unsigned distance) const {
    return team.take(value, thread_rank() ^ distance);
  }

  int any(int vote) const {
    return team.scan(vote != 0, [](bool a, bool b) { return a || b; }).total;
  }
  int all(int vote) const { return !any(vote == 0); }
  unsigned ballot(int vote) const { return by_rank(__ballot_sync(team.mask, vote)); }
  template <class T>
  unsigned match_any(T value) const {
    return by_rank(__match_any_sync(team.mask, value));
  }
  template <class T>
  unsigned match_all(T value, int& matched) const {
    return by_rank(__match_all_sync(team.mask, value, &matched));
  }

 private:
  unsigned by_rank(unsigned lanes) const {
    unsigned ranks = 0;
    for (unsigned i = 0; i < size(); ++i) ranks |= (lanes >> __fns(team.mask, 0, i + 1) & 1) << i;
    return ranks;
  }

  unsigned rank_, siblings_;
};

template <unsigned Size, class Parent = void>
struct thread_block_tile : coalesced_group {
  static_assert(Size != 0 && Size <= 1024 && (Size & (Size - 1)) == 0, "a tile's size is a power of two, up to 1024");

  explicit thread_block_tile(const coalesced_group& group) : coalesced_group(group) {}
  template <class Other>
  thread_block_tile(const thread_block_tile<Size, Other>& other) : coalesced_group(other) {}

  static constexpr unsigned num_threads() { return Size; }
  static constexpr unsigned size() { return Size; }
};

template <unsigned MostThreads = 1024>
struct block_tile_memory {};

inline thread_block this_thread_block() { return {}; }
template <unsigned MostThreads>
thread_block this_thread_block(block_tile_memory<MostThreads>&) {
  return {};
}
inline grid_group this_grid() { return {}; }
inline coalesced_group coalesced_threads(unsigned line = __builtin_LINE()) {
  return {details::Team::of_lanes(__activemask(line)), 0, 1};
}

inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
  const unsigned rank = parent.thread_rank() / size, siblings = (parent.size() + size - 1) / size;
  if (parent.team.mask == 0) return {details::Team::of_size(size), rank, siblings};
  unsigned lanes = 0;
  for (unsigned i = rank * size; i < min((rank + 1) * size, parent.size()); ++i)
    lanes |= 1U << __fns(parent.team.mask, 0, i + 1);
  return {details::Team::of_lanes(lanes), rank, siblings};
}

template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size, Parent>(tiled_partition(parent, Size));
}

inline thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }

template <class Label>
coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  const unsigned lanes = __match_any_sync(parent.team.mask, label);
  const unsigned leader = __ffs(lanes) - 1, leaders = __ballot_sync(parent.team.mask, details::self->lane == leader);
  return coalesced_group(details::Team::of_lanes(lanes), __popc(leaders & ((1U << leader) - 1)), __popc(leaders));
}

inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
  return {labeled_partition(parent, side).team, side, 2};
}

// clang-format off
template <class Group> void sync(const Group& group) { group.sync(); }
template <class Group> void synchronize(const Group& group) { group.sync(); }
template <class Group> auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> auto group_size(const Group& group) { return group.size(); }

template <class T> struct plus { T operator()(T a, T b) const { return a + b; } };
template <class T> struct less { T operator()(T a, T b) const { return b < a ? b : a; } };
template <class T> struct greater { T operator()(T a, T b) const { return a < b ? b : a; } };
template <class T> struct bit_and { T operator()(T a, T b) const { return a & b; } };
template <class T> struct bit_or { T operator()(T a, T b) const { return a | b; } };
template <class T> struct bit_xor { T operator()(T a, T b) const { return a ^ b; } };
// clang-format on

template <class T, class Combine>
T reduce(const coalesced_group& group, T value, Combine combine) {
  return group.team.scan(value, combine).total;
}

template <class T, class Combine = plus<T>>
T inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  return group.team.scan(value, combine).through;
}

template <class T, class Combine = plus<T>>
T exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  const T before = group.team.scan(value, combine).before;
  return group.thread_rank() == 0 ? T{} : before;
}

template <class Work, class... Arguments>
void invoke_one(const thread_group& group, Work work, Arguments&&... arguments) {
  if (group.thread_rank() == 0) work(static_cast<Arguments&&>(arguments)...);
}

template <class Work, class... Arguments>
auto invoke_one_broadcast(const coalesced_group& group, Work work, Arguments&&... arguments) {
  decltype(work(static_cast<Arguments&&>(arguments)...)) result{};
  if (group.thread_rank() == 0) result = work(static_cast<Arguments&&>(arguments)...);
  return group.shfl(result, 0);
}

// Each thread copies its share at once, so a missing wait() shows as a missing barrier does.
inline void memcpy_async(const thread_group& group, void* to, const void* from, size_t bytes) {
  for (size_t i = group.thread_rank(); i < bytes; i += group.size())
    static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
}

template <class T>
void memcpy_async(const thread_group& group, T* to, size_t room, const T* from, size_t count) {
  memcpy_async(group, to, from, min(room, count) * sizeof(T));
}

inline void wait(const thread_group& group) { group.sync(); }
template <unsigned Pending>
void wait_prior(const thread_group& group) {
  group.sync();
}

}  // namespace cooperative_groups
