// Follows the toolkit's <cuda_bf16.h>, which brings <cuda_fp16.h> with it.
#pragma once

#include "shapejit/common/emulator/library/fp16.hpp"

SHAPEJIT_NARROW_FUNCTIONS(__nv_bfloat16, __nv_bfloat162, bfloat16)
