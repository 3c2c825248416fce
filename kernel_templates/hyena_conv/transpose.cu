// Copies finished rows from workspace to the output. Bound by memory bandwidth.
//
// Constants: T, kOutAccess.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/tile_access.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32 * kTileWarps) transpose(const Rows out, const Rows rows, const Extent extent) {
#pragma unroll 1
  for (u32 first = blockIdx.x * kTileWarps; first < tile_count(extent); first += gridDim.x * kTileWarps) {
    const Spot spot(extent, first + threadIdx.x / 32);
    wait_for_predecessor();
    admit_successor();
    // The rows are padded to whole quads.
    Tile tile;
    tile.load<true>(rows, spot);
    if (first != blockIdx.x * kTileWarps) __syncthreads();
    store_tiles<kOutAccess>(out, tile, extent, first);
  }
}
