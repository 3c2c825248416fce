// Finding one mask's small components, and writing their pixels.
//
// Pixels in neighbouring columns of a cell always touch. So a run, which is a stretch of columns that each have a
// pixel, is connected, and runs are the nodes of the forest. Two of them never start in the same pair of columns, which
// gives each a label of its own without counting them. A run that alone is too large starts in the large set, so the
// inside of a smooth mask makes no chains.
#pragma once

#include "shapejit/fill_holes/forest.cuh"
#include "shapejit/fill_holes/masks.cuh"

namespace shapejit {

inline constexpr u32 kBackground = 0, kForeground = 1;

__device__ __forceinline__ Cell unpack(const PackedCell& packed, u32 side) {
  const Chunk pairs = load_chunk(&packed);
  u32 rows[2] = {};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const u32 nibbles = pairs.word[i / 2] >> (side * 8 + i % 2 * 4) & 0x000f000f;
    rows[i % 2] |= ((nibbles | nibbles >> 12) & 0xff) << i / 2 * 8;
  }
  return {rows[0], rows[1]};
}

__device__ __forceinline__ u32 columns_of(const Cell& cell) { return cell.top | cell.bottom; }
__device__ __forceinline__ u32 pixels_in(const Cell& cell, u32 columns = ~0U) {
  return __popc(cell.top & columns) + __popc(cell.bottom & columns);
}
__device__ __forceinline__ u32 first_of(u32 columns) { return __ffs(columns) - 1; }

// The columns from the first of `some` to the end of its run.
__device__ __forceinline__ u32 rest_of_run(u32 columns, u32 some) { return columns & ~(columns + (some & -some)); }

template <class Visit>
__device__ __forceinline__ void for_runs(const Cell& cell, Visit visit) {
#pragma unroll 1
  for (u32 rest = columns_of(cell); rest != 0;) {
    const u32 run = rest_of_run(rest, rest);
    rest ^= run;
    visit(run);
  }
}

class Phases {
 public:
  // `packed` has all masks' cells, and `own` is this mask's alone.
  __device__ __forceinline__ Phases(const Masks& out, u64 mask, const PackedCell* packed, const Labelling& own,
                                    u32 max_area)
      : out_(out),
        mask_(mask),
        grid_(grid_of(out)),
        packed_(packed + mask * grid_.cells),
        cells_(own.cells),
        foreground_(own.foreground),
        forest_(own.labels),
        max_area_(max_area) {}

  __device__ __forceinline__ void run(u32 side, u32 phase, u32 at) const {
    const u32 limit = side == kBackground ? max_area_ : least(max_area_, *foreground_ / 2);
    if (phase == 0) start(side, at, limit);
    if (phase == 1) connect(at);
    if (phase == 2) measure(at, limit);
    if (phase == 3) rewrite(side, at, limit);
  }

 private:
  __device__ __forceinline__ u32 node(u32 at, u32 first_column) const {
    return 1 + first_column / 2 * grid_.cells + at;
  }

  // Of the run that holds this column.
  __device__ __forceinline__ u32 node_around(u32 at, u32 column) const {
    return node(at, 32 - __clz(~columns_of(cells_[at]) & ((1U << column) - 1)));
  }

  __device__ __forceinline__ void start(u32 side, u32 at, u32 limit) const {
    if (side == kBackground) cells_[at] = unpack(packed_[at], kBackground);
    if (side == kBackground && at == 0) {
      forest_.start_large();
      *foreground_ = 0;
    }
    const Cell cell = cells_[at];
    for_runs(cell, [&](u32 run) { forest_.start(node(at, first_of(run)), pixels_in(cell, run) > limit); });
  }

  // To the runs on the left, and to those of the three cells above.
  __device__ __forceinline__ void connect(u32 at) const {
    const Cell cell = cells_[at];
    const u32 place = at % grid_.across, up = at - grid_.across;
    const bool has_left = place > 0, has_right = place + 1 < grid_.across, has_up = at >= grid_.across;
    const Cell above = has_up ? cells_[up] : Cell{};
    const u32 left = has_left ? columns_of(cells_[at - 1]) >> 31 : 0;
    const u32 up_left = has_up && has_left ? cells_[up - 1].bottom >> 31 : 0;
    const u32 up_right = has_up && has_right ? cells_[up + 1].bottom << 31 : 0;

    for_runs(cell, [&](u32 run) {
      const u32 own = node(at, first_of(run)), top = cell.top & run;
      if ((run & left) != 0) forest_.unite(own, node_around(at - 1, 31));
      // A pixel straight above touches the one at the corner, and so stands for it.
      if ((top & up_left & ~above.bottom) != 0) forest_.unite(own, node_around(up - 1, 31));
      if ((top & up_right & ~above.bottom) != 0) forest_.unite(own, node(up + 1, 0));
#pragma unroll 1
      for (u32 touched = (top | top << 1 | top >> 1) & above.bottom; touched != 0;) {
        forest_.unite(own, node_around(up, first_of(touched)));
        touched &= ~rest_of_run(columns_of(above), touched);
      }
    });
  }

  __device__ __forceinline__ void measure(u32 at, u32 limit) const {
    const Cell cell = cells_[at];
    for_runs(cell, [&](u32 run) { forest_.add_area(node(at, first_of(run)), pixels_in(cell, run), limit); });
  }

  // After the background, this also makes the cell that of the foreground.
  __device__ __forceinline__ void rewrite(u32 side, u32 at, u32 limit) const {
    const Cell cell = cells_[at], inside = side == kBackground ? unpack(packed_[at], kForeground) : Cell{};
    u32 small = 0;
    for_runs(cell, [&](u32 run) { small |= forest_.area_of(node(at, first_of(run))) <= limit ? run : 0; });

    const T logit(side == kBackground ? kFilledLogit : -kFilledLogit);
    write(at, 0, cell.top & small, logit);
    write(at, 1, cell.bottom & small, logit);
    if (side == kForeground) return;

    const Cell filled{inside.top | (cell.top & small), inside.bottom | (cell.bottom & small)};
    cells_[at] = filled;
    if (columns_of(filled) != 0 && *static_cast<volatile u32*>(foreground_) / 2 < max_area_)
      atomicAdd(foreground_, pixels_in(filled));
  }

  __device__ __forceinline__ void write(u32 at, u32 row, u32 columns, T logit) const {
#pragma unroll 1
    for (; columns != 0; columns &= columns - 1)
      *out_.at(mask_, at / grid_.across * 2 + row, at % grid_.across * kCellColumns + first_of(columns)) = logit;
  }

  const Masks& out_;
  u64 mask_;
  Grid grid_;
  const PackedCell* packed_;
  Cell* cells_;
  u32* foreground_;
  Forest forest_;
  u32 max_area_;
};

}  // namespace shapejit
