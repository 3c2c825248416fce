// The standard headers that nvcc reads before any file. A source gets them once it has failed to compile as it is.
#pragma once

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <limits>
#include <type_traits>
#include <utility>
