// Writes the boxes [N, 1, 4] and the areas that `render` counted, a thread to an object.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/tallies.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32)
    boxes(const abi::View out, const List areas, const Resizing resizing, const Sorting sorting) {
  const Tallies tallies(resizing, sorting);
  const u32 place = blockIdx.x * 32 + threadIdx.x;
  wait_for_predecessor();
  admit_successor();
  if (place >= sorting.count) return;
  const u32 object = sorting.order[place].object;
  const u32 area = tallies.sum(kArea, place);
  const u32 sides[4]{~tallies.largest(kLeft, place), ~tallies.largest(kTop, place), tallies.largest(kRight, place) - 1,
                     tallies.largest(kBottom, place) - 1};
  entry<i64>(areas, object) = area;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    static_cast<int*>(out.data)[object * out.stride[0] + i * out.stride[2]] = area == 0 ? 0 : sides[i];
}
