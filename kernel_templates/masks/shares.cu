// Keeps each object that won enough of its own pixels in `contest`, a thread to an object.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/tallies.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32)
    shares(const List keep, const Resizing resizing, const Sorting sorting, const float threshold) {
  const Tallies tallies(resizing, sorting);
  const u32 place = blockIdx.x * 32 + threadIdx.x;
  wait_for_predecessor();
  admit_successor();
  if (place >= sorting.count) return;
  const u32 object = sorting.order[place].object;
  const float share = float(tallies.sum(kAfter, place)) / float(larger(tallies.sum(kBefore, place), 1U));
  entry<bool>(keep, object) = share >= threshold;
}
