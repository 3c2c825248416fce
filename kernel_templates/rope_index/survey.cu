// The first pass over a batch of any size: tokens become words of bits, and each tile a span.
//
// Jobs 0 and 1 fill the two tables of grids, and each later one is a tile, whose words are shared out among the warps.
// This is the only pass that reads the caller's tensors. Bound by memory bandwidth.
//
// Constants: kReaders, kCarried, and those of grids.cuh and words.cuh.
#include "shapejit/rope_index/grids.cuh"
#include "shapejit/rope_index/words.cuh"

using namespace shapejit;
using namespace shapejit::rope;

__global__ void __launch_bounds__(32 * kReaders)
    survey(const __grid_constant__ Workspace workspace, const __grid_constant__ Tokens tokens,
           const __grid_constant__ Grids grids, const __grid_constant__ Carried<kCarried> carried) {
  constexpr u32 kWordsPerReader = kTileWords / kReaders;
  constexpr u32 kTables = 2;
  __shared__ Word words[kTileWords];
  const u32 warp = threadIdx.x / 32;

  for (u32 job = blockIdx.x; job < kTables + ceil_div(tokens.words, kTileWords); job += gridDim.x) {
    if (job < kTables) {
      wait_for_predecessor();
      admit_successor();
      if (job == 0 && threadIdx.x == 0) *workspace.tally = {0, kNoFault};
      const Tables tables(workspace.entries, grids);
      tables.fill<32 * kReaders, 1>(job == 1, [&](u32 grid) { return tables.describe(job == 1, grid, carried); });
      continue;
    }

    const u32 tile = job - kTables;
    const u32 word = tile * kTileWords + threadIdx.x % 32;
    const Spot spot(tokens, word);
    wait_and_read_words<kWordsPerReader>(words + warp * kWordsPerReader, tokens,
                                         tile * kTileWords + warp * kWordsPerReader);
    __syncthreads();
    if (warp == 0) {
      const Word mine = words[threadIdx.x];
      workspace.words[word] = mine;
      if (kResumeAfterSide && spot.opens_row() && word < tokens.words) workspace.rows[spot.row].peak = 0;
      const Span through = join_through_lane(span_of(mine, spot.opens_row()));
      if (threadIdx.x == 31) workspace.spans[tile] = through;
    }
    __syncthreads();
  }
}
