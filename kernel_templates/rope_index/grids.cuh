// The tables of grids. A block of n tokens that uses p positions shifts all behind it in its row by p - n, so the
// shift of any range of blocks is a difference of two prefix sums, and no token is needed for those.
//
// Constants: kClock, kImageFrames, kSplitVideos, kResumeAfterSide.
#pragma once

#include "shapejit/common/scan.cuh"
#include "shapejit/rope_index/abi.cuh"

namespace shapejit::rope {

// Two roundings, in this order, as the models have them.
__device__ __forceinline__ float time_of(u32 frame, float step, bool video, const Grids& grids) {
  const bool scaled = video && (kClock == kSeconds || kClock == kWholeSeconds);
  return static_cast<float>(frame) * step * (scaled ? grids.tokens_per_second : 1.0F);
}

// A block's largest position, less its first, plus one.
__device__ __forceinline__ i64 extent_of(const Entry& entry, bool video, const Grids& grids) {
  const auto last_time = static_cast<i64>(time_of(entry.frames - 1, entry.step, video, grids));
  return larger<i64>(last_time + 1, larger(entry.height, entry.width));
}

__device__ __forceinline__ u64 shift_of(const Entry& entry, bool video, const Grids& grids) {
  if (entry.tokens == 0) return 0;
  return (kResumeAfterSide ? larger(entry.height, entry.width) : extent_of(entry, video, grids)) - i64{entry.tokens};
}

template <class T>
__device__ __forceinline__ T value_in(const Table& table, u32 row, u32 column = 0) {
  return static_cast<const T*>(table.values.data)[row * table.values.stride[0] + column * table.values.stride[1]];
}

struct GivenSizes {
  i64 frames, height, width;
};

template <class T>
__device__ __forceinline__ GivenSizes sizes_as(const Table& table, u32 grid) {
  return {value_in<T>(table, grid, 0), value_in<T>(table, grid, 1), value_in<T>(table, grid, 2)};
}

template <u32 Values>
__device__ __forceinline__ GivenSizes sizes_in(const Table& table, u32 grid, const Carried<Values>& carried) {
  if (Values > 1 && table.values.data == nullptr) {
    const u32* sizes = carried.value + table.carried_at + 3 * grid;
    return {static_cast<int>(sizes[0]), static_cast<int>(sizes[1]), static_cast<int>(sizes[2])};
  }
  return table.element == Element::int32 ? sizes_as<int>(table, grid) : sizes_as<i64>(table, grid);
}

template <u32 Values>
__device__ __forceinline__ float seconds_in(const Table& table, u32 grid, const Carried<Values>& carried) {
  if (grid >= table.count) return 1;
  if (Values > 1 && table.values.data == nullptr) return bit_cast<float>(carried.value[table.carried_at + grid]);
  switch (table.element) {
    case Element::f64: return static_cast<float>(value_in<double>(table, grid));
    case Element::int32: return static_cast<float>(value_in<int>(table, grid));
    case Element::int64: return static_cast<float>(value_in<i64>(table, grid));
    default: return float_at(table.values.data, grid * table.values.stride[0], table.element);
  }
}

template <u32 Values>
__device__ __forceinline__ float step_of(bool video, u32 grid, const Grids& grids, const Carried<Values>& carried) {
  if (!video) return kImageFrames ? 1 : 0;
  if (kClock == kFrames) return 1;
  const float seconds = seconds_in(grids.seconds, grid, carried);
  if (kClock == kWholeSeconds) return seconds < 0 ? ceilf(seconds) : floorf(seconds);
  return kClock == kInterval ? seconds * grids.tokens_per_second : seconds;
}

// All of an entry but its sums.
__device__ __forceinline__ Entry checked_entry(const GivenSizes& given, float step, bool video, const Grids& grids) {
  constexpr i64 kLargestSize = 0x7fffffff;
  constexpr float kLatestTime = 0x1p53F;
  const auto clamped = [](i64 size) { return static_cast<int>(larger(least(size, kLargestSize), -kLargestSize)); };
  Entry entry{};
  entry.frames = clamped(given.frames);
  entry.height = clamped(given.height);
  entry.width = clamped(given.width);
  entry.step = step;
  entry.flaw = Flaw::sizes;
  if (least(entry.frames, least(entry.height, entry.width)) <= 0) return entry;
  if (larger(entry.frames, larger(entry.height, entry.width)) == kLargestSize) return entry;
  const u32 merge = grids.merge, height = entry.height, width = entry.width;
  if (height % merge != 0 || width % merge != 0) return entry;

  entry.height = height / merge;
  entry.width = width / merge;
  if (kSplitVideos && video) entry.frames = 1;
  entry.flaw = fabsf(time_of(entry.frames - 1, step, video, grids)) < kLatestTime ? Flaw::none : Flaw::seconds;
  const u64 area = u64{height / merge} * (width / merge);
  const u64 tokens = area * entry.frames;
  if (entry.flaw == Flaw::none && (area | tokens) >> 32 == 0) entry.tokens = static_cast<u32>(tokens);
  return entry;
}

struct Described {
  Entry entry;
  u64 blocks;
};

struct GridSums {
  u64 shift, blocks;
};

__device__ __forceinline__ GridSums join(const GridSums& left, const GridSums& right) {
  return {left.shift + right.shift, left.blocks + right.blocks};
}

// A block's entry, and the shift of all blocks of its kind before it.
struct Lookup {
  const Entry* entry;
  u64 shift;
};

class Tables {
 public:
  __device__ __forceinline__ Tables(Entry* entries, const Grids& of) : grids(of), entries_(entries) {}

