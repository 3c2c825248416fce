// All that is known of an operator, as data. `Declare` makes one, and everything else in this folder reads it.
#pragma once

#include <functional>
#include <random>

#include "plan/planner.hpp"
#include "shapejit/call.hpp"
#include "shapejit/operators.hpp"

namespace shapejit::detail {

class Keys;
class Inference;
struct Definition;

// What a problem may know of its group.
struct RankInfo {
  int rank = 0;
  int ranks = 1;
  bool grouped = false;
  std::uint32_t slot_bytes = 0;  // the most that a rank can send in one exchange
};

// Tensors in the call's workspace, for what one operator's plan hands to another's. Their addresses are not real yet.
class Temporaries {
 public:
  Temporaries(std::uintptr_t base, Device device) : base_(base), device_(device) {}

  Tensor make(DType dtype, const Dims& sizes);
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

 private:
  std::uintptr_t base_;
  Device device_;
  std::int64_t bytes_ = 0;
};

// A KEY=VALUE of the operator's shapes.
struct Key {
  enum class Kind : std::uint8_t { size, type, scalar, other };

  std::string name;
  Kind kind = Kind::other;  // an `other` is read by the operator's own functions
  bool required = false;
  std::string fallback{};  // its default, which may name other keys
  std::string choices{};   // for the help

  std::vector<DType> dtypes{};
  bool may_be_none = false;  // its tensor is then absent

  std::size_t argument = 0;  // a scalar's, or the first tensor of a type
  Formula in_call{};         // a size's value
};

// What an argument has besides its public part.
struct Slot {
  std::size_t offset, bytes;              // in the operator's struct
  std::vector<std::string> axis_names{};  // as written: "K", "R*H", "..."

  // In terms of the keys.
  std::vector<Formula> axes{};
  std::string type{};      // the key of its type in a shape, if that is not the first of its dtypes
  std::string presence{};  // the key that leaves it out by being false, 0 or none
  Formula value{};         // a scalar's

  bool implies_type = false;  // an array that is given for it sets its type's key
  void (*parse)(std::string_view word, void* field) = nullptr;
};

// An exception to the rule that what is written overlaps nothing else.
struct Aliasing {
  std::size_t written, other;
  std::function<bool(const void* call, const RankInfo& ranks)> in_place{};  // without it, any overlap will do
  std::string advice{};
};

// The little of an argument that a warm call reads, side by side with the others.
struct Probe {
  std::uint16_t offset;
  std::uint8_t bytes;  // of a scalar
  Argument::Kind kind;
};

// Where a CallKey finds its parts in the operator's struct, a kind at a time.
struct KeyParts {
  // Flags that lie side by side are read as one.
  struct Scalars {
    std::size_t offset;  // of an aligned word
    std::uint64_t mask;
  };

  struct OneTensor {
    std::uint16_t offset;
    std::uint8_t argument;
    bool optional, written;
  };

  std::vector<Scalars> scalars{};
  std::vector<std::size_t> lists{};
  std::vector<OneTensor> tensors{};  // the written ones last
};

struct Declaration {
  Planner planner;
  Signature signature{};
  std::vector<Slot> slots{};  // by argument
  std::size_t struct_bytes = 0, group_offset = 0;
  std::vector<Probe> probes{};               // by argument
  std::uint32_t optional = 0, required = 0;  // a bit for each argument
  KeyParts key_parts{};
  std::vector<Key> keys{};
  std::string help{};
  std::vector<std::string> rest_keys{};  // the axes that "..." has in a shape
  std::string sequence{}, zigzag{};      // the keys of an axis that ranks may split in zigzag, and of whether they do
  std::vector<Aliasing> aliasings{};
  std::vector<std::string> agreed{};  // keys, arguments and "..."

  // Fills in the LaunchArgs, which start as zeros, and the problem.
  std::function<void(const void* call, const RankInfo& ranks, void* args, Temporaries&, std::string& problem)>
      prepare{};
  std::size_t args_bytes = 0;

  std::function<Verdict(const Keys& keys, const Arrays& inputs, const Arrays& results)> reference{};

  // What the data cannot say. Each may be empty; `Declare` describes them.
  std::function<void(const void* call, const RankInfo& ranks)> check{};
  std::function<void(Keys& keys)> derive_keys{};
  std::function<void(const Keys& keys, void* call)> from_keys{};
  std::function<void(const void* call, const RankInfo& ranks, Shape& shape)> to_keys{};
  std::function<void(Inference& inference)> infer_keys{};
  std::function<void(const Keys& keys, Arrays& inputs, std::mt19937_64& random)> make_inputs{};

  std::shared_ptr<const Definition> definition{};  // of a user's operator
  Operator op{};                                   // whose functions only a built-in one has

  [[nodiscard]] const std::string& name() const { return planner.name; }
  [[nodiscard]] const std::vector<Argument>& arguments() const { return signature.arguments; }

  // In any letter case.
  [[nodiscard]] const Key* find_key(std::string_view key) const;
  [[nodiscard]] std::optional<std::size_t> find_argument(std::string_view argument) const;
  [[nodiscard]] const Aliasing* find_aliasing(std::size_t a, std::size_t b) const;
};

// Fills in what a warm call reads, from its arguments and slots.
void lay_out_for_warm_calls(Declaration& declaration);

// Fills in the rest of its Planner, and all of its Operator but the functions. The result lasts as long as the process.
Declaration& keep(Declaration declaration);

// The built-in operators add themselves when the library loads.
const Declaration* add_to_registry(const Declaration* declaration);

// Checks and queues a call, which is the operator's public struct. If that throws, the group's other ranks hear of it.
void queue(const Declaration& declaration, Engine& engine, const void* call, Stream stream);

}  // namespace shapejit::detail
