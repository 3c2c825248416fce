find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
list(TRANSFORM SHAPEJIT_PYTHON_PATH APPEND /nanobind/cmake OUTPUT_VARIABLE nanobind_hints)
list(TRANSFORM SHAPEJIT_PYTHON_PATH APPEND /tvm_ffi/include OUTPUT_VARIABLE dlpack_hints)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_hints})
find_path(SHAPEJIT_DLPACK_INCLUDE dlpack/dlpack.h HINTS ${dlpack_hints} REQUIRED)

file(GLOB binding CONFIGURE_DEPENDS native/*.cpp)
# The stable ABI takes effect where pip builds for Python 3.12 or later. The domain keeps nanobind's state, and so our
# exceptions, from other modules, whose C++ runtime may be another copy.
nanobind_add_module(_native STABLE_ABI NB_DOMAIN shapejit NOMINSIZE NB_SUPPRESS_WARNINGS ${binding})
target_include_directories(_native SYSTEM PRIVATE "${SHAPEJIT_DLPACK_INCLUDE}")
target_link_libraries(_native PRIVATE shapejit_objects shapejit_warnings)
shapejit_export_only(_native module)
shapejit_unity(_native)

if(SKBUILD)
  install(TARGETS _native DESTINATION .)
else()
  # An importable package for PYTHONPATH=<build>/python.
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY shapejit)
  file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
       shapejit/*.py shapejit/*.pyi shapejit/*.cu shapejit/py.typed)
  foreach(file IN LISTS package_files)
    configure_file("${file}" "${file}" COPYONLY)
  endforeach()
  if(SHAPEJIT_TOOL) # where a wheel has it
    file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/shapejit/bin")
    file(CREATE_LINK ../../../shapejit "${CMAKE_CURRENT_BINARY_DIR}/shapejit/bin/shapejit" SYMBOLIC)
  endif()
endif()