  // All of a grid's entry but its sums, and the number of blocks that it serves.
  template <u32 Values>
  __device__ __forceinline__ Described describe(bool video, u32 grid, const Carried<Values>& carried) const {
    const Table sizes = video ? grids.sizes[1] : grids.sizes[0];
    Described described{{}, 1};
    described.entry.flaw = Flaw::missing;
    if (grid < sizes.count) {
      const GivenSizes given = sizes_in(sizes, grid, carried);
      described.entry = checked_entry(given, step_of(video, grid, grids, carried), video, grids);
      if (kSplitVideos && video && described.entry.flaw == Flaw::none) described.blocks = given.frames;
    }
    return described;
  }

  // By a warp or a block, as scan_items says. `source` describes a grid.
  template <u32 Threads, u32 PerThread, class Source>
  __device__ __forceinline__ void fill(bool video, Source source) const {
    const u32 count = video ? grids.sizes[1].count : grids.sizes[0].count;
    Entry* entries = table(video);
    const auto enter = [&](u32 grid) {
      const Described described = source(grid);
      entries[grid] = described.entry;
      return GridSums{described.blocks * shift_of(described.entry, video, grids), described.blocks};
    };
    scan_items<Threads, PerThread>(count + 1, enter, [&](u32 grid, const GridSums& before) {
      entries[grid].shift = before.shift;
      if (kSplitVideos) entries[grid].first_block = before.blocks;
    });
  }

  // `block` counts those of its kind through the batch. Past the last grid it gives the table's closing entry.
  __device__ __forceinline__ Lookup find(bool video, u32 block) const {
    const Entry* entries = table(video);
    const u32 last = least(block, video ? grids.sizes[1].count : grids.sizes[0].count);
    return kSplitVideos && video ? find_frame(entries, last, block) : Lookup{entries + last, entries[last].shift};
  }

  __device__ __forceinline__ Entry* table(bool video) const {
    return entries_ + (video ? grids.sizes[0].count + 1 : 0);
  }

  const Grids& grids;

 private:
  // Bisects the videos up to `last` for the one that has this frame.
  __device__ __forceinline__ Lookup find_frame(const Entry* entries, u32 last, u32 block) const {
    for (u32 first = 0; first < last;) {
      const u32 middle = last - (last - first) / 2;
      if (entries[middle].first_block <= block) {
        first = middle;
      } else {
        last = middle - 1;
      }
    }
    const Entry& entry = entries[last];
    return {&entry, entry.shift + (block - entry.first_block) * shift_of(entry, true, grids)};
  }

  Entry* entries_;
};

}  // namespace shapejit::rope
