// The element types c64 and c128.
#pragma once

#ifdef SHAPEJIT_EMULATOR
#include <complex>
#else
#include <cuda/std/complex>
#endif

namespace shapejit {

#ifdef SHAPEJIT_EMULATOR
using ::std::complex;
#else
using ::cuda::std::complex;
#endif

}  // namespace shapejit
