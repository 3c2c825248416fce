// Sends one piece of what a chunk's gradients mean for earlier chunks, to the ranks that need it: its first values of
// dy, what it adds to the modes' carries, or the gradients of its first features. What arrives is put behind each of
// this rank's chunks. Bound by latency.
//
// Constants: those of row.cuh, kRanks and kCarried.
#include "shapejit/common/exchange.cuh"
#include "shapejit/hyena_mixer/cell.cuh"
#include "shapejit/hyena_mixer/row.cuh"
#include "shapejit/hyena_mixer_backward/modes.cuh"

using namespace shapejit;

constexpr Carried kWhat = static_cast<Carried>(kCarried);

// Segments count from the end.
__device__ __forceinline__ int begin_of(const Workspace& workspace, u32 segment) {
  return larger<int>(workspace.mixer.length - (segment + 1) * workspace.backward.split.length, 0);
}

// A feature's gradient, or dy.
struct Samples {
  using Value = float;

  static __device__ __forceinline__ float to_send(const Row& row, const Workspace& workspace, const Cell& cell) {
    if (kWhat == Carried::rows) {
      const u32 segment = (row.mixer.length - 1 - cell.age) / workspace.backward.split.length;
      return workspace.head(segment + 1, cell.age - begin_of(workspace, segment), cell.column);
    }
    const Strided& grad_out = workspace.backward.grad_out;
    const T given =
        static_cast<const T*>(grad_out.data)[offset_in(grad_out, row.batch_row, row.origin + cell.age, cell.column)];
    Feature gate(row, 3 * cell.column + kGate);
    gate.start_at(row, cell.age);
    return row.keeps(cell.age) ? float(given) * gate.next(row.z_within(cell.age, gate.column)) : 0;
  }

  static __device__ __forceinline__ void start(const Workspace& /*workspace*/, const Cell& /*cell*/) {}

  // From a chunk that starts `distance` samples after the workspace's ends.
  static __device__ __forceinline__ void take(const Workspace& workspace, const Cell& cell, i64 distance, float value) {
    const i64 age = distance + cell.age;
    if (age >= depth_of(workspace.mixer, kWhat)) return;
    (kWhat == Carried::rows ? workspace.head(0, age, cell.column) : *workspace.later(age, cell.column)) = value;
  }
};

struct Modes {
  using Value = Carry;

  static __device__ __forceinline__ Carry to_send(const Row& row, const Workspace& workspace, const Cell& cell) {
    const Split& split = workspace.backward.split;
    const float log_pole = log_pole_at(row.mixer, cell.age, cell.column);
    Leap leap(log_pole, split.length);
    WideCarry carried;
#pragma unroll 1
    for (u32 segment = 0; segment < split.segments; ++segment) {
      if (segment + 1 == split.segments) leap = Leap(log_pole, row.mixer.length - segment * split.length);
      carried.move(leap);
      carried.add(workspace.carry(segment + 1, cell.age, cell.column));
    }
    return carried.rounded();
  }

  static __device__ __forceinline__ void start(const Workspace& workspace, const Cell& cell) {
    workspace.carry(0, cell.age, cell.column) = {};
  }

  static __device__ __forceinline__ void take(const Workspace& workspace, const Cell& cell, i64 distance, Carry value) {
    Carry& own = workspace.carry(0, cell.age, cell.column);
    WideCarry carried{value.sum, value.moment};
    carried.move(Leap(log_pole_at(workspace.mixer, cell.age, cell.column), distance));
    carried.add(own);
    own = carried.rounded();
  }
};

using Kind = Choose<kWhat == Carried::modes, Modes, Samples>::type;

__global__ void __launch_bounds__(kMessageThreads)
    pass_back(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward, const i64 turn,
              const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow piece) {
  const int chunk = static_cast<int>(turn);
  const u32 count = piece.bytes / sizeof(Kind::Value);
  const auto cell_at = [&](u64 i) {
    return Cell(i, mixer.channels * (kWhat == Carried::rows ? 3 : 1), sent_depth(mixer, kWhat));
  };
  Exchange<kRanks> exchange(peers, piece);
  exchange.send<Kind::Value>(
      [&](int peer) { return is_wanted_back(mixer, kWhat, place_of(peers.rank, chunk, kRanks), peer, kRanks); },
      [&](u64 i) {
        const Cell cell = cell_at(i);
        const Row row(mixer, cell.batch_row, chunk);
        return Kind::to_send(row, {mixer, backward, row.index}, cell);
      });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();
  if (!arrived && threadIdx.x == 0) *mixer.poison = not_a_number();

#pragma unroll 1
  for (u32 i = blockIdx.x * kMessageThreads + threadIdx.x; arrived && i < count; i += gridDim.x * kMessageThreads) {
    const Cell cell = cell_at(piece.first_byte / sizeof(Kind::Value) + i);
#pragma unroll 1
    for (u32 own = 0; own < mixer.chunks; ++own) {
      const Workspace workspace{mixer, backward, own * mixer.batch + cell.batch_row};
      const int place = place_of(peers.rank, own, kRanks);
      if (chunk == 0) Kind::start(workspace, cell);
#pragma unroll 1
      for (int rank = 0; rank < kRanks; ++rank) {
        const int from = place_of(rank, chunk, kRanks);
        if (!reaches(mixer, kWhat, place, from)) continue;
        Kind::take(workspace, cell, i64{from - place - 1} * mixer.length, exchange.received<Kind::Value>(rank)[i]);
      }
    }
  }
}
