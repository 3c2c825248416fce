#include "op/prepared_call.hpp"

#include <numeric>

#include "core/error.hpp"

namespace shapejit::detail {
namespace {

// Addresses are told from other words by preparing the call twice, the second time with each tensor moved by its own
// multiple of this. It keeps alignments, and changes both ends of a word, so that no mix of a field and stray padding
// can pass for a moved address.
constexpr std::uintptr_t kMove = (std::uintptr_t{1} << 56) + 16;

constexpr std::uintptr_t kTemporariesBase = std::uintptr_t{1} << 55;
constexpr std::size_t kWorkspace = Signature::kMostArguments;  // in place of a tensor's index

// Its lowest byte is never zero.
constexpr std::uintptr_t move_of(std::size_t tensor) { return (2 * tensor + 1) * kMove; }

}  // namespace

void PreparedCall::prepare(const CallView& call, const CallKey& key) {
  const Declaration& declaration = call.declaration;
  key_.clear();
  plan_ = {};
  args_.assign((declaration.args_bytes + sizeof(std::uintptr_t) - 1) / sizeof(std::uintptr_t), 0);
  Temporaries temporaries(kTemporariesBase, call.tensor(0)->device());
  declaration.prepare(call.call, call.ranks, args_.data(), temporaries, problem_);
  temporary_bytes_ = temporaries.bytes();
  agreement_ = call.ranks.ranks > 1 ? call.agreement() : 0;
  reads_host_ = false;
  for (std::size_t i = 0; i < declaration.slots.size(); ++i) reads_host_ = reads_host_ || call.is_on_host(i);
  find_relocations(call);
  if (key.is_whole()) key_.assign(key.words().begin(), key.words().end());
}

void PreparedCall::find_relocations(const CallView& call) {
  const Declaration& declaration = call.declaration;
  const std::size_t count = declaration.slots.size();

  // Tensors that overlap move together, with the first of them.
  std::array<std::size_t, Signature::kMostArguments> leader{};
  std::iota(leader.begin(), leader.end(), 0);
  for (const KeyParts::OneTensor& each : declaration.key_parts.tensors) {
    const Tensor* written = each.written ? call.tensor(each.argument) : nullptr;
    for (std::size_t other = 0; written != nullptr && other < count; ++other) {
      if (call.tensor(other) == nullptr || !written->may_overlap(*call.tensor(other))) continue;
      const auto [kept, joined] = std::minmax({leader[each.argument], leader[other]});
      std::ranges::replace(leader, joined, kept);
    }
  }

  Call moved(declaration.op);
  std::memcpy(moved.fields(), call.call, declaration.struct_bytes);
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor* given = call.tensor(i);
    if (given == nullptr || given->data() == nullptr || call.is_on_host(i)) continue;
    moved.set_tensor(i, Tensor(std::bit_cast<void*>(address_of(*given) + move_of(leader[i])), given->dtype(),
                               given->sizes(), given->strides(), given->device()));
  }
  std::vector<std::uintptr_t> moved_args(args_.size());
  Temporaries temporaries(kTemporariesBase + move_of(kWorkspace), call.tensor(0)->device());
  std::string problem;
  declaration.prepare(moved.fields(), call.ranks, moved_args.data(), temporaries, problem);
  if (problem != problem_)
    fail(ErrorKind::device, "{}: its problem depends on where the tensors lie; please report this", declaration.name());

  relocations_.clear();
  into_workspace_.clear();
  for (std::uint32_t word = 0; word < args_.size(); ++word) {
    const std::uintptr_t move = moved_args[word] - args_[word];
    const auto tensor = static_cast<std::uint32_t>(move / kMove / 2);
    if (move != move_of(tensor)) continue;
    if (tensor == kWorkspace) {
      into_workspace_.push_back({.word = word, .tensor = tensor, .distance = args_[word] - kTemporariesBase});
    } else if (tensor < count && call.tensor(tensor) != nullptr) {
      relocations_.push_back(
          {.word = word, .tensor = tensor, .distance = args_[word] - address_of(*call.tensor(tensor))});
    }
  }
}

void PreparedCall::prepare_again(const Declaration& declaration, const void* call) {
  const CallView view = view_of(declaration, call);
  Temporaries temporaries(kTemporariesBase, view.tensor(0)->device());
  declaration.prepare(call, view.ranks, args_.data(), temporaries, problem_);
}

void PreparedCall::bind(const Declaration& declaration, const void* call, const RunTarget& target,
                        const ReadSection& reading) {
  const ProblemRef problem{.planner = &declaration.planner, .bytes = problem_, .call = call};
  PlanCache::Ticket ticket;
  plan_ = {};
  bound_.bind(target.state.plans().plan_for(problem, target.stream, reading, ticket), args_.data(), temporary_bytes_,
              target);
  plan_ = ticket;
}

}  // namespace shapejit::detail
