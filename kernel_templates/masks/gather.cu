// All-gathers one piece of every rank's scores and masks.
//
// A rank's payload is its scores as f32, padded to 16 bytes, then its masks in their own type, in row-major order. The
// longest payload sets the number of pieces, and a rank sends only what it has. The first blocks send, and all blocks
// then convert out of the slots. Bound by the link's bandwidth.
//
// Constants: T, Out, kRanks, kPixels, kWidth.
#include "shapejit/common/exchange.cuh"
#include "shapejit/masks/stack.cuh"

using namespace shapejit;

using Unit = Run<T>;

// Where things are in one rank's payload, in bytes.
struct Payload {
  i64 first_object, objects, masks_begin, end;

  __device__ __forceinline__ Payload(const Shares<kRanks>& shares, int rank, u32 pixels, bool scored)
      : first_object(shares.first[rank]),
        objects(shares.first[rank + 1] - first_object),
        masks_begin(scored ? score_bytes(objects) : 0),
        end(masks_begin + objects * pixels * sizeof(T)) {}
};

// How many of the bytes before `end` are in this piece.
__device__ __forceinline__ u32 bytes_before(i64 end, const abi::Message& piece) {
  return end <= piece.first_byte ? 0 : least<i64>(end - piece.first_byte, piece.bytes);
}

// Pixels are numbered through the whole stack.
template <class Pixel>
__device__ __forceinline__ Run<Pixel>* run_at(const Masks<Pixel>& masks, u64 pixel) {
  const u32 size = masks.size() == 0 ? 1 : masks.size();
  return masks.run(pixel / size, pixel % size);
}

// A unit is half a score, or one or several.
__device__ __forceinline__ Unit scores_at(const List& scores, i64 count, u64 byte) {
  unsigned short halves[sizeof(Unit) / 2];
#pragma unroll
  for (u32 i = 0; i < sizeof(Unit) / 2; ++i) {
    const u64 half = byte / 2 + i;
    halves[i] = half / 2 < count ? bit_cast<u32>(score_of(scores, half / 2)) >> (half % 2 * 16) : 0;
  }
  return bit_cast<Unit>(halves);
}

__device__ __forceinline__ void unload(const Masks<Out>& out, const List& out_scores, const Payload& payload,
                                       const char* slot, const abi::Message& piece, u32 thread, u32 threads) {
  const u32 scores_here = bytes_before(least<i64>(payload.objects * sizeof(float), payload.masks_begin), piece);
  for (u32 i = thread; i < scores_here / sizeof(float); i += threads) {
    entry<float>(out_scores, payload.first_object + piece.first_byte / sizeof(float) + i) =
        reinterpret_cast<const float*>(slot)[i];
  }

  constexpr int kInFlight = 4;
  const i64 first_pixel = payload.first_object * out.size() + (piece.first_byte - payload.masks_begin) / i64{sizeof(T)};
  const u32 end = bytes_before(payload.end, piece) / sizeof(Unit);
#pragma unroll 1
  for (u32 base = bytes_before(payload.masks_begin, piece) / sizeof(Unit) + thread; base < end;
       base += kInFlight * threads) {
    Unit units[kInFlight];
#pragma unroll
    for (u32 n = 0, i = base; n < kInFlight; ++n, i += threads) {
      if (i < end) units[n] = reinterpret_cast<const Unit*>(slot)[i];
    }
#pragma unroll
    for (u32 n = 0, i = base; n < kInFlight; ++n, i += threads) {
      if (i < end) *run_at(out, first_pixel + i * kWidth) = converted<Out>(units[n]);
    }
  }
}

__device__ __forceinline__ void spoil(const Masks<Out>& out, const List& out_scores, u32 thread, u32 threads) {
#pragma unroll 1
  for (u64 i = thread; i < out.count * out.size() / kWidth; i += threads)
    *run_at(out, i * kWidth) = run_of<Out>(not_a_number());
#pragma unroll 1
  for (u32 i = thread; i < out.count && out_scores.data != nullptr; i += threads)
    entry<float>(out_scores, i) = not_a_number();
}

__global__ void __launch_bounds__(kGatherThreads)
    gather(const __grid_constant__ Masks<Out> out, const __grid_constant__ Masks<T> in, const List out_scores,
           const List scores, const __grid_constant__ Shares<kRanks> shares, const i64 longest,
           const __grid_constant__ abi::Peers<kRanks> peers, const abi::Message piece) {
  const auto payload_of = [&](int rank) { return Payload(shares, rank, in.size(), out_scores.data != nullptr); };
  const Payload own = payload_of(peers.rank);

  wait_for_predecessor();
  Exchange<kRanks> exchange(peers, piece);
  exchange.send_values<Unit>(bytes_before(own.end, piece), [&](u64 i) {
    const i64 byte = i * sizeof(Unit);
    return byte < own.masks_begin ? scores_at(scores, own.objects, byte)
                                  : *run_at(in, (byte - own.masks_begin) / sizeof(T));
  });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  // No sooner: a successor could take the multiprocessors that a peer on this GPU needs in order to send.
  admit_successor();

  const u32 thread = blockIdx.x * kGatherThreads + threadIdx.x;
  const u32 threads = gridDim.x * kGatherThreads;
  if (arrived) {
#pragma unroll 1
    for (int rank = 0; rank < kRanks; ++rank)
      unload(out, out_scores, payload_of(rank), exchange.received(rank), piece, thread, threads);
  } else if (piece.first_byte + piece.bytes == longest) {
    // A failed group stays failed, so the last piece can answer for all.
    spoil(out, out_scores, thread, threads);
  }
}
