#include "jit/device_code.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "jit/declarations.hpp"
#include "jit/directives.hpp"

namespace shapejit::detail {
namespace {

using WordSet = std::set<std::string_view>;

constexpr std::string_view kLaunchMark = "<<<";
constexpr std::string_view kDeviceMarks = " __device__ __constant__ __shared__ __managed__ ";

bool has_any(const WordSet& words, std::string_view wanted) {
  return std::ranges::any_of(words, [&](std::string_view word) { return is_among(word, wanted); });
}

// The source's own macros. Which definition is in force is not known, so each counts.
class OwnMacros {
 public:
  void read(std::string_view logical) {
    for (const SourceLine& line : lines_of(logical)) {
      if (line.directive() != "define" || line.size() < 3) continue;
      const bool takes = line.size() > 3 && line[3] == "(" && line[3].data() == line[2].data() + line[2].size();
      const auto first = line.begin() + 3, body = takes ? std::find(first, line.end(), ")") : first;
      Definitions& macro = macros_[line[2]];
      for (auto at = body; at != line.end(); ++at) {
        if (std::find(first, body, *at) != body) continue;
        if (is_identifier(*at)) macro.words.insert(*at);
        if (*at == "<" && at[-1] == "<" && at[-2] == "<") macro.words.insert(kLaunchMark);
        if (is_identifier(*at) && (at[-1] == "##" || (at + 1 != line.end() && at[1] == "##"))) macro.pasted.insert(*at);
      }
      if (!takes && std::count(body, line.end(), "{") != std::count(body, line.end(), "}")) macro.scope = true;
    }
  }

  [[nodiscard]] MacroKind kind(std::string_view word) const {
    const auto found = macros_.find(word);
    return found == macros_.end() ? MacroKind::none : found->second.scope ? MacroKind::scope : MacroKind::plain;
  }

  // Adds the word and all that it can expand to. `pasted` gets the parts that ## makes names of.
  void add(std::string_view word, WordSet& words, WordSet* pasted = nullptr) const {
    for (std::vector<std::string_view> unread{word}; !unread.empty();) {
      const auto found = words.insert(unread.back()).second ? macros_.find(unread.back()) : macros_.end();
      unread.pop_back();
      if (found == macros_.end()) continue;
      unread.insert(unread.end(), found->second.words.begin(), found->second.words.end());
      if (pasted != nullptr) pasted->insert(found->second.pasted.begin(), found->second.pasted.end());
    }
  }

  [[nodiscard]] WordSet words_of(CodeTokens tokens) const {
    WordSet words;
    for (const CodeToken& token : tokens) {
      if (is_identifier(token.text)) add(token.text, words);
    }
    return words;
  }

 private:
  struct Definitions {
    WordSet words, pasted;
    bool scope = false;
  };
  std::map<std::string_view, Definitions> macros_;
};

class DeviceSelection {
 public:
  DeviceSelection(std::span<std::string* const> texts, const std::string& entry, Keep kept) : kept_(kept) {
    for (const std::string* file : texts) macros_.read(*file);
    for (const std::string* file : texts) {
      tokens_.push_back(code_tokens(*file));
      std::ranges::move(declarations_in(tokens_.back(), [this](std::string_view word) { return macros_.kind(word); }),
                        std::back_inserter(items_));
    }
    for (const CodeItem& item : items_) {
      if (item.kind == CodeItem::Kind::type && !item.specialises) types_.insert(item.names.begin(), item.names.end());
    }
    mention(code_tokens(entry));
    for (const CodeItem& item : items_) {
      const Fate fate = fate_of(item);
      fate == Fate::stays ? keep(item) : (fate == Fate::goes ? host_ : unnamed_).push_back(&item);
    }
    for (std::size_t before = 0; std::exchange(before, words_.size()) != words_.size();) {
      std::erase_if(unnamed_, [this](const CodeItem* item) {
        const bool named = std::ranges::any_of(item->names, [this](std::string_view name) { return is_named(name); });
        if (named) keep(*item);
        return named;
      });
    }
  }

  [[nodiscard]] DeviceCode summary() const {
    DeviceCode code;
    for (const std::string_view word : words_) code.words.emplace(word);
    for (const CodeItem* item : host_) {
      for (const std::string_view name : item->names) code.left_out.emplace(name);
    }
    return code;
  }

  // The text of each declaration that goes, by where it starts.
  [[nodiscard]] std::map<const char*, const char*> gaps() const {
    std::map<const char*, const char*> all;
    for (const auto* items : {&host_, &unnamed_}) {
      for (const CodeItem* item : *items) all.emplace(item->tokens.front().text.data(), item->tokens.back().end);
    }
    return all;
  }

 private:
  enum class Fate : std::uint8_t { stays, stays_if_named, goes };

  // A library's macro, such as CUTLASS_DEVICE, is known only by its name.
  [[nodiscard]] bool is_for_device(const WordSet& words) const {
    return std::ranges::any_of(words, [this](std::string_view word) {
      if (is_among(word, kDeviceMarks)) return true;
      return is_in_capitals(word) && macros_.kind(word) == MacroKind::none &&
             (word.find("_DEVICE") != word.npos || word.ends_with("_RTC") || word.ends_with("_GLOBAL"));
    });
  }

