// Finds the pairs of masks whose IoU reaches a threshold. Each sets a bit of the matrix that `sort` cleared: in the row
// of the later one's place, and the column of the earlier one's.
//
// Constants: kPixels, kWidth.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/product.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kThreads, 1)
    conflicts(const Packed bits, const Sums sums, const Sorting sorting, const float threshold) {
  __shared__ u32 areas[2 * kTile], places[2 * kTile];
  const u32 count = bits.count;
  const Product<true> product(bits, bits, sums);
  const auto read_edges = [&](Corner corner) {
    const u32 mask = least(own_edge(corner), count - 1);
    places[threadIdx.x] = sorting.places[mask];
    areas[threadIdx.x] = bits.whole_area(mask);
  };
  wait_for_predecessor();
  admit_successor();
  product.multiply(read_edges, [&](const BitTile& part, Corner corner, Corner own) {
    for_overlaps(part, own, areas, Threshold(threshold), [&](u32 row, u32 column) {
      if (corner.row + row >= count || corner.column + column >= corner.row + row) return;
      const u32 later = larger(places[row], places[kTile + column]);
      const u32 earlier = least(places[row], places[kTile + column]);
      atomicOr(sorting.cleared + u64{later} * ceil_div(count, 32U) + earlier / 32, 1U << earlier % 32);
    });
  });
}
