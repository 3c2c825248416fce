find_package(GTest CONFIG REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
set(tool "${PROJECT_SOURCE_DIR}/tools/cli")
add_library(shapejit_test_support OBJECT ${support} "${tool}/operands.cpp" "${tool}/ranks.cpp")
target_include_directories(shapejit_test_support PUBLIC . "${PROJECT_SOURCE_DIR}/tools")
target_link_libraries(shapejit_test_support PUBLIC shapejit_objects GTest::gmock shapejit_warnings)
target_compile_options(shapejit_test_support PUBLIC -O0)
target_precompile_headers(shapejit_test_support PRIVATE <gmock/gmock.h> <filesystem> <future> <random> <fmt/core.h>)
shapejit_unity(shapejit_test_support)

function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE shapejit_test_support shapejit_objects)
endfunction()

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
if(SHAPEJIT_SANITIZE_THREADS) # the rest are about kernels, which it does not see
  list(FILTER tests INCLUDE REGEX "/tests/((store|engine|peer)/[^/]+|deploy/bundle_test.cpp|core/log_test.cpp)$")
endif()
add_test_program(shapejit_tests ${tests} "${tool}/npy.cpp")
target_precompile_headers(shapejit_tests REUSE_FROM shapejit_test_support)
target_compile_options(shapejit_tests PRIVATE -fPIC) # as the precompiled header was
shapejit_unity(shapejit_tests "op ops" "groups peer device")

# Optimised, because it times the host's side of a call.
file(GLOB speed_tests CONFIGURE_DEPENDS speed/*.cpp)
add_test_program(shapejit_speed ${speed_tests})
set_source_files_properties(${speed_tests} PROPERTIES COMPILE_OPTIONS -O2)

# Other tests build these themselves. Here they only get compile commands, for clang-tidy and editors.
file(GLOB built_elsewhere CONFIGURE_DEPENDS outside/*.cpp python/*.cpp)
add_library(shapejit_built_elsewhere OBJECT EXCLUDE_FROM_ALL ${built_elsewhere})
target_include_directories(shapejit_built_elsewhere SYSTEM PRIVATE "${SHAPEJIT_SPDLOG_INCLUDE}")
target_link_libraries(shapejit_built_elsewhere PRIVATE shapejit_objects shapejit_warnings)
