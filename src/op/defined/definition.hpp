// A user's operator: its spec, and what that comes to. Its LaunchArgs and its problem are arrays of 64-bit words.
#pragma once

#include "op/declaration.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit::detail {

using Word = std::int64_t;

struct Definition {
  // A whole number that expressions can name: a size, or a scalar.
  struct Named {
    std::string name;
    Formula in_call;
    std::size_t word;
    bool is_flag = false;
  };

  // An argument of the kernel. A tensor's word is followed by its type, and a double by the same as a float.
  struct Passed {
    enum class Kind : std::uint8_t { read, written, integer, real, peers };

    Kind kind;
    std::string name;
    std::size_t word;
  };

  // A type variable. Its choices say how the kernel spells each, if not as usual: "__half".
  struct Type {
    std::string name;
    std::map<DType, Constant::Value> spellings{};
  };

  // Of each argument of the declaration.
  struct Layout {
    bool aligned = false;
    std::optional<std::size_t> strides{};  // the first word of them
  };

  OperatorSpec spec;
  std::vector<Layout> layouts{};
  std::vector<Named> numbers{};
  std::vector<Type> types{};
  std::vector<Passed> passed{};
  std::size_t least_passed = 0;  // the kernel may leave out the sizes after these
  std::vector<Formula> grid{}, block{}, cluster{};
  Formula shared_bytes{}, peer_bytes{};

  // Each argument has two words, after these.
  static constexpr std::size_t kRanksWord = 0, kMaxBlocksWord = 1, kPeersWord = 2;
  static constexpr std::size_t word_of(std::size_t argument) { return 3 + 2 * argument; }

  // `constants` are the spec's and those that a plan has chosen.
  [[nodiscard]] Word value_of(const Formula& formula, const Word* args, std::span<const Constant> constants) const;
};

// A problem is whether there is nothing to do; then each type, and each of the numbers that are in capitals.
std::string prepare_defined(const Declaration& declaration, const void* call, const RankInfo& ranks, Word* args);

// What the notation cannot say: contiguity, alignment, and axes that no whole size explains.
void check_defined(const Declaration& declaration, const void* call, const RankInfo& ranks);

// None for a number.
std::optional<DType> dtype_in(const Constant::Value& value);

// None for a type, or a number that is not whole.
std::optional<Word> whole_value(const Constant::Value& value);

}  // namespace shapejit::detail
