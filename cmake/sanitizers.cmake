# SHAPEJIT_SANITIZE, for GCC or Clang, and SHAPEJIT_SANITIZE_THREADS, for GCC.
set(SHAPEJIT_EMULATOR_COMPILER c++)
set(if_clang "$<CXX_COMPILER_ID:Clang>")
if(SHAPEJIT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
                      $<${if_clang}:-fsanitize-address-use-after-return=never>) # as in GCC; fibers make it too costly
  add_compile_definitions($<${if_clang}:__SANITIZE_ADDRESS__=1>) # as GCC does
  add_link_options(-fsanitize=address,undefined)
  set(SHAPEJIT_EMULATOR_COMPILER "${CMAKE_CXX_COMPILER}") # kernels share the host's sanitizer runtime
endif()
if(SHAPEJIT_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()

# The emulator's scheduler runs at every barrier and shuffle, so it is optimised even where nothing else is.
# ThreadSanitizer is kept out of it: its record of calls cannot follow a fiber from one thread to another.
function(shapejit_sanitize_scheduler)
  if(SHAPEJIT_SANITIZE OR SHAPEJIT_SANITIZE_THREADS)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread;-O2"
                                SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
