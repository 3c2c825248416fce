// The real ends of a transform: a thread's samples on their way in, and its results on their way out.
//
// Constants: T, H; kGates: see Signals; kAligned, kTapsAligned: whether pairs of samples, and of taps and their sums,
// are aligned packs.
#pragma once

#include "shapejit/common/fft.cuh"
#include "shapejit/common/memory.cuh"
#include "shapejit/hyena_conv_backward/jobs.cuh"

namespace shapejit::backward {

// The thread has `Count` teeth, `apart` from each other, of `Width` neighbouring points from `first` on. The teeth of
// all threads fill the transform, so reversing time makes each thread another's mirror image.
template <int Count, int Width>
class Comb {
 public:
  static constexpr int kPoints = Count * Width;

  template <class Sample>
  struct Teeth {
    Pack<Sample, 2> packs[Count];

    __device__ __forceinline__ float operator[](int i) const { return packs[i / Width][i % Width]; }
  };

  __device__ __forceinline__ Comb(const Signals& signals, const Parameters& parameters, const Jobs& jobs, u32 first,
                                  u32 apart)
      : signals_(signals), parameters_(parameters), jobs_(jobs), first_(first), apart_(apart) {}

  // Sets the real parts. Returns the thread's share of the bias's gradient, if this is w and that is needed.
  __device__ __forceinline__ float load(Complex (&x)[kPoints], const Job& job, u32 step) const {
    const Role role = job.role(step);
    float values[kPoints], sum = 0;
    if (role == Role::filter) {
      const Teeth<H> taps = read(line_in<H>(parameters_.taps, job.filter(), first_));
#pragma unroll
      for (int i = 0; i < kPoints; ++i) x[i].re = taps[i] * inverse_size(jobs_);
    } else if (const Member member = job.member(step); role == Role::u) {
      product(values, signals_.x2, signals_.v, member, first_);
#pragma unroll
      for (int i = 0; i < kPoints; ++i) x[i].re = values[i];
    } else {
      product(values, signals_.grad_out, signals_.x1, member, mirrored());
#pragma unroll
      for (int i = 0; i < kPoints; ++i) x[kPoints - 1 - i].re = values[i];
      if (!jobs_.needs.bias) return 0;
      product(values, signals_.x2, signals_.v, member, mirrored());
#pragma unroll
      for (int i = 0; i < kPoints; ++i) sum = fmaf(x[kPoints - 1 - i].re, values[i], sum);
    }
    return sum;
  }

  // Keeps a warp's shares in the first of `slots` from `slot` on, and zeros in the others.
  __device__ __forceinline__ void keep_bias_sum(float share, const Member& member, u32 slot, u32 slots) const {
    const float sum = sum_across_lanes(share);
    const u64 sequence = member.channel * jobs_.batch + member.batch;
    const u32 lane = threadIdx.x % 32;
    if (lane < slots) signals_.bias_sums[(sequence << jobs_.bits) / kBiasPoints + slot + lane] = lane == 0 ? sum : 0;
  }

  // What `store` multiplies by first.
  __device__ __forceinline__ Teeth<T> gates(const Job& job, u32 step) const {
    const bool is_u = job.role(step) == Role::u;
    auto line = line_of(is_u ? signals_.grad_out : signals_.v, job.member(step), is_u ? first_ : mirrored());
    if (!kGates || job.role(step) == Role::taps || (!is_u && signals_.gradients.x2.data == nullptr)) line.end = 0;
    return read(line);
  }

