// Copies activations whose samples lie apart into contiguous rows of workspace, for the kernels that take whole
// sequences. Bound by memory bandwidth.
//
// Constants: T, kX1Access, kX2Access, kVAccess; kGate, if x1 is copied; kSignal, if x2 and v are; kMultiply, if x2 * v
// takes the place of both; and kAligned, if every chunk starts at a whole quad, in which case zeros pad the last one.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/tile_access.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32 * kTileWarps, sizeof(T) == 2 ? 3 : 2)
    lay_out(const Rows new_x1, const Rows new_x2, const Rows new_v, const Rows x1, const Rows x2, const Rows v,
            const Extent extent) {
  const u32 first = blockIdx.x * kTileWarps;
  const Owner owner = owner_in<true>(extent, first);
  const Spot spot(extent, first + threadIdx.x / 32);
  wait_for_predecessor();
  admit_successor();
  Tile gates, signal, factors;
  if constexpr (kSignal) {
    load_quads<kX2Access, true>(signal.quads, x2, owner);
    load_quads<kVAccess, true>(factors.quads, v, owner);
  }
  if constexpr (kGate) load_quads<kX1Access, true>(gates.quads, x1, owner);
  if constexpr (kMultiply) multiply(signal.quads, factors.quads);

  const auto put = [&](Tile& tile, Rows rows, bool is_first) {
    rows.time_stride = 1;
    if (!is_first) __syncthreads();
    hand_over(tile.quads);
    tile.store<kAligned>(rows, spot);
  };
  if constexpr (kSignal) put(signal, new_x2, true);
  if constexpr (kSignal && !kMultiply) put(factors, new_v, false);
  if constexpr (kGate) put(gates, new_x1, !kSignal);
}
