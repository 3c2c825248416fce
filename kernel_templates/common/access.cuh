// Marks the pointers that a kernel only reads through, so that the host can let it have immutable arrays there.
#pragma once

#include "shapejit/common/signature.cuh"

namespace shapejit::signature {

inline constexpr unsigned kConst = 1U << 31;

template <class T>
struct Code<const T*> {
  static constexpr unsigned value = kConst | Code<T*>::value;
};

}  // namespace shapejit::signature
