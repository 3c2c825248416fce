// What fill_holes' kernels take from the host. Both sides compile this file, after common/abi.cuh.
#pragma once

namespace shapejit::abi::holes {

inline constexpr int kThreads = 256;

inline constexpr float kFilledLogit = 0.1F;  // and a speck becomes its negative

// Two rows of 32 pixels, as bits. Pixels past a mask's edges are zeros.
struct alignas(8) Cell {
  u32 top, bottom;
};
inline constexpr u32 kCellColumns = 32;

// A cell as it is packed. A tile has four nibbles for its four columns: which of its top pixels are background, which
// of its bottom ones are, and then the same for the foreground. A NaN is neither.
inline constexpr u32 kTileColumns = 4;
inline constexpr u32 kTiles = kCellColumns / kTileColumns;
struct alignas(16) PackedCell {
  unsigned short tile[kTiles];
};

// A block packs so many cells at once.
inline constexpr u32 kPackedCells = 2 * kThreads / kTiles;

// How a mask divides into cells.
struct Grid {
  u32 across, cells;
  u32 labels;  // one for each run that its cells can hold, and one more
};

SHAPEJIT_BOTH_SIDES Grid grid_of(i64 height, i64 width) {
  const i64 across = (width + kCellColumns - 1) / kCellColumns, cells = (height + 1) / 2 * across;
  const i64 runs = width < kCellColumns ? (width + 1) / 2 : kCellColumns / 2;
  return {static_cast<u32>(across), static_cast<u32>(cells), static_cast<u32>(cells * runs + 1)};
}

// Each side, the background and then the foreground, takes so many phases. All cells end one before any starts the
// next.
inline constexpr u32 kSides = 2, kPhases = 4;

// What the phases work on: one mask's in shared memory, or those of all masks in workspace.
struct Labelling {
  Cell* cells;      // of the current side
  u32* labels;      // Grid::labels for each mask
  u32* foreground;  // pixels, once the holes are filled; counted only as far as they matter
};

}  // namespace shapejit::abi::holes
