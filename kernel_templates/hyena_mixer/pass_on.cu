// Sends one piece of what a chunk leaves for later ones, to the ranks that need it. What arrives goes into the state
// before each of this rank's chunks, and into that after the whole sequence. The first chunks' turn starts those from
// the caller's state. Messages are f32. Bound by latency.
//
// Constants: those of row.cuh, kRanks and kCarried.
#include "shapejit/common/exchange.cuh"
#include "shapejit/hyena_mixer/cell.cuh"
#include "shapejit/hyena_mixer/row.cuh"

using namespace shapejit;

constexpr Carried kWhat = static_cast<Carried>(kCarried);

__device__ __forceinline__ const Strided& part_of(const State& state) {
  return kWhat == Carried::rows ? state.recent : state.inner;
}

__device__ __forceinline__ float log_pole_of(const Mixer& mixer, const Cell& cell) {
  return value_at<kF32>(mixer.filter, cell.column / mixer.group_dim, cell.age);
}

__device__ __forceinline__ float value_to_send(const Row& row, const Split& split, const Cell& cell) {
  const Mixer& mixer = row.mixer;
  const int time = mixer.length - sent_depth(mixer, kWhat) + cell.age;
  if (kWhat == Carried::rows) return row.z_within(time, cell.column);
  if (kWhat == Carried::values) return Features(row, cell.column).u_at(row, time);
  double mode = 0;
#pragma unroll 1
  for (u32 segment = 0; segment < split.segments; ++segment) {
    const u64 list = (u64{row.index} * split.segments + segment) * mixer.taps + cell.age;
    mode = mode * decay(log_pole_of(mixer, cell), least<int>(split.length, mixer.length - segment * split.length)) +
           mixer.summaries[list * mixer.channels + cell.column];
  }
  return static_cast<float>(mode);
}

// The state before the chunk at `place` of the whole sequence.
struct Target {
  __device__ __forceinline__ Target(const Mixer& mixer, u32 index, int rank)
      : array(part_of(index < mixer.chunks ? mixer.before : mixer.after)),
        first_row(index < mixer.chunks ? index * mixer.batch : 0),
        place(index < mixer.chunks ? place_of(rank, index, kRanks) : mixer.chunks * kRanks) {}

  __device__ __forceinline__ float& at(const Cell& cell, i64 age) const {
    return static_cast<float*>(array.data)[offset_in(array, first_row + cell.batch_row, cell.column, age)];
  }

  const Strided& array;
  const u32 first_row;
  const int place;
};

// `arrived(rank)` is this cell of that rank's message.
template <class Arrived>
__device__ __forceinline__ void take(const Mixer& mixer, const Strided& given, const Target& target, int chunk,
                                     const Cell& cell, Arrived arrived) {
  const auto samples_to = [&](int place) { return i64{target.place - place} * mixer.length; };
  double mode = 0;
  if (kWhat == Carried::modes) {
    mode = chunk > 0 ? target.at(cell, cell.age)
                     : value_at<kAnyType>(given, cell.batch_row, cell.column, cell.age) *
                           decay(log_pole_of(mixer, cell), samples_to(0));
  }
#pragma unroll 1
  for (int rank = 0; rank < kRanks; ++rank) {
    const int from = place_of(rank, chunk, kRanks);
    if (!reaches(mixer, kWhat, from, target.place)) continue;
    if (kWhat == Carried::modes) {
      mode += arrived(rank) * decay(log_pole_of(mixer, cell), samples_to(from + 1));
    } else if (const i64 age = depth_of(mixer, kWhat) - sent_depth(mixer, kWhat) + cell.age - samples_to(from + 1);
               age >= 0) {
      target.at(cell, age) = arrived(rank);
    }
  }
  if (kWhat == Carried::modes) target.at(cell, cell.age) = static_cast<float>(mode);
}

__global__ void __launch_bounds__(kMessageThreads)
    pass_on(const __grid_constant__ Mixer mixer, const Split split, const __grid_constant__ State given, const i64 turn,
            const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow piece) {
  const int chunk = static_cast<int>(turn), depth = depth_of(mixer, kWhat), sent = sent_depth(mixer, kWhat);
  const u32 columns = mixer.channels * (kWhat == Carried::rows ? 3 : 1), count = piece.bytes / sizeof(float);
  const u32 thread = blockIdx.x * kMessageThreads + threadIdx.x, threads = gridDim.x * kMessageThreads;
  const u64 first = piece.first_byte / sizeof(float);
  Exchange<kRanks> exchange(peers, piece);
  exchange.send<float>(
      [&](int peer) { return is_wanted(mixer, kWhat, place_of(peers.rank, chunk, kRanks), peer, kRanks); },
      [&](u64 i) {
        const Cell cell(i, columns, sent);
        return value_to_send(Row(mixer, cell.batch_row, chunk), split, cell);
      });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();
  if (thread == 0 && (!arrived || kWhat == Carried::rows)) *mixer.poison = arrived ? 0 : not_a_number();

#pragma unroll 1
  for (u32 index = 0; arrived && index < mixer.chunks + mixer.stateful; ++index) {
    const Target target(mixer, index, peers.rank);
#pragma unroll 1
    for (u32 i = thread; i < count; i += threads) {
      take(mixer, part_of(given), target, chunk, Cell(first + i, columns, sent),
           [&](int rank) { return exchange.received<float>(rank)[i]; });
    }
    // What lies before the whole sequence.
    const i64 start = i64{target.place} * mixer.length;
    if (kWhat == Carried::modes || chunk > 0 || first > 0 || start >= depth) continue;
#pragma unroll 1
    for (u64 i = thread; i < u64{mixer.batch} * columns * (depth - start); i += threads) {
      const Cell cell(i, columns, depth - start);
      target.at(cell, cell.age) = value_at<kAnyType>(part_of(given), cell.batch_row, cell.column, cell.age + start);
    }
  }
}
