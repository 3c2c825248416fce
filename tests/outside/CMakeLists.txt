# A project that uses shapejit as any other would: installed, or with -DHOST_VENDORS=ON through add_subdirectory.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

# Its spdlog is its own, and is set up in the way most likely to leak into a subdirectory.
set(HOST_SPDLOG_INCLUDE "" CACHE PATH "The headers of spdlog and fmt; by default the system's")
include_directories(SYSTEM ${HOST_SPDLOG_INCLUDE})
add_compile_definitions(FMT_HEADER_ONLY [[SPDLOG_LEVEL_NAMES={"T","D","I","W","E","C","O"}]])

if(HOST_VENDORS)
  add_subdirectory(../.. shapejit)
else()
  find_package(shapejit 0.1 REQUIRED)
endif()

add_executable(host host.cpp)
target_link_libraries(host PRIVATE shapejit::shapejit)
set_target_properties(host PROPERTIES ENABLE_EXPORTS ON) # so that its spdlog would replace any that the library exposed
