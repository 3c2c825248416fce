// A further level of long transforms, in place, after `depth` splittings.
//
// Constants: kBits, kWidth, kCompact, kBack.
#include "shapejit/hyena_conv_backward/levels.cuh"

using namespace shapejit;
using namespace shapejit::backward;

__global__ void __launch_bounds__(kLevelThreads)
    inner(void* spectra, const Parameters parameters, const Jobs jobs, const i64 depth) {
  const u32 part_bits = jobs.bits - depth - kBits;
  for_batches(parameters, jobs, [&](const Batch& batch) {
    if (!is_needed(batch, jobs.needs)) return;
    batch.for_columns([&](u32 column) {
      const u32 remainder = column >> part_bits, place = column & ((1U << part_bits) - 1);
      const Planes planes(spectra, jobs, batch.spectrum, remainder << (part_bits + kBits) | place);
      LevelPoints x;
      planes.load<kWidth>(x, 1U << part_bits);
      if constexpr (kBack) {
        merge<Merge::on, kBits, kWidth, true>(x, {place, part_bits});
      } else {
        split<kBits>(x, Roots<kBits>(Remainder().part(remainder, depth).root(kBits)));
      }
      planes.store<kWidth>(x, 1U << part_bits);
    });
  });
}
