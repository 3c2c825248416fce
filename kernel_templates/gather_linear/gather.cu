// All-gathers every rank's x [B, 1, H] into the concatenation [B, R, H]. What does not arrive is NaN, which the product
// passes on. Bound by the link's bandwidth.
//
// Constants: T, kRanks, kB, kH, kXLayout, kThreads.
#include "shapejit/common/pipeline.cuh"

using namespace shapejit;

using Shard = Array3<T, kXLayout, kB, 1, kH>;
using Unit = Shard::Unit;

__global__ void __launch_bounds__(kThreads + abi::kSignalThreads, 1)
    gather(const abi::View joined, const Shard x, const __grid_constant__ abi::Peers<kRanks> peers,
           const abi::Flow flow) {
  const u64 per_row = x.size(2) / Shard::kUnitElements, pitch = joined.stride[0] / Shard::kUnitElements;
  Pipeline<kRanks, kThreads> pipeline(peers, flow);
  pipeline.run(
      [&](const Part& part) { pipeline.send<Unit>(part, part.count<Unit>(), [&](u64 i) { return *x.unit(i); }); },
      [&](const Part& part, bool arrived) {
        pipeline.receive_each<Unit>(part, arrived, [&](u32 rank, u64 i, const Unit& value) {
          static_cast<Unit*>(joined.data)[i / per_row * pitch + rank * per_row + i % per_row] = value;
        });
      });
}
