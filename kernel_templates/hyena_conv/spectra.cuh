// How a round's spectra lie in workspace between the levels of a long transform.
//
// They stay in f32 whatever the samples' type. A rounding there is in proportion to the signal, while the result may be
// far smaller, as where a filter removes a mean.
#pragma once

#include "shapejit/common/fft.cuh"
#include "shapejit/hyena_conv/abi.cuh"

namespace shapejit {

using namespace abi::hyena;

// Count neighbouring points, which move in one access.
template <int Count>
struct alignas(Count * sizeof(Complex)) Stored {
  Complex point[Count];

  __device__ __forceinline__ void load(Complex* x) const {
    const Stored own = *this;
    memcpy(x, &own, sizeof(own));
  }

  __device__ __forceinline__ void store(const Complex* x) {
    Stored own;
    memcpy(&own, x, sizeof(own));
    *this = own;
  }
};

// The points of spectrum `index`, from `first` on.
template <int Count>
__device__ __forceinline__ Stored<Count>* points_of(const Spectra& spectra, u32 index, u32 first) {
  return reinterpret_cast<Stored<Count>*>(static_cast<Complex*>(spectra.data) + (u64{index} << spectra.bits) + first);
}

}  // namespace shapejit
