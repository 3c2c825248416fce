// Arithmetic on bf16 and f16. Two of a kind give that kind; with any other number, they convert to float.
// All are templates, so that a source's own overloads come first.
#pragma once

namespace shapejit {

template <class T>
struct Narrow {};
template <>
struct Narrow<bf16> {
  using type = bf16;
};
template <>
struct Narrow<f16> {
  using type = f16;
};

#define SHAPEJIT_OPERATOR(op)                                             \
  template <class T, class = typename Narrow<T>::type>                    \
  __device__ __forceinline__ T operator op(const T& a, const T& b) {      \
    return T(float(a) op float(b));                                       \
  }                                                                       \
  template <class T, class Other, class = typename Narrow<T>::type>       \
  __device__ __forceinline__ T& operator op## = (T & a, const Other& b) { \
    return a = T(float(a) op float(b));                                   \
  }
SHAPEJIT_OPERATOR(+)
SHAPEJIT_OPERATOR(-)
SHAPEJIT_OPERATOR(*)
SHAPEJIT_OPERATOR(/)
#undef SHAPEJIT_OPERATOR

template <class T, class = typename Narrow<T>::type>
__device__ __forceinline__ T operator-(const T& a) {
  return T(-float(a));
}

template <class T, class = typename Narrow<T>::type>
__device__ __forceinline__ float __half2float(const T& a) {
  return float(a);
}

template <class T, class = typename Narrow<T>::type>
__device__ __forceinline__ float __bfloat162float(const T& a) {
  return float(a);
}

#ifndef SHAPEJIT_EMULATOR  // whose own take any type
// Within the aligned word that holds it.
template <class T, class Other, class = typename Narrow<T>::type>
__device__ T atomicAdd(T* address, const Other& value) {
  const u64 place = reinterpret_cast<u64>(address);
  u32* const word = reinterpret_cast<u32*>(place & ~u64{3});
  const u32 shift = place & 2 ? 16 : 0;
  for (u32 seen = *word;;) {
    const T old = bit_cast<T>(static_cast<unsigned short>(seen >> shift));
    const u32 sum = T(float(old) + float(value)).bits;
    const u32 found = ::atomicCAS(word, seen, (seen & ~(0xffffU << shift)) | sum << shift);
    if (found == seen) return old;
    seen = found;
  }
}

template <class T, class = typename Narrow<T>::type>
__device__ __forceinline__ T __ldg(const T* address) {
  return bit_cast<T>(::__ldg(&address->bits));
}
#endif

}  // namespace shapejit
