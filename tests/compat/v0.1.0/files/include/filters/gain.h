#include "unit.h"
constexpr float kGain = 3 * kUnit;