  __device__ __forceinline__ void store(const Complex (&x)[kPoints], const Job& job, u32 step,
                                        const Teeth<T>& gates) const {
    const Role role = job.role(step);
    const auto reversed = [&](int i) { return x[kPoints - 1 - i].re; };
    const Gradients& gradients = signals_.gradients;
    if (role == Role::taps) {
      const auto scaled = [&](int i) { return reversed(i) * inverse_size(jobs_); };
      if (same_type<H, float> || signals_.tap_sums.element == abi::Element::f32) {
        write(line_in<float>(signals_.tap_sums, job.number(), mirrored()), scaled);
      } else {
        write(line_in<H>(signals_.tap_sums, job.number(), mirrored()), scaled);
      }
    } else if (const Member member = job.member(step); role == Role::u) {
      write(line_of(gradients.x1, member, first_), [&](int i) { return x[i].re * (kGates ? gates[i] : 1); });
    } else {
      const bool both = kGates && gradients.v.data != nullptr;
      auto line = line_of(signals_.x2, member, mirrored());
      if (!both) line.end = 0;
      const Teeth<T> x2 = read(line);
      if (gradients.x2.data != nullptr)
        write(line_of(gradients.x2, member, mirrored()), [&](int i) { return reversed(i) * (kGates ? gates[i] : 1); });
      if (both) write(line_of(gradients.v, member, mirrored()), [&](int i) { return reversed(i) * x2[i]; });
    }
  }

  // One thread calls these.
  __device__ __forceinline__ void prefetch_filter(const Job& job) const {
    if (parameters_.taps.column_stride == 1)
      prefetch_to_l2(line_in<H>(parameters_.taps, job.filter(), 0).data, parameters_.length * sizeof(H));
  }
  __device__ __forceinline__ void prefetch_member(const Member& member) const {
    const auto prefetch = [&](const Rows& rows) {
      if (rows.data != nullptr) prefetch_to_l2(line_of(rows, member, 0).data, jobs_.length * sizeof(T));
    };
    prefetch(signals_.grad_out);
    prefetch(signals_.x1);
    prefetch(signals_.x2);
    prefetch(signals_.v);
  }

 private:
  __device__ __forceinline__ u32 mirrored() const { return apart_ - Width - first_; }

  __device__ __forceinline__ Line<T, kAligned> line_of(const Rows& rows, const Member& member, u32 first) const {
    return {address_in<T>(rows, member.batch, member.channel, 0) + first, 1, static_cast<int>(jobs_.length - first)};
  }

  template <class Tap>
  __device__ __forceinline__ Line<Tap, kTapsAligned> line_in(const Matrix& matrix, u32 row, u32 first) const {
    const i64 stride = kTapsAligned ? 1 : matrix.column_stride;
    return {static_cast<Tap*>(matrix.data) + row * matrix.row_stride + first * stride, stride,
            static_cast<int>(parameters_.length - first)};
  }

  template <class Sample, bool Aligned>
  __device__ __forceinline__ Teeth<Sample> read(const Line<Sample, Aligned>& line) const {
    Teeth<Sample> teeth{};
#pragma unroll
    for (int n = 0; n < Count; ++n) {
      if constexpr (Width == 2) {
        teeth.packs[n] = line.template load<2>(n * apart_);
      } else if (line.has(n * apart_)) {
        teeth.packs[n].word[0] = *reinterpret_cast<const BitsOf<Sample>*>(line.at(n * apart_));
      }
    }
    return teeth;
  }

  template <class Sample, bool Aligned, class Value>
  __device__ __forceinline__ void write(const Line<Sample, Aligned>& line, Value value) const {
#pragma unroll
    for (int n = 0; n < Count; ++n) {
      if constexpr (Width == 2) {
        line.store(n * apart_, pack_of<Sample>({value(2 * n), value(2 * n + 1)}));
      } else if (line.has(n * apart_)) {
        *line.at(n * apart_) = Sample(value(n));
      }
    }
  }

  __device__ __forceinline__ void product(float (&values)[kPoints], const Rows& rows, const Rows& gate,
                                          const Member& member, u32 first) const {
    const Teeth<T> samples = read(line_of(rows, member, first));
    const Teeth<T> factors = kGates ? read(line_of(gate, member, first)) : Teeth<T>{};
#pragma unroll
    for (int i = 0; i < kPoints; ++i) values[i] = samples[i] * (kGates ? factors[i] : 1);
  }

  const Signals& signals_;
  const Parameters& parameters_;
  const Jobs& jobs_;
  u32 first_, apart_;
};

}  // namespace shapejit::backward