  [[nodiscard]] Fate fate_of_function(const CodeItem& item) const {
    const WordSet head = macros_.words_of(item.head);
    const bool plainly_named =
        item.names.size() == 1 && item.names[0] != "operator" && macros_.kind(item.names[0]) == MacroKind::none;
    if (is_for_device(head)) return plainly_named && kept_ == Keep::named_code ? Fate::stays_if_named : Fate::stays;
    if (!has_any(head, " __global__ constexpr consteval ")) return Fate::goes;
    return plainly_named ? Fate::stays_if_named : Fate::stays;
  }

  [[nodiscard]] Fate fate_of(const CodeItem& item) const {
    using enum CodeItem::Kind;
    if (item.kind == function) return fate_of_function(item);
    const WordSet words = macros_.words_of(item.tokens);
    if (item.kind == other) {
      const bool is_hosts =
          words.contains("using") && has_any(words, " chrono chrono_literals literals pybind11 indexing ");
      return is_hosts ? Fate::goes : Fate::stays;
    }
    if (item.kind == macro_call) {
      const bool declares = macros_.kind(item.tokens[0].text) != MacroKind::none &&
                            has_any(words, " struct class enum typedef using constexpr static_assert _Pragma ");
      const bool wanted = declares || is_for_device(words) || has_any(words, " __global__ __launch_bounds__ ");
      return wanted && !words.contains(kLaunchMark) ? Fate::stays : Fate::goes;
    }
    // The stand-ins declare these, though not always as the same type that a host's headers do.
    if (item.tokens[0].text == "typedef" && item.names.size() == 1 &&
        is_among(item.names[0], " int8_t int64_t uint64_t "))
      return Fate::goes;
    if (item.names.empty() || (is_for_device(words) && (item.kind == variable || kept_ == Keep::device_code)))
      return Fate::stays;
    if (item.kind == variable) return has_any(words, " const constexpr ") ? Fate::stays_if_named : Fate::goes;
    // A library names its own templates, so their specialisations stay.
    const bool for_library = item.specialises && !types_.contains(item.names.front()) &&
                             !is_among(item.names.front(), " hash formatter type_caster ");
    return for_library ? Fate::stays : Fate::stays_if_named;
  }

  [[nodiscard]] bool is_named(std::string_view name) const {
    const auto is_part = [&](std::string_view part) { return name.find(part) != name.npos; };
    return words_.contains(name) || std::ranges::any_of(pasted_, is_part);
  }

  void mention(CodeTokens tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const bool is_member = i > 0 && tokens[i - 1].text == "." && macros_.kind(tokens[i].text) == MacroKind::none;
      if (is_identifier(tokens[i].text) && !is_member) macros_.add(tokens[i].text, words_, &pasted_);
    }
  }

  // But for its member functions that are the host's. Virtual ones decide its layout, and `= default` needs no code.
  void keep(const CodeItem& item) {
    const CodeToken* from = item.tokens.data();
    for (const CodeItem& member : item.members) {
      mention({from, member.tokens.data()});
      from = member.tokens.data() + member.tokens.size();
      const bool goes = member.kind == CodeItem::Kind::function && fate_of_function(member) == Fate::goes &&
                        !has_any(macros_.words_of(member.head), " virtual override ") &&
                        std::ranges::find(member.head.last(std::min<std::size_t>(3, member.head.size())), "=",
                                          &CodeToken::text) == member.head.end();
      goes ? host_.push_back(&member) : keep(member);
    }
    mention({from, item.tokens.data() + item.tokens.size()});
  }

  Keep kept_;
  OwnMacros macros_;
  std::vector<std::vector<CodeToken>> tokens_;
  std::vector<CodeItem> items_;
  WordSet types_, words_, pasted_;
  std::vector<const CodeItem*> host_, unnamed_;
};

// A directive within a gap stays, as what follows may need it, unless it applies to the code around it.
void blank_gaps(std::string& logical, const std::map<const char*, const char*>& gaps) {
  const auto in_gap = [&](const char* at) {
    const auto next = gaps.upper_bound(at);
    return next != gaps.begin() && std::less()(at, std::prev(next)->second);
  };
  for (const SourceLine& line : lines_of(logical)) {
    if (!line.directive().empty() && !is_among(line.directive(), " pragma include ")) continue;
    for (const std::string_view token : line) {
      if (!in_gap(token.data())) continue;
      const auto start = logical.begin() + (token.data() - logical.data());
      std::replace_if(start, start + std::ssize(token), [](char c) { return c != '\n'; }, ' ');
    }
  }
}

}  // namespace

DeviceCode keep_device_code(std::span<std::string* const> texts, const std::string& entry, Keep keep) {
  const DeviceSelection selection(texts, entry, keep);
  DeviceCode code = selection.summary();
  const auto gaps = selection.gaps();
  for (std::string* logical : texts) blank_gaps(*logical, gaps);
  return code;
}

}  // namespace shapejit::detail
