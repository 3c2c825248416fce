# Hidden visibility leaves the standard library's template instances exported, and a host's own could replace them or be
# replaced. A version script hides those too.
function(shapejit_export_only target kind)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${kind}.map")
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()
