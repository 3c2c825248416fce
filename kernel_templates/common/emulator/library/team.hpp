// Some threads of a block that work together: what cooperative groups and CUB are both made of.
#pragma once

#include "shapejit/common/emulator/library/warp.hpp"

namespace shapejit::emulator {

inline unsigned count_of(Index3 size) { return size.x * size.y * size.z; }
inline unsigned long long flat(Index3 index, Index3 size) {
  return index.x + size.x * (index.y + 1ULL * size.y * index.z);
}
inline unsigned rank_in_block() { return flat(threadIdx, blockDim); }

template <class T>
struct Scanned {
  T before;   // of the lower ranks; rank 0 gets its own value
  T through;  // with its own
  T total;
};

// The lanes of a mask, or else `count` threads from `first` on.
struct Team {
  unsigned mask, first, count;

  static Team of_lanes(unsigned lanes) { return {lanes, 0, static_cast<unsigned>(__popc(lanes))}; }
  static Team of_block() { return {0, 0, count_of(blockDim)}; }

  // This thread's, when the block is cut into teams of `size`.
  static Team of_size(unsigned size) {
    if (size > warpSize) return {0, rank_in_block() / size * size, size};
    return of_lanes(~0U >> (warpSize - size) << self->lane / size * size);
  }

  unsigned rank() const { return mask != 0 ? __popc(mask & ((1U << self->lane) - 1)) : rank_in_block() - first; }

  // Waits for the team, then runs `Work` once, on all its states by rank. A thread that has ended has none.
  template <GroupFunction Work>
  void meet(void* state) const {
    if (mask == 0) {
      Thread* thread = self;
      thread->runtime->across_threads(thread, first, count, state, Work);
      self = thread;
      return;
    }
    struct Lane {
      unsigned mask;
      void* state;
    } mine{mask, state};
    across_warp(mask, &mine, [](void* const* lanes) {
      void* states[warpSize];
      unsigned members = 0, ranks = 0;
      for (int i = 0; members == 0; ++i) members = lanes[i] != nullptr ? static_cast<Lane*>(lanes[i])->mask : 0;
      for (int i = 0; i < warpSize; ++i) {
        if ((members >> i & 1) != 0)
          states[ranks++] = lanes[i] != nullptr ? static_cast<Lane*>(lanes[i])->state : nullptr;
      }
      Work(states, ranks);
    });
  }

  void sync() const { mask != 0 ? __syncwarp(mask) : meet<do_nothing>(nullptr); }

  // The value of rank `source`, or this thread's own if there is no such rank.
  template <class T>
  T take(const T& value, unsigned source) const {
    Taking<T> mine{value, value, source};
    meet<Taking<T>::run>(&mine);
    return mine.taken;
  }

  // Combines in the order of the ranks. Those from `valid` on add nothing, and one that `starts` forgets all before it.
  template <class T, class Combine>
  Scanned<T> scan(const T& value, Combine combine, unsigned valid = ~0U, bool starts = false) const {
    Scanning<T, Combine> mine{{value, value, value}, combine, valid, starts};
    meet<Scanning<T, Combine>::run>(&mine);
    return mine.result;
  }

 private:
  static void do_nothing(void* const*, unsigned) {}

  template <class T>
  struct Taking {
    T given, taken;
    unsigned source;

    static void run(void* const* states, unsigned count) {
      for (unsigned i = 0; i < count; ++i) {
        auto* it = static_cast<Taking*>(states[i]);
        if (it != nullptr && it->source < count && states[it->source] != nullptr)
          it->taken = static_cast<Taking*>(states[it->source])->given;
      }
    }
  };

  template <class T, class Combine>
  struct Scanning {
    Scanned<T> result;  // its total is that of the thread's segment
    Combine combine;
    unsigned valid;
    bool starts;

    static void run(void* const* states, unsigned count) {
      Scanning* last = nullptr;
      for (unsigned i = 0; i < count; ++i) {
        auto* it = static_cast<Scanning*>(states[i]);
        if (it == nullptr) continue;
        if (last != nullptr && !it->starts) {
          Scanned<T>& own = it->result;
          own.before = last->result.through;
          own.through = i < it->valid ? T(it->combine(own.before, own.through)) : own.before;
        }
        last = it;
      }
      last = nullptr;
      for (unsigned i = count; i-- > 0;) {
        auto* it = static_cast<Scanning*>(states[i]);
        if (it == nullptr) continue;
        it->result.total = last == nullptr || last->starts ? it->result.through : last->result.total;
        last = it;
      }
    }
  };
};

}  // namespace shapejit::emulator
