// Operators of your own, and a handle that serves those and the built-in ones alike. See docs/operators.md.
#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "shapejit/export.hpp"
#include "shapejit/operators.hpp"

namespace shapejit {

// A constant whose value tuning chooses. The first is the default.
struct Tunable {
  std::string name;
  std::vector<Constant::Value> values;
};

// Plain host code that fills `results`: the outputs, which start as zeros, and the tensors that are updated in place.
using Reference =
    std::function<void(const Arrays& inputs, const std::map<std::string, double>& scalars, Arrays& results)>;

struct OperatorSpec {
  std::string name;       // "my.scale"
  std::string signature;  // "x: T[n, H], w: T[H], by: float -> y: T[n, H]"
  KernelSpec kernel;

  // Integer expressions. The first two and `cluster` may be up to three, with commas between them.
  std::string grid, block;
  std::string shared_bytes = "0";
  std::string cluster = "1";
  std::string peer_bytes = "0";                 // what a kernel that takes Peers needs of the group's shared_bytes
  bool dependent = false, cooperative = false;  // as in Launch

  std::vector<Tunable> tune{};
  Reference reference{};
};

// One argument of a call. It refers to a tensor or a group, and holds neither.
struct Operand {
  Operand(const Tensor& tensor) : value(&tensor) {}
  Operand(std::nullopt_t /*absent*/) {}
  Operand(Group& group) : value(&group) {}
  Operand(bool flag) : value(flag) {}
  Operand(double real) : value(real) {}
  template <std::integral Integer>
  Operand(Integer number) : value(static_cast<std::int64_t>(number)) {}
  Operand(const void*) = delete;  // it would pass for a flag

  std::variant<std::monostate, const Tensor*, Group*, bool, double, std::int64_t> value{};
};

// Cheap to copy, and valid as long as the process.
class SHAPEJIT_API AnyOperator {
 public:
  AnyOperator(const Operator& built_in) : declaration_(built_in.declaration) {}

  // Checks the spec and reads its headers. It compiles nothing, and touches no GPU.
  explicit AnyOperator(const OperatorSpec& spec);

  // Checks and queues a call. The operands are in the signature's order, the outputs last.
  void operator()(Engine& engine, std::initializer_list<Operand> operands, Stream stream = nullptr) const;

  // The same operands as a Call. The outputs may be left out, as for Call::output and `tune`.
  [[nodiscard]] Call bind(std::initializer_list<Operand> operands) const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::string& keys() const;  // a line of help
  [[nodiscard]] const Signature& signature() const;
  [[nodiscard]] const OperatorSpec* spec() const;  // null for a built-in one

  // "my.scale@1f3a…", with a hash of the definition. A built-in operator's is its name.
  [[nodiscard]] std::string full_name() const;

  // As Operator's. Without a reference, `verify` throws.
  [[nodiscard]] std::vector<PlanInfo> explain(const Shape& shape, int ranks, std::string_view arch) const;
  void complete(Shape& shape, Arrays& inputs, std::uint64_t seed) const;
  [[nodiscard]] Arrays shard(const Shape& shape, const Arrays& inputs, int rank, int ranks) const;
  [[nodiscard]] Arrays outputs(const Shape& shape, int rank, int ranks) const;
  void call(Engine& engine, const Shape& shape, const Tensors& tensors, Group* group, Stream stream) const;
  [[nodiscard]] bool has_reference() const;
  [[nodiscard]] Verdict verify(const Shape& shape, const Arrays& inputs, const Arrays& outputs, int rank,
                               int ranks) const;

  // Those of the group that a shape runs in; none if it needs no group.
  [[nodiscard]] std::optional<GroupOptions> group_options(const Shape& shape, int ranks) const;

  // A small shape that splits over so many ranks, to try a built-in operator with. Most keys keep their defaults.
  [[nodiscard]] Shape sample_shape(int ranks) const;

  [[nodiscard]] const detail::Declaration& declaration() const { return *declaration_; }
  [[nodiscard]] const detail::Planner& planner() const;

 private:
  const detail::Declaration* declaration_;
};

// Makes the operator, which `engine.op(spec.name)` then gives too.
SHAPEJIT_API AnyOperator define(Engine& engine, const OperatorSpec& spec);

// The worst of the results by its relative L2 error. The default tolerance follows its type, and is 0 for integers.
SHAPEJIT_API Verdict compare_results(const Arrays& results, const Arrays& expected,
                                     std::optional<double> tolerance = {});

}  // namespace shapejit
