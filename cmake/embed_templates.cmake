# Writes OUTPUT, a C++ source that holds every file under FOLDER. Run with cmake -P.
file(GLOB_RECURSE files RELATIVE "${FOLDER}" "${FOLDER}/*.cu" "${FOLDER}/*.cuh" "${FOLDER}/*.hpp")

# The emulator adds some of its headers to a compile with no #include, so one that is always there holds their digest.
set(emulator "")
foreach(file IN LISTS files)
  if(file MATCHES "^common/emulator/")
    file(SHA256 "${FOLDER}/${file}" digest)
    string(SHA256 emulator "${emulator}${digest}")
  endif()
endforeach()

set(entries "")
foreach(file IN LISTS files)
  file(READ "${FOLDER}/${file}" text)
  string(REPLACE "@EMULATOR_DIGEST@" "${emulator}" text "${text}")
  string(APPEND entries "    {\"shapejit/${file}\", R\"template(${text})template\"sv},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"jit/templates.hpp\"

std::span<const shapejit::detail::TemplateFile> shapejit::detail::template_files() {
  using namespace std::string_view_literals;  // counting the letters would exceed Clang's limit of constexpr steps
  static constexpr TemplateFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
