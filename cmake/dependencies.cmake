# Everything is header-only or static, so the binaries need only the C++ runtime.
find_package(Threads REQUIRED)
if(NOT DEFINED Boost_USE_STATIC_LIBS)
  set(Boost_USE_STATIC_LIBS ON)
endif()
find_package(Boost CONFIG QUIET COMPONENTS context)
find_package(nlohmann_json QUIET)
if(SHAPEJIT_TOOL)
  find_package(CLI11 QUIET)
endif()
find_path(SHAPEJIT_XXHASH_INCLUDE xxhash.h)

# Our spdlog and fmt are private copies. A parent project may have other versions, so neither its targets for them, nor
# its include folders, nor its settings are used.
find_path(SHAPEJIT_SPDLOG_INCLUDE spdlog/logger.h)
find_path(SHAPEJIT_FMT_INCLUDE fmt/core.h HINTS "${SHAPEJIT_SPDLOG_INCLUDE}")
get_directory_property(definitions COMPILE_DEFINITIONS)
list(FILTER definitions EXCLUDE REGEX "^(SPDLOG|FMT)_")
set_directory_properties(PROPERTIES COMPILE_DEFINITIONS "${definitions}" INCLUDE_DIRECTORIES "")

set(missing "")
macro(shapejit_need found package)
  if(NOT ${found})
    string(APPEND missing " ${package}")
  endif()
endmacro()
shapejit_need(SHAPEJIT_SPDLOG_INCLUDE libspdlog-dev)
shapejit_need(SHAPEJIT_FMT_INCLUDE libfmt-dev)
shapejit_need(SHAPEJIT_XXHASH_INCLUDE libxxhash-dev)
shapejit_need(nlohmann_json_FOUND nlohmann-json3-dev)
shapejit_need(Boost_FOUND libboost-context-dev)
if(SHAPEJIT_TOOL)
  shapejit_need(CLI11_FOUND libcli11-dev)
endif()
if(missing)
  message(FATAL_ERROR "Libraries that shapejit is built with were not found. On Debian or Ubuntu, run\n"
                      "  sudo apt-get install${missing}\n"
                      "Elsewhere install their equivalents, and name their prefix in CMAKE_PREFIX_PATH.")
endif()

# Only CUDA's headers are needed: a toolkit's, or those of NVIDIA's wheels in the Python environment.
find_package(Python 3.10 COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
set(SHAPEJIT_PYTHON_PATH "")
if(Python_Interpreter_FOUND)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*filter(None, sys.path), sep=';', end='')"
                  OUTPUT_VARIABLE SHAPEJIT_PYTHON_PATH)
endif()
list(TRANSFORM SHAPEJIT_PYTHON_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE wheel_toolkits)
# Those that tools/setup.sh installs come last.
file(GLOB checkout_toolkits "${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/cu13")
list(APPEND wheel_toolkits ${checkout_toolkits})
find_path(SHAPEJIT_CUDA_INCLUDE cublasLt.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${wheel_toolkits}
          PATH_SUFFIXES include)
if(NOT SHAPEJIT_CUDA_INCLUDE)
  message(FATAL_ERROR "CUDA's headers were not found: set CUDA_HOME to a toolkit, or run tools/quickstart.sh")
endif()
cmake_path(GET SHAPEJIT_CUDA_INCLUDE PARENT_PATH SHAPEJIT_BUILD_TOOLKIT)
