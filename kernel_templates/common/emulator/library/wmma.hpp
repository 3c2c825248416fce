// Stands for <mma.h>, so that a file's other kernels compile. The emulator has no fragments.
#pragma once

#include <cuda_bf16.h>

namespace nvcuda::wmma {}
