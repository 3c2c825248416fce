// Compares every mask of `a` with every mask of `b`. With kSuppress the two are one stack, and the result is the list
// of suppressed objects; there is nothing to do if `screen` decided all. Otherwise it is the IoUs, out [N, 1, M].
//
// Constants: kPixels, kWidth, kSuppress, kPrompts.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/product.cuh"

using namespace shapejit;

struct Edges {
  u32 area[2 * kTile];
  i64 last_occluded[2 * kTile];
};

__device__ __forceinline__ void read_edges(Edges& edges, const Packed& a, const Packed& b, const Objects& objects,
                                           Corner corner) {
  const bool of_a = threadIdx.x < kTile;
  const u32 mask = own_edge(corner);
  const bool exists = mask < (of_a ? a.count : b.count);
  // An object that does not exist was never occluded, and so suppresses none.
  if (kSuppress) edges.last_occluded[threadIdx.x] = exists ? last_occluded(objects, mask) : -1;
  edges.area[threadIdx.x] = !exists ? 0 : of_a ? a.whole_area(mask) : b.whole_area(mask);
}

__device__ __forceinline__ void judge(const BitTile& part, const Objects& objects, const Edges& edges, Corner corner,
                                      Corner own, u32 count) {
  for_overlaps(part, own, edges.area, Threshold(objects.threshold), [&](u32 row, u32 column) {
    const i64 of_row = edges.last_occluded[row];
    const i64 of_column = edges.last_occluded[kTile + column];
    // At most one of the two yields.
    const bool row_yields = yields(objects, of_row, of_column);
    const u32 loser = row_yields ? corner.row + row : corner.column + column;
    if (((row_yields | yields(objects, of_column, of_row)) & (loser < count)) &&
        compete<kPrompts>(objects, corner.row + row, corner.column + column))
      entry<bool>(objects.suppressed, loser) = true;
  });
}

__device__ __forceinline__ void store_ious(const abi::View& out, const BitTile& part, const Edges& edges, Corner corner,
                                           Corner own, u32 rows, u32 columns) {
  part.for_each([&](int i, u32 shared) {
    const u32 row = own.row + BitTile::row_of(i);
    const u32 column = own.column + BitTile::column_of(i);
    if (corner.row + row >= rows || corner.column + column >= columns) return;
    static_cast<float*>(out.data)[(corner.row + row) * out.stride[0] + (corner.column + column) * out.stride[2]] =
        iou(shared, edges.area[row], edges.area[kTile + column]);
  });
}

__global__ void __launch_bounds__(kThreads, 1) pairs(const abi::View out, const Packed a, const Packed b,
                                                     const Sums sums, const __grid_constant__ Objects objects) {
  __shared__ Edges edges;
  const Product<kSuppress> product(a, b, sums);
  wait_for_predecessor();
  admit_successor();
  if (kSuppress && objects.undecided != nullptr && *objects.undecided == 0) return;
  product.multiply([&](Corner corner) { read_edges(edges, a, b, objects, corner); },
                   [&](const BitTile& part, Corner corner, Corner own) {
                     if constexpr (kSuppress) {
                       judge(part, objects, edges, corner, own, a.count);
                     } else {
                       store_ious(out, part, edges, corner, own, a.count, b.count);
                     }
                   });
}
