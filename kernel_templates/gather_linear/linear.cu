// out [B, 1, K] = x [B, R, H] . weight [K, 1, R * H] + bias [1, 1, K], without building the concatenation.
//
// A block takes kGroups * kRows weight rows by kBatch batch rows at a time. Each group of kSplit warps has kRows of
// those weight rows; its warps take turns along the sum, kUnroll steps each, and add up through shared memory in a
// fixed order. Operands go from global memory straight to registers. With large weights the bound is reading them
// once; with small ones it is the latency of one launch and one load.
//
// With kRanks > 1, x is this rank's [B, 1, H], and the same launch gathers the shards first.
//
// Constants: T, kRanks, kR, kB, kH, kK, kXLayout, kWeightLayout, kOutLayout, kBias, kTensorCores, kRows, kBatch,
// kGroups, kSplit, kUnroll.
#include "shapejit/common/exchange.cuh"
#include "shapejit/gather_linear/columns.cuh"
#include "shapejit/gather_linear/fma_tile.cuh"
#include "shapejit/gather_linear/mma_tile.cuh"

using namespace shapejit;

using X = Array3<T, kXLayout, kB, kRanks == 1 ? kR : 1, kH>;
using Weight = Array3<T, kWeightLayout, kK, 1, kH == abi::kDynamic ? kH : kR * kH>;
using Bias = Array3<T, abi::kStrided, 1, 1, kK>;
using Out = Array3<T, kOutLayout, kB, 1, kK>;
using Tile = Choose<kTensorCores, MmaTile<T, kRows, kBatch>, FmaTile<T, kRows, kBatch>>::type;
using Index = Choose<sizeof(Weight::Index) == 4 && sizeof(Out::Index) == 4, u32, u64>::type;
using Column = Weight::Index;

constexpr int kThreads = 32 * kGroups * kSplit;
constexpr int kBlockRows = kGroups * kRows;
constexpr int kChunksPerTurn = kUnroll * Tile::kLanesAlongSum;
constexpr int kChunksPerRound = kSplit * kChunksPerTurn;

// A sum does not depend on the order of its terms. Where a whole warp reads one row element by element, neighbouring
// lanes therefore take neighbouring elements.
constexpr int kSpacing = kTensorCores || (X::kChunked && Weight::kChunked) ? 1 : Tile::kLanesAlongSum;

static_assert(kThreads % kBlockRows == 0, "a thread finishes outputs of one weight row, whose bias it holds");

using WeightColumns = Columns<T, Weight, kSpacing, Reuse::once>;
using XColumns = Columns<T, X, kSpacing, Reuse::often>;

// One thing for each row of weights and of x that a lane reads.
template <class OfWeights, class OfX>
struct PerRow {
  OfWeights weights[Tile::kWeightChunks];
  OfX x[Tile::kXChunks];
};

using Rows = PerRow<const T*, const T*>;
using Step = PerRow<WeightColumns::Values, XColumns::Values>;

// Rows past the end repeat the last one, and their sums are never stored. Returns the addresses, ORed.
template <class Array, int Count>
__device__ __forceinline__ u64 find_rows(const T* (&rows)[Count], const Array& array, Index first, int lane) {
  u64 addresses = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    rows[i] = array.at(least<Index>(first + Tile::row_of(lane, i), array.size(0) - 1), 0, 0);
    addresses |= addresses_of(rows[i]);
  }
  return addresses;
}

// Loads chunk number `chunk` of each row, or zeros past the last one.
template <class Shards>
__device__ __forceinline__ void load_step(Step& step, const Rows& rows, const Shards& x, const Weight& weight,
                                          Column chunk) {
  const auto depth = static_cast<Column>(weight.size(2));
  const Column first = chunk / kSpacing * kSpacing * kChunkElements<T> + chunk % kSpacing;
  if (depth % (kChunksPerRound * kChunkElements<T>) != 0 && first >= depth) {
    step = {};
    return;
  }
  const WeightColumns in_weights(weight, first);
#pragma unroll
  for (int i = 0; i < Tile::kWeightChunks; ++i) step.weights[i] = in_weights.of(rows.weights[i]);
  const XColumns in_x(x, first);
#pragma unroll
  for (int i = 0; i < Tile::kXChunks; ++i) step.x[i] = in_x.of(rows.x[i]);
}

template <class Shards>
__device__ __forceinline__ void accumulate(Tile& tile, const Rows& rows, const Shards& x, const Weight& weight,
                                           int turn, int lane) {
  const auto rounds = static_cast<Column>(ceil_div<i64>(weight.size(2), kChunksPerRound * kChunkElements<T>));
  if (rounds == 0) return;
  const Column first_chunk = turn * kChunksPerTurn + lane % Tile::kLanesAlongSum;
  Step steps[kUnroll];
  const auto load = [&](Column round, int u) {
    load_step(steps[u], rows, x, weight, first_chunk + round * kChunksPerRound + u * Tile::kLanesAlongSum);
  };
  // With one step there is nothing to overlap, and a single copy of the loads compiles sooner.
  if constexpr (kUnroll == 1) {
#pragma unroll 1
    for (Column round = 0; round < rounds; ++round) {
      load(round, 0);
      tile.multiply(steps[0].weights, steps[0].x);
    }
    return;
  }
  // A step's registers are refilled as soon as they are used, so loads stay in flight throughout.
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) load(0, u);
#pragma unroll 1
  for (Column round = 1; round < rounds; ++round) {
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      tile.multiply(steps[u].weights, steps[u].x);
      load(round, u);
    }
  }
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) tile.multiply(steps[u].weights, steps[u].x);
}

