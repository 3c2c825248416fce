// Keeps each object that won enough of its own pixels in `contest`, a thread to an object.
#include "shapejit/masks/tallies.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32)
    shares(const List keep, const Resizing resizing, const Sorting sorting, const float threshold) {
  const Tallies tallies(resizing, sorting);
  for_own_object(sorting, [&](u32 place, u32 object) {
    const float share = float(tallies.sum(kAfter, place)) / float(larger(tallies.sum(kBefore, place), 1U));
    entry<bool>(keep, object) = share >= threshold;
  });
}
