// The whole operator in one launch, without workspace, for at most kWords words and kMostGrids grids.
//
// Every block reads all tokens and grids, which costs less than hearing from another block would, and scans the words
// with one thread for each. It then does one job: writing a slice of kReaders words, or the audit. The first kReaders
// warps read and write tokens; two more check the grids meanwhile, and sum them during the scan. Bound by latency: one
// trip to memory, and one scan.
//
// Constants: kWords, kMostGrids, kReaders, kCarried, and those of audit.cuh and words.cuh.
#include "shapejit/rope_index/audit.cuh"
#include "shapejit/rope_index/words.cuh"

using namespace shapejit;
using namespace shapejit::rope;

__global__ void __launch_bounds__(32 * (kReaders + 2))
    direct(const __grid_constant__ Results results, const __grid_constant__ Tokens tokens,
           const __grid_constant__ Grids grids, const __grid_constant__ abi::StatusRef status,
           const __grid_constant__ Carried<kCarried> carried) {
  constexpr u32 kWordsPerReader = kWords / kReaders;
  __shared__ Word words[kWords];
  __shared__ Entry entries[kMostGrids + 2];
  __shared__ Span of_warp[kWords / 32];
  __shared__ Cursor cursors[kWords];
  __shared__ RowEnd rows[kResumeAfterSide ? kWords : 1];
  __shared__ u32 first_fault;

  const u32 warp = threadIdx.x / 32;
  const u32 word = threadIdx.x;
  const bool scans = word < kWords;
  const Spot spot(tokens, word);
  const Tables tables(entries, grids);
  if (threadIdx.x == 0) first_fault = kNoFault;
  if (kResumeAfterSide && scans) rows[word].peak = 0;

  const bool video = warp > kReaders;
  Described first_grids{};
  if (warp < kReaders) {
    wait_and_read_words<kWordsPerReader>(words + warp * kWordsPerReader, tokens, warp * kWordsPerReader);
  } else {
    wait_for_predecessor();
    admit_successor();
    first_grids = tables.describe(video, threadIdx.x % 32, carried);
  }
  __syncthreads();

  Span before{};
  if (scans) {
    const Span through = join_through_lane(span_of(words[word], spot.opens_row()));
    if (word % 32 == 31) of_warp[warp] = through;
    before = without_own_lane(through);
  } else if (warp >= kReaders) {
    tables.fill<32, 1>(video,
                       [&](u32 grid) { return grid < 32 ? first_grids : tables.describe(video, grid, carried); });
  }
  __syncthreads();
  if (scans) {
    for (u32 earlier = warp; earlier-- > 0;) before = join(of_warp[earlier], before);
    cursors[word] = cursor_of(words[word], spot, before, tables);
  }
  __syncthreads();

  const u32 slices = ceil_div<u32>(tokens.words, kReaders);
  u32 job = blockIdx.x;
  for (; job < slices; job += gridDim.x) {
    const u32 mine = job * kReaders + warp;
    if (warp < kReaders) write_positions<1>(results, cursors + mine, Spot(tokens, mine), tokens, tables);
  }
  if (job == slices) {
    const Audit audit{tokens, tables, results, words, &first_fault, rows};
    const bool left_work = scans && audit.check_word(word, spot, cursors[word]);
    if (__syncthreads_or(left_work) && warp == 0) audit.conclude(status);
  }
}
