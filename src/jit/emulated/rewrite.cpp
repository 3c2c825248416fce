#include "jit/emulated/rewrite.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "core/text.hpp"
#include "jit/emulated/tokens.hpp"

namespace shapejit::detail {
namespace {

class Rewriter {
 public:
  explicit Rewriter(std::string_view source) : tokens_(source) {}

  std::string run() {
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      const std::string_view token = tokens_[i];
      if (token == ";" || token == "{" || token == "}") {
        end_statement(i);
      } else if (token == "inline" || token == "__inline__") {
        if (std::exchange(is_inline_, true)) tokens_.replace(i, "");  // __forceinline__ has said it already
      } else if (token == "__shared__") {
        rewrite_shared(i);
      } else if (token == "__launch_bounds__" && tokens_[i + 1] == "(") {
        i = take_bounds(i);
      } else if ((token == "asm" || token == "__asm__" || token == "__asm") && nesting_ > 0) {
        rewrite_asm(i);
      }
    }
    return tokens_.edited();
  }

 private:
  void end_statement(std::size_t i) {
    const std::string_view token = tokens_[i];
    if (token == "}") {
      if (nesting_ > 0) {
        --nesting_;
      } else if (!namespaces_.empty()) {
        namespaces_.pop_back();
      }
    } else if (token == "{" && nesting_ == 0 && opens_namespace(i)) {
      namespaces_.push_back(tokens_[statement_] == "extern" ? "" : tokens_.joined(statement_, i));
    } else if (token == "{") {
      if (nesting_++ == 0) check_bounds(i);
    }
    if (nesting_ == 0 && !bounds_.empty()) declared_bounds_[kernel_name(i)] = bounds_;
    bounds_.clear();
    statement_ = i + 1;
    is_inline_ = false;
  }

  [[nodiscard]] bool opens_namespace(std::size_t brace) const {
    return tokens_[statement_] == "namespace" || tokens_[statement_ + 1] == "namespace" ||
           tokens_[brace - 1].starts_with('"');
  }

  std::size_t take_bounds(std::size_t i) {
    const std::size_t end = tokens_.after_group(i + 1);
    bounds_ = tokens_.joined(i + 1, end);
    tokens_.erase(i, end);
    return end - 1;
  }

  // Of the function whose parameters end just before `end`.
  [[nodiscard]] std::string_view kernel_name(std::size_t end) const {
    std::string_view name;
    for (std::size_t i = statement_; i < end; i = tokens_.after_group(i)) {
      if (tokens_[i] == "(") name = tokens_[i - 1];
    }
    return name;
  }

  // The bounds may have come with an earlier declaration.
  void check_bounds(std::size_t brace) {
    const auto declared = declared_bounds_.empty() ? declared_bounds_.end() : declared_bounds_.find(kernel_name(brace));
    if (bounds_.empty() && declared != declared_bounds_.end() && tokens_[statement_] != "template")
      bounds_ = declared->second;
    if (!bounds_.empty()) tokens_.replace(brace, text("{{ ::shapejit::emulator::check_launch_bounds{};", bounds_));
  }

  void rewrite_shared(std::size_t keyword) {
    std::size_t end = keyword;
    while (end < tokens_.size() && tokens_[end] != ";") end = tokens_.after_group(end);
    for (std::size_t i = statement_; i < end; i = tokens_.after_group(i)) {
      if (tokens_[i] == "extern") return rewrite_dynamic(keyword, i, end);
    }
    // As the macro of cuda.hpp has it. C++ wants an alignas before the other specifiers.
    tokens_.replace(keyword, "thread_local __attribute__((aligned(16)))");
    if (tokens_[keyword + 1] != "alignas") return;
    std::size_t first = keyword;
    while (tokens_[first - 1] == "static" || tokens_[first - 1] == "volatile") --first;
    const std::size_t after = tokens_.after_group(keyword + 2);
    tokens_.prefix(first, tokens_.joined(keyword + 1, after));
    tokens_.erase(keyword + 1, after);
  }

