// Follows the toolkit's <cuda_fp16.h>.
#pragma once

#include "shapejit/common/emulator/library/narrow_floats.hpp"

SHAPEJIT_NARROW_FUNCTIONS(__half, __half2, half)
