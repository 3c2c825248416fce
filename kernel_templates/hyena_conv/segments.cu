// The whole operator for short sequences, or for the heads of long ones. Its time follows the length in small steps,
// where tiles and transforms of fixed sizes would be partly empty.
//
// A block reads a job's inputs into shared memory, convolves them there, and writes the results. Neighbouring threads
// take neighbouring pieces of a tensor and run on into its next row. Bound by the rate of instructions.
//
// Constants: T, H, kTensorCores; kEights, if those take eight channels at once; kX1Across, kX2Across and kOutAcross, if
// pieces go across the channels; kHistory, if that precedes each chunk; and kGated, or else x2 alone is convolved, into
// `out`, which may be x2 if a job has the whole length.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/piece.cuh"
#include "shapejit/hyena_conv/segment_direct.cuh"
#include "shapejit/hyena_conv/segment_toeplitz.cuh"

using namespace shapejit;

constexpr int kWidth = kPieceElements<T>;

// Where a piece starts, from the job's first channel and result, and how many of its elements exist.
template <bool Across>
struct Place {
  int channel, sample, count;

  // For this thread's piece of those from `first_piece` on. They begin with the halo's, and those before sample `first`
  // have no elements. Across, a warp takes eight samples of up to four pieces.
  __device__ __forceinline__ Place(const SegmentJob& job, u32 first_piece, int first) {
    if constexpr (Across) {
      const u32 all = job.rows() / kWidth, bits = job.cut.channel_bits - (sizeof(T) == 2 ? 3 : 2), own = threadIdx.x;
      channel = kWidth * ((own % 4 | own / 32 * 4) & (all - 1));
      sample = (first_piece >> bits) + (bits == 1 ? own / 2 : own / 4 % 8 | own >> (bits + 3) << 3);
    } else {
      channel = (first_piece + threadIdx.x) / job.cut.row_pieces;
      sample = (first_piece + threadIdx.x - channel * job.cut.row_pieces.value) * kWidth;
    }
    sample -= job.cut.halo;
    const int channels = job.channels - channel, samples = job.samples - sample;
    count = sample < first || channels <= 0 || samples <= 0 ? 0 : Across ? channels : samples;
  }

  __device__ __forceinline__ Line<T, false> line(const SegmentJob& job, const Rows& rows) const {
    return {address_in<T>(rows, job.batch, job.first_channel + channel, job.time + sample),
            Across ? rows.channel_stride : rows.time_stride, count};
  }

  // The same address in fewer instructions, for a plain tensor.
  __device__ __forceinline__ T* address(const SegmentJob& job, const Rows& rows) const {
    const int offset = Across ? sample * static_cast<int>(rows.time_stride) + channel
                              : channel * static_cast<int>(rows.channel_stride) + sample;
    return address_in<T>(rows, job.batch, job.first_channel, job.time) + offset;
  }

  template <bool Inner>
  __device__ __forceinline__ void start(ArrivingPiece<T>& piece, const SegmentJob& job, const Rows& rows) const {
    Inner ? piece.start_around(address(job, rows)) : piece.start(line(job, rows));
  }
};

template <class Element, int N>
__device__ __forceinline__ Pack<float, N> widened(const Pack<Element, N>& pack, int count = N) {
  float values[N];
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = i < count ? pack[i] : 0;
  return pack_of<float>(values);
}

template <class Sample>
__device__ __forceinline__ auto staged_product(const Piece<Sample>& x2, const Piece<Sample>& v) {
  if constexpr (kTensorCores) {
    return kGated ? x2 * v : x2;
  } else {
    return kGated ? widened(product_of(x2, v)) : widened(x2);
  }
}

// `Inner` if the inputs are plain and the job is at neither end of them. Returns the products' exponent_carries.
template <bool Inner>
__device__ __forceinline__ u32 read_samples(const SegmentJob& job, const Rows& x1, const Rows& x2, const Rows& v) {
  u32 carries = 0;
#pragma unroll 1
  for (u32 piece = 0; piece + threadIdx.x / 32 * 32 < job.pieces(); piece += kSegmentThreads) {
    const Place<kX2Across> of_signal(job, piece, -job.in_chunk);
    const Place<kX1Across> of_gates(job, piece, 0);
    ArrivingPiece<T> signal, factors, gates;
    if (of_signal.count > 0) {
      of_signal.template start<Inner>(signal, job, x2);
      if (kGated) of_signal.template start<Inner>(factors, job, v);
    }
    if (kGated && of_gates.count > 0) of_gates.template start<Inner>(gates, job, x1);
    if (of_signal.count > 0) {
      const auto product = staged_product<T>(signal.get(), (kGated ? factors : signal).get());
      carries |= exponent_carries(product);
      put<kX2Across, 4>(job.signal(of_signal.channel) + of_signal.sample, job.cut.signal_pitch, product);
    }
    if (kGated && of_gates.count > 0)
      put<kX1Across, 2>(job.gates(of_gates.channel) + of_gates.sample, job.cut.gate_pitch, gates.get());
  }
  return carries;
}

