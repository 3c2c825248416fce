# With SHAPEJIT_UNITY, compiles several sources as one, which parses the standard library far fewer times.
# Each further argument is a unit, as the folders that it takes in; the rest of the sources make one more. So the names
# in a unit's anonymous namespaces must differ.
function(shapejit_unity target)
  if(NOT SHAPEJIT_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP DISABLE_PRECOMPILE_HEADERS ON
                        UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  get_target_property(sources ${target} SOURCES)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP rest)
  foreach(unit IN LISTS ARGN)
    separate_arguments(folders UNIX_COMMAND "${unit}")
    list(TRANSFORM folders APPEND "/*.cpp")
    file(GLOB_RECURSE members ${folders})
    string(MAKE_C_IDENTIFIER "${unit}" name)
    set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()
