// Writes the boxes [N, 1, 4] and the areas that `render` counted, a thread to an object.
#include "shapejit/masks/tallies.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32)
    boxes(const abi::View out, const List areas, const Resizing resizing, const Sorting sorting) {
  const Tallies tallies(resizing, sorting);
  for_own_object(sorting, [&](u32 place, u32 object) {
    const u32 area = tallies.sum(kArea, place);
    const u32 sides[4]{~tallies.largest(kLeft, place), ~tallies.largest(kTop, place),
                       tallies.largest(kRight, place) - 1, tallies.largest(kBottom, place) - 1};
    entry<i64>(areas, object) = area;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      static_cast<int*>(out.data)[object * out.stride[0] + i * out.stride[2]] = area == 0 ? 0 : sides[i];
  });
}
