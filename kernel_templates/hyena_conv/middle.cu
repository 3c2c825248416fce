// The middle of a transform of several levels: convolves each remainder of 2^kBits points with the filter's, in place.
//
// Constants: kBits, kFullPrecision, kPrecise.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/block_fft.cuh"
#include "shapejit/hyena_conv/sequences.cuh"
#include "shapejit/hyena_conv/spectra.cuh"

using namespace shapejit;

// This thread's points of one remainder of a spectrum.
class Row {
 public:
  __device__ __forceinline__ Row(const Spectra& spectra, u32 index, u32 remainder)
      : pairs_(points_of<2>(spectra, index, remainder << kBits) + threadIdx.x) {}

  __device__ __forceinline__ void prefetch() const {
    if (threadIdx.x == 0) prefetch_to_l2(pairs_, sizeof(Complex) << kBits);
  }

  __device__ __forceinline__ void load(Points& x) const {
#pragma unroll
    for (int n = 0; n < kPairs; ++n) pairs_[n * kFftThreads].load(x + 2 * n);
  }

  __device__ __forceinline__ void store(const Points& x) const {
#pragma unroll
    for (int n = 0; n < kPairs; ++n) pairs_[n * kFftThreads].store(x + 2 * n);
  }

 private:
  Stored<2>* pairs_;
};

__global__ void __launch_bounds__(kFftThreads, 512 / kFftThreads)
    middle(const Spectra spectra, const Sequences sequences, const Filters filters) {
  const Round round(sequences, filters);
  const u32 depth = spectra.bits - kBits;
  const u32 size = round.size();
  const u32 to_filter_spectrum = size - round.first_filter();
  const auto row = [&](u32 index, u32 remainder) { return Row(spectra, index, remainder); };
  // The jobs are the first remainder of every sequence, then the second, and so on.
  const Stretch stretch(size << depth);
  u32 number = stretch.begin % size;
  u32 remainder = stretch.begin / size;
  Sequence sequence = round[number];
  bool new_filter = true;
  BlockConvolution<false, 0, kPrecise> convolution;
  wait_for_predecessor();
  admit_successor();

#pragma unroll 1
  for (u32 left = stretch.count; left > 0; --left) {
    convolution.start(left, Remainder().part(remainder, depth));
    float bias = 0;
    Points x;
    // A new filter goes through the same copy of the transform's code as the signal after it.
#pragma unroll 1
    for (u32 pass = 0;; ++pass) {
      const bool is_filter = new_filter && pass == 0;
      row(is_filter ? sequence.filter + to_filter_spectrum : number, remainder).load(x);
      if (is_filter) {
        row(number, remainder).prefetch();
      } else if (left > 1 && number + 1 < size) {
        const u32 filter = round.after(sequence).filter;
        row(filter == sequence.filter ? number + 1 : filter + to_filter_spectrum, remainder).prefetch();
      }
      bias = bias_of(filters, sequence.channel) * unscale(spectra.bits);
      convolution.forward(x, pass);
      if (!is_filter) break;
      convolution.keep_as_filter(x);
    }

    convolution.multiply_and_back(x, bias, [] {});
    row(number, remainder).store(x);

    const bool wraps = ++number == size;
    const Sequence next = wraps ? round[number = 0] : round.after(sequence);
    remainder += wraps ? 1 : 0;
    new_filter = wraps || next.filter != sequence.filter;
    sequence = next;
  }
}