// Calls store(batch row, sum) for this thread's share of the block's outputs, all of weight row threadIdx % kBlockRows.
template <class Store>
__device__ __forceinline__ void add_up_warps(Tile& tile, int group_row, int turn, int lane, Store store) {
  // The padding spreads a warp's stores over the banks.
  const auto partial = dynamic_shared<float[kBatch][kBlockRows + 4]>();
  tile.finish(lane, [&](int row, int batch, float sum) { partial[turn][batch][group_row + row] = sum; });
  __syncthreads();
  constexpr int kAtOnce = kThreads / kBlockRows;
#pragma unroll 8
  for (int i = 0; i < ceil_div(kBatch, kAtOnce); ++i) {
    const u32 batch = i * kAtOnce + threadIdx.x / kBlockRows;
    if (kBatch % kAtOnce != 0 && batch >= kBatch) return;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kSplit; ++warp) sum += partial[warp][batch][threadIdx.x % kBlockRows];
    store(batch, sum);
  }
}

// `before_loads` runs once the addresses are known, and before memory is touched.
template <class Shards, class BeforeLoads>
__device__ __forceinline__ void multiply(const Out& out, const Shards& x, const Weight& weight, const Bias& bias,
                                         bool valid, BeforeLoads before_loads) {
  const int lane = threadIdx.x % 32;
  const int turn = threadIdx.x / 32 % kSplit;
  const int group_row = kGroups == 1 ? 0 : threadIdx.x / 32 / kSplit * kRows;
  const auto batch_tiles = static_cast<Index>(ceil_div<i64>(out.size(0), kBatch));
  const auto tiles = static_cast<Index>(ceil_div<i64>(out.size(2), kBlockRows)) * batch_tiles;

  // Blocks that share weights are neighbours, so that all but one find them in the L2.
#pragma unroll 1
  for (Index at = blockIdx.x; at < tiles; at += gridDim.x) {
    const Index first_row = at / batch_tiles * kBlockRows;
    const Index first_batch = at % batch_tiles * kBatch;
    const Index own_row = first_row + threadIdx.x % kBlockRows;
    const T* own_bias = bias.at(0, 0, kBias ? least<Index>(own_row, out.size(2) - 1) : 0);
    Rows rows;
    before_loads(find_rows(rows.weights, weight, first_row + group_row, lane) |
                 find_rows(rows.x, x, first_batch, lane) | addresses_of(own_bias));

    const T bias_value = kBias ? *own_bias : T{};
    Tile tile;
    accumulate(tile, rows, x, weight, turn, lane);

    if (at != blockIdx.x) __syncthreads();
    const u32 own_outputs = own_row < out.size(2) ? least<Index>(out.size(0) - first_batch, kBatch) : 0;
    const i64 own_offset = out.offset(first_batch, 0, own_row);
    add_up_warps(tile, group_row, turn, lane, [&](u32 batch, float sum) {
      const T value(valid ? sum + float(bias_value) : not_a_number());
      if (batch < own_outputs) out.at(batch, 0, 0)[own_offset] = value;
    });
  }
}

// Starts this block's first weights on their way, so that memory works while the shards cross the link.
__device__ __forceinline__ void prefetch_weights(const Out& out, const Weight& weight) {
  constexpr int kLineElements = 128 / sizeof(T);
  constexpr int kLinesPerRow = ceil_div(512, kBlockRows);
  const Index first_row = blockIdx.x / static_cast<Index>(ceil_div<i64>(out.size(0), kBatch)) * kBlockRows;
#pragma unroll 1
  for (int i = threadIdx.x; i < kBlockRows * kLinesPerRow; i += kThreads) {
    const Index row = first_row + i / kLinesPerRow;
    const int column = i % kLinesPerRow * kLineElements;
    if (row < weight.size(0) && column < weight.size(2)) prefetch_to_l2(weight.at(row, 0, column));
  }
}

__global__ void __launch_bounds__(kThreads, 1)
    linear(const Out out, const X x, const Weight weight, const Bias bias,
           const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow) {
  if constexpr (kRanks == 1) {
    multiply(out, x, weight, bias, true, [](u64 addresses) {
      wait_for_predecessor(addresses);
      admit_successor();
    });
  } else {
    Exchange<kRanks> exchange(peers, flow, addresses_of(out.view.data, x.view.data, weight.view.data, bias.view.data));
    exchange.send<X::Unit>([&](u64 i) { return *x.unit(i); });
    if (exchange.only_sends()) return;
    prefetch_weights(out, weight);
    const bool arrived = exchange.receive();
    // No sooner: a successor could take the multiprocessors that a peer on this GPU needs in order to send.
    admit_successor();

    using Slots = Array3<T, X::kChunked ? abi::kAligned : abi::kStrided, kB, kR, kH>;
    const i64 slot_elements = peers.slot_bytes / sizeof(T);
    const Slots slots{{exchange.received(0), {x.size(0), kRanks, x.size(2)}, {x.size(2), slot_elements, 1}}};
    multiply(out, slots, weight, bias, arrived, [](u64) {});
  }
}
