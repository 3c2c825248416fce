// What rope_index's host code and kernels share. Both sides compile this file, after common/abi.cuh.
//
// A *word* is 32 neighbouring tokens of one row; a row's last word may be short. Words are numbered through the whole
// batch, and a *tile* is 32 of them, whichever rows they belong to.
#pragma once

namespace shapejit::rope {

using abi::Element;
using abi::i64;
using abi::u32;
using abi::u64;

inline constexpr u32 kWordTokens = 32;
inline constexpr u32 kTileWords = 32;

// Strides count elements.
struct Matrix {
  const void* data;
  i64 stride[2];
};

struct Tokens {
  Matrix marks;  // the ids or the token types; null if every token is text
  Matrix mask;
  i64 image, video, start;  // the marks that are not text
  u32 rows, length, words_per_row, words;
};

struct Table {
  Matrix values;  // null for one that came from the host: it is then i32 or f32, in Carried
  u32 count;
  Element element;
  u32 carried_at;
};

// Host tables travel among the launch's arguments. Kernels that get none take Carried<1>, a prefix of the host's.
template <u32 Values>
struct Carried {
  u32 value[Values];
};

struct Grids {
  Table sizes[2];  // of images, and of videos
  Table seconds;
  int merge;
  float tokens_per_second;
};

struct Results {
  i64* positions;
  i64 stride[3];
  i64* deltas;
  i64 delta_stride;
};

// The values of kClock, in the order of RopeConvention::Clock.
inline constexpr int kSeconds = 0, kWholeSeconds = 1, kInterval = 2, kFrames = 3;

// A bit for each token. Padding has none set.
struct alignas(16) Word {
  u32 kept, start, image, video;
};

enum class Kind : unsigned char { text, image, video, start };

// All that later tokens need to know of a stretch of words. Padding is skipped. If the stretch starts within a row, a
// block that its first token begins is not counted yet, since that depends on the token before.
struct Span {
  u32 earlier[2];  // image and video blocks in rows before its last
  u32 blocks[2];   // the same in its last row, which the fields below describe too
  u32 kept;
  u32 run;  // the number of equal placeholders that it ends with, or 1 if it ends with text
  Kind last;
  bool in_block;   // that run is a block
  bool opens_row;  // the last row starts within the stretch
  Kind first;      // of the token that is not yet decided; text if there is none
};

enum class Flaw : u32 { none, missing, sizes, seconds };

// What placing a block's tokens takes.
struct alignas(16) Patches {
  int height, width;  // merged; as they were given if the flaw is in the sizes
  u32 tokens;         // of one block; zero if no run can match
  float step;         // the first factor of a frame's time
};

// A grid, ready for use. One more, with Flaw::missing, ends each table.
struct Entry : Patches {
  u64 shift;  // how far all earlier grids of the table move the tokens behind them, modulo 2^64
  u64 first_block;
  int frames;
  Flaw flaw;
};

inline constexpr u32 kNoFault = ~0U;

struct Tally {
  u64 tiles;        // low half: those audited; high half: those of them that left something for the last one to do
  u32 first_fault;  // the lowest word in which a malformed block ends
};

// Kept only where a video's time can run past the text that follows it.
struct RowEnd {
  i64 peak;  // the largest position, plus one
  i64 length;
};

struct Workspace {
  Word* words;
  Span* spans;     // one for each tile
  Entry* entries;  // the images' table, then the videos'
  Tally* tally;
  RowEnd* rows;
};

// A malformed block, as the details of a status.
struct Report {
  i64 row;
  u32 block, placeholders;
  u32 video, grid;
  Flaw flaw;
  int frames, height, width, merge;
  float step;
  u32 split, unused;
};

}  // namespace shapejit::rope
