// signature.cuh for a source that is compiled as C++11 or C++14.
#pragma once

namespace shapejit {
namespace signature {

constexpr unsigned kOther = 1, kInteger = 2, kFloating = 3, kPointer = 4, kSizeShift = 3, kConst = 1U << 31;

template <class T>
struct Kind {
  static constexpr unsigned value = kOther;
};
#define SHAPEJIT_KIND(T, kind)              \
  template <>                               \
  struct Kind<T> {                          \
    static constexpr unsigned value = kind; \
  };
#define SHAPEJIT_INTEGERS(T) SHAPEJIT_KIND(signed T, kInteger) SHAPEJIT_KIND(unsigned T, kInteger)
SHAPEJIT_KIND(float, kFloating)
SHAPEJIT_KIND(double, kFloating)
SHAPEJIT_KIND(bool, kInteger)
SHAPEJIT_KIND(char, kInteger)
SHAPEJIT_INTEGERS(char)
SHAPEJIT_INTEGERS(short)
SHAPEJIT_INTEGERS(int)
SHAPEJIT_INTEGERS(long)
SHAPEJIT_INTEGERS(long long)
#undef SHAPEJIT_INTEGERS
#undef SHAPEJIT_KIND

template <class T>
struct Code {
  static constexpr unsigned value = sizeof(T) << kSizeShift | Kind<T>::value;
};

template <class T, bool Arithmetic = Kind<T>::value != kOther>
struct Target : Code<T> {};
template <class T>
struct Target<T, false> : Kind<T> {};

template <class T>
struct Code<T*> {
  static constexpr unsigned value = kPointer | Target<T>::value;
};
template <class T>
struct Code<const T*> {
  static constexpr unsigned value = kConst | Code<T*>::value;
};

// NVRTC reports the mangled name of this kernel, which spells the codes.
template <unsigned... Codes>
__global__ void codes() {}

template <class Kernel>
struct Of;
template <class... Parameters>
struct Of<void (*)(Parameters...)> {
  static constexpr void (*address)() = &codes<Code<Parameters>::value...>;
};

}  // namespace signature
}  // namespace shapejit
