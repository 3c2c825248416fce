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

#ifndef SHAPEJIT_EMULATOR  // whose own takes any type
template <class T, class = typename Narrow<T>::type>
__device__ __forceinline__ T __ldg(const T* address) {
  return bit_cast<T>(::__ldg(&address->bits));
}
#endif

}  // namespace shapejit
