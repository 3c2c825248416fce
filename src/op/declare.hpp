// How an operator is declared. CONTRIBUTING.md walks through one, and gives the notation.
#pragma once

#include <cstring>

#include "core/error.hpp"
#include "op/inference.hpp"
#include "op/keys.hpp"
#include "op/notation.hpp"

namespace shapejit::detail {

// `Struct` is the operator's public struct, and each of its fields must be declared. Python takes the inputs in their
// order here.
template <class Struct>
class Declare {
  static_assert(std::is_trivially_copyable_v<Struct> && sizeof(Struct) <= Call::kMostBytes);

 public:
  // `keys` are those of the operator's shapes, with their defaults: "D L B=1 dtype=bf16|f16".
  Declare(std::string name, std::string keys)
      : draft_{.made = {.planner = {.name = std::move(name)}}, .keys = std::move(keys)} {
    made().struct_bytes = sizeof(Struct);
  }

  // `reason` says why a tensor's sizes are what they must be.
  template <class Member>
  Declare& in(Member Struct::* member, std::string notation, const std::string& reason = "") {
    return add(member, Argument::Role::input, std::move(notation), reason);
  }

  template <class Member>
  Declare& out(Member Struct::* member, std::string notation, const std::string& reason = "") {
    return add(member, Argument::Role::output, std::move(notation), reason);
  }

  // Read, and then written in place.
  template <class Member>
  Declare& updated(Member Struct::* member, std::string notation, const std::string& reason = "") {
    return add(member, Argument::Role::updated, std::move(notation), reason);
  }

  // A setting that has a name in Python and in shapes, which `Parse` reads.
  template <auto Parse, class Member>
  Declare& word(Member Struct::* member, std::string notation) {
    static_assert(sizeof(Member) <= sizeof(std::uint64_t) && std::has_unique_object_representations_v<Member>);
    in(member, std::move(notation));
    made().slots.back().parse = [](std::string_view word, void* field) { new (field) Member(Parse(word)); };
    return *this;
  }

  // The flag that makes a call wait, and throw what its kernels report.
  Declare& waits_if(bool Struct::* member, std::string name) {
    made().signature.waits_if = made().slots.size();
    return in(member, std::move(name));
  }

  // `agreed` names the keys and arguments that all ranks must share, because they decide what crosses.
  Declare& group(Group* Struct::* member, std::string_view agreed) {
    made().signature.collective = true;
    made().group_offset = offset_of(member);
    made().agreed = split(agreed, ' ');
    return *this;
  }

  // A name for a formula. If it is a key, this is its value in a call.
  Declare& let(const std::string& name, std::string_view formula) {
    draft_.definitions.emplace(name, formula);
    return *this;
  }

  // The keys that stand for "..." in a shape.
  Declare& rest(std::string_view keys) { return set(&Declaration::rest_keys, split(keys, ' ')); }

  // Ranks split the axis of size `key` plainly, or in zigzag if the key `zigzag` is true.
  Declare& sequence(std::string key, std::string zigzag) {
    return set(&Declaration::sequence, std::move(key)).set(&Declaration::zigzag, std::move(zigzag));
  }

  // The most values that the tensors "on host" may hold together.
  Declare& host_values(std::int64_t most) {
    made().signature.most_host_values = most;
    return *this;
  }

  // An output overlaps nothing, but for these.
  Declare& may_overlap(std::string_view written, std::string_view others) {
    for (const std::string& other : split(others, ' ')) draft_.aliased.push_back({std::string(written), other, {}});
    return *this;
  }

  // It may overlap `other` only if `allowed` says so. `advice` ends the message if not.
  Declare& in_place(std::string written, std::string other, bool (*allowed)(const Struct&, const RankInfo&),
                    const std::string& advice) {
    const auto erased = [allowed](const void* call, const RankInfo& ranks) { return allowed(typed(call), ranks); };
    draft_.aliased.push_back(
        {std::move(written), std::move(other), {.written = 0, .other = 0, .in_place = erased, .advice = advice}});
    return *this;
  }

  // Throws for what the notation cannot express. It sees only the inputs, whose types, devices and numbers of axes are
  // right by then.
  Declare& check(const std::function<void(const Struct&, const RankInfo&)>& function) {
    return set(&Declaration::check,
               [function](const void* call, const RankInfo& ranks) { function(typed(call), ranks); });
  }

