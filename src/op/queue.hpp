#pragma once

#include "op/declaration.hpp"

namespace shapejit::detail {

// Checks and queues a call, which is the operator's public struct. If that throws, the group's other ranks hear of it.
void queue(const Declaration& declaration, Engine& engine, const void* call, Stream stream);

}  // namespace shapejit::detail
