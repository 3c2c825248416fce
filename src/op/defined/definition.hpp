// A user's operator: its spec, and what that comes to. Its LaunchArgs and its problem are arrays of 64-bit words.
#pragma once

#include "op/defined/signature.hpp"
#include "op/notation.hpp"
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

// Makes the same Declaration that a built-in operator has. `id` is a hash of all of the spec but its reference. The
// result lasts as long as the process, and is shared by the specs that have this id and no reference.
const Declaration& declare_defined(const OperatorSpec& spec, const std::string& id);

// The signature in the built-in operators' notation, with a struct laid out for its arguments.
// Its keys are the types, the sizes in order of first appearance, the scalars, and has_NAME for each optional tensor.
// Throws for a name that means two things.
DraftDeclaration draft_of(const OperatorSpec& spec, const WrittenSignature& written);

// One launch for each choice of the tuned constants. They refer to `definition`.
std::vector<Plan> defined_plans(const Definition& definition, std::string_view problem);

std::vector<std::string> defined_variants(const Definition& definition, std::string_view problem);

// Throws for a count that no launch takes.
Launch geometry_of(const Definition& definition, const Word* args, std::span<const Constant> constants);

// The word that each of the kernel's parameters gets. Throws unless each fits it.
std::vector<std::size_t> words_for(const Definition& definition, const Word* args,
                                   std::span<const Parameter> parameters);

// The kernel with its sizes left to the launch, though its text has them as constants.
// Its parameters are an int for each of `sizes`, and then `passed` more: the kernel's own, and unused ones. It does not
// compile if the source needs a size to be a constant, as for an array's length.
KernelSpec with_sizes_at_launch(KernelSpec spec, std::span<const std::string> sizes, std::size_t passed);

// Whether a parameter of that is one that the user's kernel lacks.
bool is_unused(const Parameter& parameter);

}  // namespace shapejit::detail
