// Once the verdicts are in, writes what `pack` left: the suppressed masks, the copies that it put off, and the areas.
//
// A block takes one segment of one mask. The last masks go first, since they may still be in the L2. Bound by memory
// bandwidth.
//
// Constants: T, Out, kPixels, kWidth, kCopy.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/overlap.cuh"
#include "shapejit/masks/strip.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kThreads)
    finish(const __grid_constant__ Masks<Out> out, const __grid_constant__ Masks<T> in, const Packed bits,
           const Objects objects) {
  const u32 jobs = bits.count * bits.segments();
#pragma unroll 1
  for (u32 job = blockIdx.x; job < jobs; job += gridDim.x) {
    const u32 mask = (jobs - 1 - job) / bits.segments();
    const u32 segment = (jobs - 1 - job) % bits.segments();
    const Place<T> from(in, mask, own_step(segment));
    const Place<Out> to(out, mask, own_step(segment));
    wait_for_predecessor(addresses_of(from.first(), to.first()));
    admit_successor();

    const bool suppressed = entry<bool>(objects.suppressed, mask);
    const bool put_off = is_put_off<kCopy>(objects, bits.count, mask);
    if (suppressed) {
      fill(to, kNoObject);
    } else if (put_off) {
      Strip<T> strip;
      strip.template load<Reuse::often>(from);
      strip.store(to);
    }
    if (segment == 0 && threadIdx.x == 0 && objects.areas.data != nullptr) {
      u32 area = 0;
#pragma unroll 4
      for (u32 each = 0; each < bits.segments(); ++each) area = add_halves(area, bits.halves(each, mask));
      entry<i64>(objects.areas, mask) = area;
    }
  }
}
