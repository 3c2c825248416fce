// A preprocessor's output as tokens, some of which get other text.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::detail {

// Each mark of punctuation is a token of its own. Directives are none, and stay as they are, but for `#pragma unroll`,
// whose macros a preprocessor leaves unexpanded.
class EditedTokens {
 public:
  explicit EditedTokens(std::string_view source);

  [[nodiscard]] std::size_t size() const { return tokens_.size(); }
  // As it was written. Empty beyond either end.
  [[nodiscard]] std::string_view operator[](std::size_t i) const { return i < size() ? tokens_[i] : ""; }

  // The next token, or for an opening bracket the one after its partner.
  [[nodiscard]] std::size_t after_group(std::size_t i) const;
  // On one line.
  [[nodiscard]] std::string joined(std::size_t first, std::size_t end) const;

  void replace(std::size_t i, std::string text);
  void prefix(std::size_t i, const std::string& text);
  void erase(std::size_t first, std::size_t end);

  [[nodiscard]] std::string edited() const;

 private:
  struct Edit {
    std::size_t length;
    std::string before{}, text{};
  };

  Edit& edit_of(std::string_view part);

  std::string_view source_;
  std::vector<std::string_view> tokens_;
  std::map<std::size_t, Edit> edits_;  // by offset
};

}  // namespace shapejit::detail
