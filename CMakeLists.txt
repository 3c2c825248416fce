cmake_minimum_required(VERSION 3.22)
project(shapejit VERSION 0.2.0 DESCRIPTION "Shape-specialised CUDA kernels" LANGUAGES CXX)

option(SHAPEJIT_TOOL "Build the shapejit command" ${PROJECT_IS_TOP_LEVEL})
option(SHAPEJIT_PYTHON "Build the Python package into <build>/python" OFF)
option(SHAPEJIT_TESTS "Build the tests and the examples" OFF)
option(SHAPEJIT_SANITIZE "Use ASan and UBSan, in emulated kernels too" OFF)
option(SHAPEJIT_SANITIZE_THREADS "Use ThreadSanitizer in the host code" OFF)
option(SHAPEJIT_UNITY "Compile many sources as one: faster from scratch, slower after an edit" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/exports.cmake)
include(cmake/sanitizers.cmake)
include(cmake/unity.cmake)

add_library(shapejit_warnings INTERFACE)
target_compile_options(shapejit_warnings INTERFACE -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion)

file(GLOB_RECURSE templates CONFIGURE_DEPENDS kernel_templates/*)
add_custom_command(
  OUTPUT templates.cpp
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${PROJECT_SOURCE_DIR}/kernel_templates" -DOUTPUT=templates.cpp
          -P "${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake"
  DEPENDS ${templates} cmake/embed_templates.cmake
  VERBATIM)

# A wheel is built elsewhere, often with headers in a temporary folder, where nothing may later be looked for.
if(SKBUILD)
  set(SHAPEJIT_BUILD_TOOLKIT "")
endif()
configure_file(cmake/build.cpp.in build.cpp @ONLY)

# The library's code, shared by libshapejit, the Python module and the tests.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(shapejit_objects OBJECT ${sources} templates.cpp build.cpp)
target_include_directories(shapejit_objects PUBLIC include src kernel_templates)
target_include_directories(shapejit_objects SYSTEM PUBLIC "${SHAPEJIT_FMT_INCLUDE}" "${SHAPEJIT_CUDA_INCLUDE}"
                           PRIVATE "${SHAPEJIT_SPDLOG_INCLUDE}" "${SHAPEJIT_XXHASH_INCLUDE}")
target_compile_definitions(shapejit_objects PUBLIC FMT_HEADER_ONLY=1
                           PRIVATE SPDLOG_FMT_EXTERNAL SHAPEJIT_VERSION="${PROJECT_VERSION}")
target_compile_options(shapejit_objects PRIVATE -fno-semantic-interposition)
target_precompile_headers(shapejit_objects PRIVATE <algorithm> <chrono> <filesystem> <functional> <future> <map> <memory>
                          <variant> <vector> <fmt/core.h>)
# Before glibc 2.34, shm_open is in librt.
target_link_libraries(shapejit_objects PUBLIC Boost::context Threads::Threads ${CMAKE_DL_LIBS} rt
                      PRIVATE nlohmann_json::nlohmann_json shapejit_warnings)
# These change with every kernel and every way of packaging, and should cost no more than themselves to rebuild.
set_source_files_properties("${PROJECT_BINARY_DIR}/templates.cpp" "${PROJECT_BINARY_DIR}/build.cpp"
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
shapejit_unity(shapejit_objects "src/core src/device src/jit src/peer" "src/op src/ops src/plan")
shapejit_sanitize_scheduler(src/device/emulator/barriers.cpp src/device/emulator/fiber.cpp
                            src/device/emulator/multiprocessor.cpp)

add_library(shapejit SHARED)
add_library(shapejit::shapejit ALIAS shapejit)
target_link_libraries(shapejit PRIVATE shapejit_objects)
shapejit_export_only(shapejit library)
# It is never unloaded, since its background threads outlive every engine.
target_link_options(shapejit PRIVATE LINKER:-z,nodelete)
target_compile_features(shapejit PUBLIC cxx_std_20)
target_include_directories(shapejit PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
set_target_properties(shapejit PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(SHAPEJIT_TOOL)
  add_subdirectory(tools/cli)
endif()
if(SHAPEJIT_PYTHON)
  add_subdirectory(python)
endif()
if(SHAPEJIT_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

if(NOT SKBUILD)
  set(package "${CMAKE_INSTALL_LIBDIR}/cmake/shapejit")
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(shapejit-config-version.cmake COMPATIBILITY SameMajorVersion)
  install(TARGETS shapejit EXPORT shapejit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY include/shapejit TYPE INCLUDE)
  install(EXPORT shapejit FILE shapejit-config.cmake NAMESPACE shapejit:: DESTINATION "${package}")
  install(FILES "${PROJECT_BINARY_DIR}/shapejit-config-version.cmake" DESTINATION "${package}")
endif()