  // `prepare(call, ranks, args)`, with a last argument Temporaries& if it wants one, fills in the LaunchArgs of a
  // checked call and returns its problem. Its results are kept for later calls: they may hold a tensor's address, but
  // may depend on one only through its remainder of 16 and through overlaps. See Planner for the other two.
  template <class Problem, class Args, class... Extra>
  Declare& planner(Problem (*prepare)(const Struct&, const RankInfo&, Args&, Extra&...),
                   std::vector<Plan> (*plans)(const Problem&, Arch), std::vector<Problem> (*variants)(const Problem&)) {
    static_assert(std::is_trivially_copyable_v<Args> && alignof(Args) <= alignof(std::max_align_t));
    made().args_bytes = sizeof(Args);
    made().prepare = [prepare](const void* call, const RankInfo& ranks, void* args,
                               [[maybe_unused]] Temporaries& temporaries, std::string& problem) {
      problem = bytes_of(prepare(typed(call), ranks, *static_cast<Args*>(args), static_cast<Extra&>(temporaries)...));
    };
    const auto read = [](std::string_view bytes) {
      Problem problem;
      std::memcpy(static_cast<void*>(&problem), bytes.data(), sizeof(problem));
      return problem;
    };
    made().planner.plans = [plans, read](std::string_view problem, Arch arch) { return plans(read(problem), arch); };
    made().planner.generic_variants = [variants, read](std::string_view problem) {
      return texts_of(variants(read(problem)), bytes_of<Problem>);
    };
    return *this;
  }

  // Holds one rank's results against plain host code, given the whole problem's inputs.
  Declare& reference(Verdict (*function)(const Keys&, const Arrays& inputs, const Arrays& results)) {
    return set(&Declaration::reference, function);
  }

  // The rest serve only shapes and the tool, and most operators need none.

  // Supplies defaults that are no formula, and refuses keys that do not go together.
  Declare& derive_keys(void (*function)(Keys&)) { return set(&Declaration::derive_keys, function); }

  // For keys that are no argument's: into a call, and out of one.
  Declare& other_keys(void (*read)(const Keys&, Struct&), void (*write)(const Struct&, const RankInfo&, Shape&)) {
    if (read != nullptr)
      made().from_keys = [read](const Keys& keys, void* call) { read(keys, *static_cast<Struct*>(call)); };
    made().to_keys = [write](const void* call, const RankInfo& ranks, Shape& shape) {
      write(typed(call), ranks, shape);
    };
    return *this;
  }

  // Implies keys from the arrays that a user gives, before their sizes and types do.
  Declare& infer_keys(void (*function)(Inference&)) { return set(&Declaration::infer_keys, function); }

  // Makes up inputs that are missing. Those that it leaves get uniform noise of variance one.
  Declare& make_inputs(void (*function)(const Keys&, Arrays&, std::mt19937_64&)) {
    return set(&Declaration::make_inputs, function);
  }

  // Throws if the declaration contradicts itself. The result lasts as long as the process.
  const Declaration& done() {
    static Declaration* kept = nullptr;  // an Operator holds plain pointers to functions, which find it here
    Declaration read = read_notation(std::move(draft_));
    if (kept != nullptr) reject("{} has the struct of {}; give it one of its own", read.name(), kept->name());
    kept = &keep(std::move(read));
    kept->op.explain = [](auto... given) { return AnyOperator(kept->op).explain(given...); };
    kept->op.complete = [](auto... given) { AnyOperator(kept->op).complete(given...); };
    kept->op.shard = [](auto... given) { return AnyOperator(kept->op).shard(given...); };
    kept->op.outputs = [](auto... given) { return AnyOperator(kept->op).outputs(given...); };
    kept->op.call = [](auto... given) { AnyOperator(kept->op).call(given...); };
    kept->op.verify = [](auto... given) { return AnyOperator(kept->op).verify(given...); };
    return *kept;
  }

  // The same, and `operators()` then has it.
  const Declaration& listed() { return *add_to_registry(&done()); }

 private:
  static const Struct& typed(const void* call) { return *static_cast<const Struct*>(call); }

  Declaration& made() { return draft_.made; }

  template <class Member, class Value>
  Declare& set(Member Declaration::* member, Value value) {
    made().*member = std::move(value);
    return *this;
  }

  template <class Member>
  Declare& add(Member Struct::* member, Argument::Role role, std::string notation, const std::string& reason) {
    using enum Argument::Kind;
    constexpr bool kOptionalTensor = std::is_same_v<Member, std::optional<Tensor>>;
    constexpr bool kList = std::is_same_v<Member, Integers>;
    constexpr Argument::Kind kKind = kOptionalTensor || std::is_same_v<Member, Tensor> ? tensor
                                     : std::is_same_v<Member, std::int64_t>            ? integer
                                     : std::is_same_v<Member, float>                   ? real
                                     : std::is_same_v<Member, bool>                    ? flag
                                     : kList                                           ? integers
                                                                                       : Argument::Kind::word;
    made().signature.arguments.push_back(
        {.name = {}, .kind = kKind, .role = role, .optional = kOptionalTensor || kList, .reason = reason});
    made().slots.push_back({.offset = offset_of(member), .bytes = sizeof(Member)});
    draft_.arguments.push_back(std::move(notation));
    return *this;
  }

  DraftDeclaration draft_;
};

}  // namespace shapejit::detail
