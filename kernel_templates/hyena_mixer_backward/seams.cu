// Adds to the gradient of each segment's last rows of z what they owe to the first features after it. A thread has one
// column of one segment. Bound by latency.
//
// Constants: those of row.cuh.
#include "shapejit/hyena_mixer/row.cuh"
#include "shapejit/hyena_mixer_backward/workspace.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kFlatThreads)
    seams(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward) {
  const u32 across = ceil_div<u32>(3 * mixer.channels, kFlatThreads),
            column = blockIdx.x % across * kFlatThreads + threadIdx.x;
  const u32 segment = blockIdx.x / across % backward.split.segments;
  const Row row(mixer, blockIdx.x / across / backward.split.segments);
  const Workspace workspace{mixer, backward, row.index};
  const int halo = row.width() - 1, ages = segment > 0 ? halo : least(halo, workspace.following());
  wait_for_predecessor();
  admit_successor();
  if (column >= 3 * mixer.channels || ages == 0) return;

#pragma unroll
  for (int back = 1; back < kWidth; ++back) {
    const int time = mixer.length - segment * backward.split.length - back;
    if (back > halo || time < 0 || !row.keeps(time)) continue;
    T& gradient =
        static_cast<T*>(backward.grad_z.data)[offset_in(backward.grad_z, row.batch_row, row.origin + time, column)];
    float sum = float(gradient) + poison_of(mixer);
#pragma unroll
    for (int age = 0; back + age < kWidth; ++age) {
      if (age >= ages || back + age > halo) break;
      sum = fmaf(value_at<kFeaturizerType>(mixer.featurizer, column, halo - back - age),
                 workspace.head(segment, age, column), sum);
    }
    gradient = T(sum);
  }
}
