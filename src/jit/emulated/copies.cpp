#include "jit/emulated/copies.hpp"

#include "core/text.hpp"

namespace shapejit::detail {

// As in: call void @llvm.memcpy.p0.p0.i64(ptr align 16 %5, ptr align 16 %6, i64 16, i1 false), !dbg !12
std::string with_checked_copies(const std::string& ir) {
  constexpr std::string_view kSide = "ptr align ";
  std::string checked;
  for (const std::string& line : split(ir, '\n')) {
    if (line.starts_with("  call void @llvm.memcpy.")) {
      const std::size_t debug = line.find(", !dbg");
      const std::string place = debug == std::string::npos ? "" : line.substr(debug, line.find(',', debug + 1) - debug);
      for (std::size_t at = 0; (at = line.find(kSide, at)) != std::string::npos;) {
        at += kSide.size();
        const std::vector<std::string> words = split(line.substr(at, line.find(',', at) - at), ' ');
        if (words.size() == 2 && words[0] != "1" && words[1].starts_with('%'))
          checked += text("  call void @{}(ptr {}, i64 {}){}\n", kCopyCheck, words[1], words[0], place);
      }
    }
    checked.append(line).push_back('\n');
  }
  return checked;
}

}  // namespace shapejit::detail
