// An operator's arguments as data, and a call made from them, for bindings that know no operator in particular.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"

namespace shapejit {
namespace detail {
struct Declaration;
}

// A whole number that follows from a call's arguments. A divisor below one gives zero.
struct Formula {
  enum class Op : std::uint8_t {
    number,
    name,     // of a key or an argument; only in a declaration's own text
    size,     // of tensor `value` along `axis`, counted from the end if negative; 0 if there is none
    scalar,   // the integer or flag `value`; for any other argument, 1 if it is given
    sum,      // of the list `value`
    ranks,    // 1 without a group
    grouped,  // 1 with a group, even of one rank
    add,
    subtract,
    multiply,
    divide,
    cdiv,
    min,
    max,
    choose,   // the second term unless the first is zero, else the third
    leading,  // the product of the sizes of tensor `value`, without its last `axis` ones
  };

  Op op = Op::number;
  std::int64_t value = 0;  // the number, or an argument's index
  int axis = 0;
  std::string name{};
  std::vector<Formula> terms{};

  bool operator==(const Formula&) const = default;
};

struct Argument {
  enum class Kind : std::uint8_t { tensor, integer, real, flag, word, integers };
  enum class Role : std::uint8_t { input, output, updated };

  std::string name;
  Kind kind = Kind::tensor;
  Role role = Role::input;
  bool optional = false;
  std::optional<std::size_t> given_with{};  // it is there exactly if that argument is

  // Of a tensor.
  std::vector<DType> dtypes{};            // those that it may have
  std::optional<std::size_t> dtype_of{};  // the earlier tensor whose type it has
  std::vector<Formula> sizes{};
  std::string reason{};         // for its sizes, if they need one
  bool has_rest = false;        // further axes follow, as many and as long as Signature::rest_of has
  bool has_rank_axis = false;   // in a group the first axis is left out: each rank holds one entry of it
  bool may_be_on_host = false;  // the call then reads it at once

  // Its first size stands for any number of leading axes, which are those of this tensor.
  std::optional<std::size_t> leading_of{};

  std::string fallback{};  // the default of a user's scalar, as it is written
};

struct Signature {
  static constexpr std::size_t kMostArguments = 32;

  std::vector<Argument> arguments;  // the first is a tensor, on whose device the call runs
  bool collective = false;          // it takes a group
  std::size_t rest_of = 0;
  std::int64_t most_host_values = 0;      // in all the tensors that are on the host
  std::optional<std::size_t> waits_if{};  // the flag that makes it wait for the device's check of its input

  // The arguments' indices in the order in which callers write them, with kGroup where the group goes.
  static constexpr std::size_t kGroup = kMostArguments;
  std::vector<std::size_t> order{};
  std::string group_name = "group";
};

struct TensorSpec {
  DType dtype;
  Dims sizes;
};

struct Operator;
class AnyOperator;

// Takes the arguments by their index in the operator's signature. It holds views, of tensors and of lists.
class SHAPEJIT_API Call {
 public:
  static constexpr std::size_t kMostBytes = (Signature::kMostArguments + 1) * sizeof(std::optional<Tensor>);

  explicit Call(const Operator& op, Group* group = nullptr);
  explicit Call(const AnyOperator& op, Group* group = nullptr);

  [[nodiscard]] AnyOperator op() const;

  // Each throws for an argument of another kind.
  void set_tensor(std::size_t index, const Tensor& tensor);
  void set_integer(std::size_t index, std::int64_t value);
  void set_real(std::size_t index, double value);
  void set_flag(std::size_t index, bool value);
  void set_word(std::size_t index, std::string_view word);
  void set_integers(std::size_t index, std::span<const std::int64_t> values);

  // What an output must be, if the inputs are right. If not, it may throw or be anything.
  [[nodiscard]] TensorSpec output(std::size_t index) const;

  // Throws for a wrong input. The outputs need not be set.
  void check_inputs() const;

  // As the operator's own function does, with all of its checks.
  void queue(Engine& engine, Stream stream = nullptr) const;

  // The operator's own struct, such as a GatherLinear.
  [[nodiscard]] void* fields() { return fields_.data(); }
  [[nodiscard]] const void* fields() const { return fields_.data(); }

 private:
  void* field(std::size_t index, Argument::Kind kind);
  void check_complete(bool with_outputs) const;

  const detail::Declaration* declaration_;
  std::uint32_t missing_;  // a bit for each required argument that has not been set
  alignas(Tensor) std::array<std::byte, kMostBytes> fields_;
};

}  // namespace shapejit
