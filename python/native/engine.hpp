// The process's one engine, which is never called with the GIL held where it may wait.
#pragma once

#include "gil.hpp"
#include "shapejit/shapejit.hpp"

namespace shapejit::python {

// Made on first use, so that a program can still set variables after the import. Graphs may use it until the exit.
Engine& engine();

}  // namespace shapejit::python
