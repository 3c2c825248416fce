// For the generic variant of a user's operator: a kernel that takes the sizes, then calls the user's as a function.
// It has a parameter for all that the operator can pass, and marks those that the user's kernel leaves out.
#pragma once

namespace shapejit {
namespace any_size {

// The host knows it by its size.
struct Unused {
  char bytes[3];
};

template <int Index, class Kernel>
struct ParameterOf {
  using Type = Unused;
};
template <int Index, class First, class... Rest>
struct ParameterOf<Index, void (*)(First, Rest...)> : ParameterOf<Index - 1, void (*)(Rest...)> {};
template <class First, class... Rest>
struct ParameterOf<0, void (*)(First, Rest...)> {
  using Type = First;
};

// Moves the arguments to `Taken` one by one, until the first that is unused.
template <class Kernel, Kernel kKernel, class... Taken>
struct Caller {
  static __device__ __forceinline__ void call(Taken... taken) { kKernel(taken...); }

  template <class... Rest>
  static __device__ __forceinline__ void call(Taken... taken, Unused, Rest...) {
    kKernel(taken...);
  }

  template <class Next, class... Rest>
  static __device__ __forceinline__ void call(Taken... taken, Next next, Rest... rest) {
    Caller<Kernel, kKernel, Taken..., Next>::call(taken..., next, rest...);
  }
};

}  // namespace any_size
}  // namespace shapejit
