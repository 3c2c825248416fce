// What CMake found when the library was built. They are kept out of the compiler's flags, so that a wheel can be made
// from the objects of an ordinary build.
#pragma once

namespace shapejit::detail {

extern const char* const kBuildToolkit;      // whose headers were used; empty in a wheel
extern const char* const kEmulatorCompiler;  // unless SHAPEJIT_CXX names another

}  // namespace shapejit::detail
