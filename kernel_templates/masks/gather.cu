// All-gathers every rank's scores and masks.
//
// A rank's payload is its scores as f32, padded to 16 bytes, then its masks in their own type, in row-major order. The
// longest payload sets the number of parts, and a rank sends only what it has. What does not arrive is NaN. Bound by
// the link's bandwidth.
//
// Constants: T, Out, kRanks, kPixels, kWidth.
#include "shapejit/common/pipeline.cuh"
#include "shapejit/masks/stack.cuh"

using namespace shapejit;

using Unit = Run<T>;
using Gathering = Pipeline<kRanks, kGatherThreads>;

// Where things are in one rank's payload, in bytes.
struct Payload {
  i64 first_object, objects, masks_begin, end;

  __device__ __forceinline__ Payload(const Shares<kRanks>& shares, int rank, u32 pixels, bool scored)
      : first_object(shares.first[rank]),
        objects(shares.first[rank + 1] - first_object),
        masks_begin(scored ? score_bytes(objects) : 0),
        end(masks_begin + objects * pixels * sizeof(T)) {}
};

// How many of the bytes before `end` are in this part.
__device__ __forceinline__ u32 bytes_before(i64 end, const Part& part) {
  return end <= part.first_byte ? 0 : least<i64>(end - part.first_byte, part.bytes);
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

// `sent` is null if the part has not arrived.
__device__ __forceinline__ void unload(const Masks<Out>& out, const List& out_scores, const Payload& payload,
                                       const Part& part, const char* sent) {
  const u32 scores_here = bytes_before(least<i64>(payload.objects * sizeof(float), payload.masks_begin), part);
  for (u32 i = threadIdx.x; i < scores_here / sizeof(float); i += kGatherThreads) {
    entry<float>(out_scores, payload.first_object + part.first<float>() + i) =
        sent != nullptr ? reinterpret_cast<const float*>(sent)[i] : not_a_number();
  }

  const u32 begin = bytes_before(payload.masks_begin, part);
  const i64 first_pixel =
      payload.first_object * out.size() + (part.first_byte + begin - payload.masks_begin) / i64{sizeof(T)};
  Gathering::move((bytes_before(payload.end, part) - begin) / sizeof(Unit),
                  [&](u32 i) { return sent != nullptr ? reinterpret_cast<const Unit*>(sent + begin)[i] : Unit{}; },
                  [&](u32 i, const Unit& unit) {
                    *run_at(out, first_pixel + i * kWidth) =
                        sent != nullptr ? converted<Out>(unit) : run_of<Out>(not_a_number());
                  });
}

__global__ void __launch_bounds__(kGatherThreads + abi::kSignalThreads, 1)
    gather(const __grid_constant__ Masks<Out> out, const __grid_constant__ Masks<T> in, const List out_scores,
           const List scores, const __grid_constant__ Shares<kRanks> shares,
           const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow) {
  const auto payload_of = [&](int rank) { return Payload(shares, rank, in.size(), out_scores.data != nullptr); };
  const Payload own = payload_of(peers.rank);

  Gathering pipeline(peers, flow);
  pipeline.run(
      [&](const Part& part) {
        pipeline.send<Unit>(part, bytes_before(own.end, part) / sizeof(Unit), [&](u64 i) {
          const i64 byte = i * sizeof(Unit);
          return byte < own.masks_begin ? scores_at(scores, own.objects, byte)
                                        : *run_at(in, (byte - own.masks_begin) / sizeof(T));
        });
      },
      [&](const Part& part, bool arrived) {
#pragma unroll 1
        for (int rank = 0; rank < kRanks; ++rank)
          unload(out, out_scores, payload_of(rank), part, arrived ? pipeline.received(rank, part.offset) : nullptr);
      });
}