  // C++ cannot give an `extern` array an address at run time, so each becomes a pointer.
  void rewrite_dynamic(std::size_t keyword, std::size_t linkage, std::size_t end) {
    const bool local = nesting_ > 0;
    std::string bindings;
    tokens_.replace(keyword, "");
    tokens_.replace(linkage, local ? "" : "static thread_local");
    for (std::size_t i = std::min(keyword, linkage); i < end; i = tokens_.after_group(i)) {
      if (tokens_[i] == "alignas" || tokens_[i] == "__attribute__") tokens_.erase(i, tokens_.after_group(i + 1));
      if (tokens_[i + 1] != "[" || tokens_[i] == "[") continue;
      const std::string_view name = tokens_[i];
      std::size_t after = tokens_.after_group(i + 1);
      tokens_.erase(i, after);
      while (tokens_[after] == "[") after = tokens_.after_group(after);
      tokens_.replace(i, text("(*{}{})", local ? "const " : "", name));
      if (local) {
        tokens_.prefix(after, "= ::shapejit::emulator::DynamicShared{}");
        if (tokens_[after] == "__attribute__") tokens_.erase(after, tokens_.after_group(after + 1));
      } else if (bound_.emplace(namespaces_, name).second) {
        bindings += text("{} = ::shapejit::emulator::DynamicShared{{}}; ", name);
      } else {
        tokens_.replace(i, text("(*shapejit_again_{})", i));
      }
    }
    if (!local)
      tokens_.replace(end, text("; static const ::shapejit::emulator::SharedBinding shapejit_binding_{}([] {{ {}}});",
                                end, bindings));
  }

  // A kernel may hold PTX that it never reaches. An empty statement only steers the compiler.
  void rewrite_asm(std::size_t keyword) {
    std::size_t open = keyword + 1;
    while (tokens_[open] == "volatile" || tokens_[open] == "__volatile__" || tokens_[open] == "inline") ++open;
    std::size_t last = open + 1;
    while (tokens_[last].ends_with('"')) ++last;
    if (tokens_[open] != "(" || last == open + 1) return;
    std::string instructions = tokens_.joined(open + 1, last);
    for (std::size_t at = 0; (at = instructions.find('\\', at)) != std::string::npos; at += 2) {
      if (instructions[at + 1] == 'n' || instructions[at + 1] == 't')
        instructions[at] = instructions[at + 1] = ' ';  // for a message of one line
    }
    tokens_.erase(keyword, tokens_.after_group(open));
    tokens_.replace(
        keyword, instructions.find_first_not_of("\" ") == std::string::npos
                     ? "__atomic_signal_fence(5)"
                     : text("::shapejit::emulator::reach_ptx({}, __builtin_FILE(), __builtin_LINE())", instructions));
  }

  EditedTokens tokens_;
  std::size_t statement_ = 0;            // its first token
  int nesting_ = 0;                      // in braces other than a namespace's
  std::vector<std::string> namespaces_;  // how each was opened
  std::set<std::pair<std::vector<std::string>, std::string_view>> bound_;
  std::string bounds_;
  std::map<std::string_view, std::string> declared_bounds_;
  bool is_inline_ = false;
};

}  // namespace

bool needs_rewriting(std::string_view source) {
  const auto has = [&](const char* word) { return source.find(word) != std::string_view::npos; };
  std::size_t linkage = source.find("extern");
  while (linkage != std::string_view::npos && source.substr(linkage).starts_with("extern \"C\" "))
    linkage = source.find("extern", linkage + 1);
  return linkage != std::string_view::npos || has("align") ||
         std::ranges::any_of(std::array{"float2", "float4", "int2", "int4"}, has) || has("__launch_bounds__") ||
         has("asm");
}

std::string rewrite_for_host(std::string_view preprocessed) { return Rewriter(preprocessed).run(); }

}  // namespace shapejit::detail
