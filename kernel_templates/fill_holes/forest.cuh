// Disjoint sets that many threads unite at once, in shared or global memory. No thread waits for another.
#pragma once

#include "shapejit/common/types.cuh"

namespace shapejit {

// A node's label is its parent, which has a lower number; or for a root, kRoot plus the area of its set so far.
class Forest {
 public:
  // The root of every set that is known from the start to be too large.
  static constexpr u32 kLarge = 0;

  __device__ __forceinline__ explicit Forest(u32* labels) : labels_(labels) {}

  __device__ __forceinline__ void start_large() const { labels_[kLarge] = ~0U; }
  __device__ __forceinline__ void start(u32 node, bool large) const { labels_[node] = large ? kLarge : kRoot; }

  // Only while no area has been added.
  __device__ __forceinline__ void unite(u32 a, u32 b) const {
    do {
      a = root_of(a);
      b = root_of(b);
    } while (a != b && atomicCAS(labels_ + larger(a, b), kRoot, least(a, b)) != kRoot);
  }

  // A set that is past the limit needs no more, which spares the large ones a queue of atomics.
  __device__ __forceinline__ void add_area(u32 node, u32 area, u32 limit) const {
    const u32 root = root_of(node);
    if (label(root) - kRoot <= limit) atomicAdd(labels_ + root, area);
  }

  __device__ __forceinline__ u32 area_of(u32 node) const { return label(root_of(node)) - kRoot; }

 private:
  static constexpr u32 kRoot = 1U << 31;

  __device__ __forceinline__ volatile u32& label(u32 node) const { return labels_[node]; }

  // Each node on the way is handed to its grandparent. Threads may race for that, since any ancestor will do.
  __device__ __forceinline__ u32 root_of(u32 node) const {
    for (u32 parent = label(node); parent < kRoot;) {
      const u32 grandparent = label(parent);
      if (grandparent < kRoot) label(node) = grandparent;
      node = parent;
      parent = grandparent;
    }
    return node;
  }

  u32* labels_;
};

}  // namespace shapejit
