file(GLOB commands CONFIGURE_DEPENDS *.cpp)
add_executable(shapejit_cli ${commands})
target_link_libraries(shapejit_cli PRIVATE shapejit CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads shapejit_warnings)
# Nothing here is hot, and CLI11 takes three times as long to compile with optimisation.
target_compile_options(shapejit_cli PRIVATE -O0)
set_target_properties(shapejit_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
set_target_properties(shapejit_cli PROPERTIES OUTPUT_NAME shapejit RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
                      INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
install(TARGETS shapejit_cli)
