// A spectrum in workspace, between the levels of a long transform. A job has one for each of its steps, but the taps'
// gradient takes the filter's place.
//
// Its points are in two planes: the real and the imaginary parts; or with kCompact the upper halves of both,
// and the byte after those. That changes each part by about 1e-5 of its own size.
//
// Constants: kCompact.
#pragma once

#include "shapejit/common/fft.cuh"
#include "shapejit/common/memory.cuh"
#include "shapejit/hyena_conv_backward/jobs.cuh"

namespace shapejit::backward {

__device__ __forceinline__ u32 spectra_per_job(const Jobs& jobs) { return 2 * jobs.part_size + 1; }

class Planes {
 public:
  // From point `first` on.
  __device__ __forceinline__ Planes(void* spectra, const Jobs& jobs, u32 index, u32 first) {
    u32* start =
        reinterpret_cast<u32*>(static_cast<char*>(spectra) + (u64{index} << jobs.bits) * point_bytes(kCompact));
    major_ = start + first;
    minor_ = reinterpret_cast<Minor*>(start + (1U << jobs.bits)) + first;
  }

  // Teeth of `Width` neighbouring points, as in Comb.
  template <int Width, int N>
  __device__ __forceinline__ void load(Complex (&x)[N], u32 apart) const {
#pragma unroll
    for (int n = 0; n < N / Width; ++n) {
      const auto major = *reinterpret_cast<const Tooth<u32, Width>*>(major_ + n * apart);
      const auto minor = *reinterpret_cast<const Tooth<Minor, Width>*>(minor_ + n * apart);
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        // A part's last byte repeats the one before, which errs to neither side.
        const u32 bytes = minor.word[kCompact ? 0 : i];
        const u32 re = kCompact ? __byte_perm(major.word[i], bytes, 0x1044 + 0x22 * i) : major.word[i];
        const u32 im = kCompact ? __byte_perm(major.word[i], bytes, 0x3255 + 0x22 * i) : bytes;
        x[n * Width + i] = {bit_cast<float>(re), bit_cast<float>(im)};
      }
    }
  }

  template <int Width, int N>
  __device__ __forceinline__ void store(const Complex (&x)[N], u32 apart) const {
#pragma unroll
    for (int n = 0; n < N / Width; ++n) {
      Tooth<u32, Width> major;
      Tooth<Minor, Width> minor;
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const u32 re = bit_cast<u32>(x[n * Width + i].re), im = bit_cast<u32>(x[n * Width + i].im);
        major.word[i] = kCompact ? __byte_perm(re, im, 0x7632) : re;
        const u32 bytes = kCompact ? __byte_perm(re, im, 0x5151) : im;
        minor.word[kCompact ? 0 : i] = !kCompact || i == 0 ? bytes : __byte_perm(minor.word[0], bytes, 0x5410);
      }
      *reinterpret_cast<Tooth<u32, Width>*>(major_ + n * apart) = major;
      *reinterpret_cast<Tooth<Minor, Width>*>(minor_ + n * apart) = minor;
    }
  }

  __device__ __forceinline__ void prefetch(u32 points) const {
    prefetch_to_l2(major_, points * sizeof(u32));
    prefetch_to_l2(minor_, points * sizeof(Minor));
  }

 private:
  using Minor = Choose<kCompact, unsigned short, u32>::type;

  template <class Part, int Width>
  struct alignas(Width * sizeof(Part)) Tooth {
    typename Choose<Width * sizeof(Part) == 2, unsigned short, u32>::type word[ceil_div<int>(Width * sizeof(Part), 4)];
  };

  u32* major_;
  Minor* minor_;
};

}  // namespace shapejit::backward
