// The first level of long transforms: from a round's sequences and filters to spectra in workspace, or with kBack from
// those to the gradients.
//
// Constants: those of comb.cuh and levels.cuh; kFullPrecision; kPartBits, the bits of the level's parts, or
// abi::kDynamic.
#include "shapejit/hyena_conv_backward/comb.cuh"
#include "shapejit/hyena_conv_backward/levels.cuh"

using namespace shapejit;
using namespace shapejit::backward;

__global__ void __launch_bounds__(kLevelThreads)
    outermost(void* spectra, const Parameters parameters, const Jobs jobs, const __grid_constant__ Signals signals) {
  const u32 part_bits = extent<kPartBits>(jobs.bits - kBits);
  const auto comb_at = [&](u32 column) {
    return Comb<1 << kBits, kWidth>(signals, parameters, jobs, column, 1U << part_bits);
  };
  for_batches(parameters, jobs, [&](const Batch& batch) {
    const bool sums = !kBack && jobs.needs.bias && batch.job.role(batch.step) == Role::w;
    if (!sums && !is_needed(batch, jobs.needs)) return;
    float share = 0;
    batch.for_columns([&](u32 column) {
      const Planes planes(spectra, jobs, batch.spectrum, column);
      const auto comb = comb_at(column);
      LevelPoints x;
      if constexpr (kBack) {
        constexpr bool kHasRoom = (kWidth << kBits) <= 32;
        planes.load<kWidth>(x, 1U << part_bits);
        decltype(comb.gates(batch.job, 0)) gates;
        if (kHasRoom) gates = comb.gates(batch.job, batch.step);
        merge<Merge::last, kBits, kWidth, kFullPrecision>(x, {column, part_bits});
        comb.store(x, batch.job, batch.step, kHasRoom ? gates : comb.gates(batch.job, batch.step));
      } else {
        share += comb.load(x, batch.job, batch.step);
        if (!is_needed(batch, jobs.needs)) return;
        split_real<kBits>(x);
        planes.store<kWidth>(x, 1U << part_bits);
      }
    });
    constexpr u32 kSlots = kBatchPoints / kBiasPoints;
    if (sums) comb_at(0).keep_bias_sum(share, batch.job.member(batch.step), batch.number * kSlots, kSlots);
  });
}
