// Multiplies or copies activations from any layout to any other; fastest to rows along time. Bound by memory bandwidth.
//
// Constants: T.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv_backward/panel.cuh"

using namespace shapejit;
using namespace shapejit::backward;

constexpr int kChannels = kProductRowBytes / sizeof(T);
using Factor = Panel<kChannels, kProductSamples>;

__device__ __forceinline__ void write(const Product& product, const Cutout& cutout, Factor (&factors)[2]) {
  const int channel = threadIdx.x / Factor::kLanes, lane = threadIdx.x % Factor::kLanes;
  if (channel >= cutout.channels) return;
  const bool multiplies = product.second.rows.data != nullptr;
  const auto line =
      samples_of<T, false>(product.out.rows, cutout.batch, cutout.channel + channel, cutout.time, cutout.end);
  if (product.out.access == Access::time_chunks) {
#pragma unroll
    for (int first = 0; first < Factor::kChunks; first += Factor::kLanes) {
      const Packed samples = factors[0].row<Packed>(channel)[first + lane];
      Line<T, true>{line.data, 1, line.end}.store(
          (first + lane) * kChunkElements<T>,
          multiplies ? samples * factors[1].row<Packed>(channel)[first + lane] : samples);
    }
    return;
  }
#pragma unroll 4
  for (int i = lane; i < cutout.end; i += Factor::kLanes)
    *line.at(i) = T(float(factors[0].row<T>(channel)[i]) * (multiplies ? float(factors[1].row<T>(channel)[i]) : 1));
}

__global__ void __launch_bounds__(kPanelThreads, 3) multiply(const __grid_constant__ Products products) {
  __shared__ Factor factors[2];
  const u32 across = ceil_div<u32>(products.channels, kChannels);
  const u32 along = ceil_div<u32>(products.length, kProductSamples);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u64 job = blockIdx.x; job < static_cast<u64>(products.jobs); job += gridDim.x) {
    const Product& product = products.list[job % products.count];
    const u32 tile = job / products.count;
    const u32 channel = tile % across * kChannels, time = tile / across % along * kProductSamples;
    const Cutout cutout{tile / across / along,  channel, static_cast<int>(products.channels - channel),
                        static_cast<int>(time), 0,       least<int>(products.length - time, kProductSamples)};
    if (job != blockIdx.x) __syncthreads();
#pragma unroll 1
    for (int i = 0; i < 2; ++i) factors[i].load(i == 0 ? product.first : product.second, cutout);
    await_panels();
    write(product, cutout, factors);
  }
}