// A thread takes a quad at a time. Returns their exponent_carries.
__device__ __forceinline__ u32 read_history(const SegmentJob& job) {
  const u32 quads = (job.before - job.in_chunk) / 4;
  u32 carries = 0;
#pragma unroll 1
  for (u32 number = threadIdx.x; number < job.channels * quads; number += kSegmentThreads) {
    const int channel = number / quads, first = 4 * (number % quads) - job.before;
    const auto earlier = job.earlier(channel).load<4>(first);
    const auto quad = pack_of<Staged>({earlier[0], earlier[1], earlier[2], earlier[3]});
    carries |= exponent_carries(quad);
    put<false, 4>(job.signal(channel) + first, 0, quad);
  }
  return carries;
}

// The last threads take them, since those have the fewest samples to read.
__device__ __forceinline__ void read_taps(const SegmentJob& job) {
  const Segments& cut = job.cut;
  const Filters& filters = job.filters;
  const u32 count = least(cut.job_filters, cut.all_filters - job.first_filter);
#pragma unroll 1
  for (u32 piece = kSegmentThreads - 1 - threadIdx.x; piece < count * cut.tap_pieces.value; piece += kSegmentThreads) {
    const u32 row = piece / cut.tap_pieces, filter = job.first_filter + row;
    const u32 tap = (piece - row * cut.tap_pieces.value) * kPieceElements<H>;
    const int left = cut.taps - tap;
    ArrivingPiece<H> taps{};
    const i64 offset = filter * filters.filter_stride + tap * filters.tap_stride;
    if (left > 0) {
      H* const first = static_cast<H*>(filters.taps) + offset;
      offset >= kPieceMargin&& offset + kPieceMargin < cut.plain_taps ? taps.start_around(first)
                                                                      : taps.start({first, filters.tap_stride, left});
    }
    put<false, 4>(job.taps(filter) + tap, 0, widened(taps.get(), left));
  }
}

template <bool Plain>
__device__ __forceinline__ void write(const SegmentJob& job, const Rows& out) {
#pragma unroll 1
  for (u32 piece = 0; piece + threadIdx.x / 32 * 32 < job.pieces(); piece += kSegmentThreads) {
    const Place<kOutAcross> place(job, piece, 0);
    if (place.count == 0) continue;
    const auto* first = reinterpret_cast<const BitsOf<T>*>(job.gates(place.channel) + place.sample);
    Piece<T> results{};
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      results.word[i * sizeof(T) / 4] += u32{first[i * (kOutAcross ? job.cut.gate_pitch : 1)]}
                                         << (i * sizeof(T) % 4 * 8);
    if constexpr (Plain) {
      *reinterpret_cast<Piece<T>*>(place.address(job, out)) = results;
    } else {
      place.line(job, out).store(0, results);
    }
  }
}

// Begins with a barrier.
template <class Half>
__device__ __forceinline__ void convolve(const SegmentJob& job, const Rows& x2, const Rows& v, u32 carries) {
  if constexpr (same_type<Half, float>) {
    __syncthreads();
    convolve_directly(job);
  } else {
    __shared__ typename SegmentToeplitz<Half>::Shared shared;
    constexpr bool kCheck = kEights && same_type<Half, f16>;
    const bool may_have_overflowed = __syncthreads_or(kCheck && has_carries(carries)) && kCheck;
    SegmentToeplitz<Half> toeplitz(job, shared);
    !kEights || may_have_overflowed ? toeplitz.by_channels(x2, v) : toeplitz.by_eights();
  }
}

__global__ void __launch_bounds__(kSegmentThreads, 4)
    segments(const Rows out, const Rows x1, const Rows x2, const Rows v, const Extent extent, const Filters filters,
             const History history, const Segments cut) {
  const SegmentJob job(cut, filters, extent, history);
  const bool inner = cut.plain_inputs && job.batch + job.first_channel > 0 &&
                     (job.batch + 1 < extent.batch || job.first_channel + job.rows() + kPieceMargin <= extent.channels);
  wait_for_predecessor();
  admit_successor();
  if (!kTensorCores) read_taps(job);
  const u32 carries = inner ? read_samples<true>(job, x1, x2, v) : read_samples<false>(job, x1, x2, v);
  convolve<Staged>(job, x2, v, carries | (kHistory ? read_history(job) : 0));
  __syncthreads();
  cut.plain_out ? write<true>(job, out) : write<false>(job, out);
}
