// Describes a kernel's parameters to the host, in the codes of detail::parameter_code in shapejit/kernel.hpp.
#pragma once

namespace shapejit::signature {

inline constexpr unsigned kOther = 1, kInteger = 2, kFloating = 3, kPointer = 4, kSizeShift = 3;
// Marks the pointers that a kernel only reads through, so that the host can let it have immutable arrays there.
inline constexpr unsigned kConst = 1U << 31;

template <class T, class... Options>
inline constexpr bool one_of = false;
template <class T, class First, class... Rest>
inline constexpr bool one_of<T, First, Rest...> = one_of<T, Rest...>;
template <class T, class... Rest>
inline constexpr bool one_of<T, T, Rest...> = true;

template <class T>
inline constexpr unsigned class_of = one_of<T, float, double> ? kFloating
                                     : one_of<T, bool, char, signed char, unsigned char, short, unsigned short, int,
                                              unsigned, long, unsigned long, long long, unsigned long long>
                                         ? kInteger
                                         : kOther;

template <class T>
struct Code {
  static constexpr unsigned value = sizeof(T) << kSizeShift | class_of<T>;
};

template <class T, bool Arithmetic = class_of<T> != kOther>
struct Target : Code<T> {};
template <class T>
struct Target<T, false> {
  static constexpr unsigned value = kOther;
};
template <class T>
struct Target<const T, false> : Target<T> {};

template <class T>
struct Code<T*> {
  static constexpr unsigned value = kPointer | Target<T>::value;
};
template <class T>
struct Code<const T*> {
  static constexpr unsigned value = kConst | Code<T*>::value;
};

// NVRTC reports the mangled name of this variable, which spells the codes. The emulator reads its value.
template <unsigned... Codes>
__device__ const unsigned codes[sizeof...(Codes) + 1] = {Codes..., 0};

template <class Kernel>
struct Of;
template <class... Parameters>
struct Of<void (*)(Parameters...)> {
  static constexpr auto* address = &codes<Code<Parameters>::value...>;
};

}  // namespace shapejit::signature
