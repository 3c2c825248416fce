#include "peer/membership.hpp"

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/options.hpp"

namespace shapejit::detail {
namespace {

constexpr std::size_t kSlotAlignment = 256;
constexpr std::size_t kLargestSlot = std::size_t{1} << 30;
constexpr std::size_t kLargestShared = std::size_t{1} << 40;

}  // namespace

std::uint32_t slot_bytes_for(std::size_t heap_bytes, int ranks) {
  const std::size_t slots = 2 * static_cast<std::size_t>(ranks);
  if (heap_bytes < slots * kSlotAlignment)
    reject("heap_bytes is {}, but {} ranks need at least {}", heap_bytes, ranks, slots * kSlotAlignment);
  return static_cast<std::uint32_t>(std::min(heap_bytes / slots / kSlotAlignment * kSlotAlignment, kLargestSlot));
}

Membership::Membership(std::shared_ptr<Context> context, const Collective& collective, const GroupOptions& options,
                       const LoadKernel& load_relay)
    : context_(std::move(context)),
      size_(collective.size()),
      timeout_(options.timeout.value_or(Seconds::zero())),
      shared_bytes_(options.shared_bytes) {
  collective.all_do([&] {
    check_timeout(timeout_);
    if (shared_bytes_ > kLargestShared) reject("shared_bytes is {}; the limit is 2^40", shared_bytes_);
    peers_.slot_bytes = slot_bytes_for(options.heap_bytes, size_);
    status_ = std::static_pointer_cast<abi::u64>(context_->allocate_status(sizeof(abi::u64)));
  });
  table_offset_ = sizeof(abi::HeapHeader) + 2 * static_cast<std::size_t>(size_) * peers_.slot_bytes;
  links_ = link_ranks(*context_, collective, options, table_offset_ + sizeof(abi::TeamTable) + shared_bytes_);
  if (links_.transport == Transport::nccl) {
    try {
      relay_ = std::make_unique<Relay>(*context_, collective, peers_.slot_bytes, timeout_, load_relay);
    } catch (const AgreedFailure& failure) {
      fail(failure.kind(), "{}. NCCL is needed because {}{}", failure.what(), links_.reason,
           links_.ranks_on_gpu > 1 ? ". Some ranks share a GPU, which it refuses within one host" : "");
    }
    status_ = relay_->status();
  }

  peers_.status = status_.get();
  peers_.timeout_ns = static_cast<abi::u64>(timeout_.count() * 1e9);
  peers_.rank = collective.rank();
  for (int peer = 0; peer < size_; ++peer) {
    peers_.heap[peer] =
        relay_ ? relay_->heap(peer) : static_cast<abi::HeapHeader*>(links_.heaps[static_cast<std::size_t>(peer)].get());
  }
  // With no more waiting blocks than multiprocessors, every rank of this GPU finds room to send.
  max_blocks_ = static_cast<unsigned>(std::max(1, context_->properties().info.multiprocessors / links_.ranks_on_gpu));
  if (!relay_) collective.all_do([&] { write_table(); });
  log_info(text("rank {} of {} uses {}: {}", rank(), size_, to_string(links_.transport), links_.reason));
}

// Queued kernels still use the heaps. Each ends within the timeout.
Membership::~Membership() { context_->synchronize_all(); }

void Membership::write_table() {
  const auto own = std::make_unique<abi::TeamTable>();
  own->peers = peers_;
  own->offset = table_offset_;
  own->ranks = size_;
  context_->copy(table(rank()), own.get(), offsetof(abi::TeamTable, arrivals), context_->create_stream().get());
}

abi::TeamTable* Membership::table(int rank) const {
  if (relay_) {
    fail(ErrorKind::unavailable, "this group has no peer pointers: it goes through NCCL, because {}", links_.reason);
  }
  return reinterpret_cast<abi::TeamTable*>(reinterpret_cast<char*>(peers_.heap[rank]) + table_offset_);
}

void* Membership::shared(int rank) const {
  if (rank < 0 || rank >= size()) reject("Group::shared: there is no rank {} in a group of {}", rank, size());
  if (shared_bytes_ == 0) reject("Group::shared: this group has no shared memory; set GroupOptions::shared_bytes");
  return table(rank) + 1;
}

void Membership::launch_team(const Launch& launch, const std::function<void()>& queue) {
  check();
  if (launch.grid.count() > team_blocks()) {
    reject("Group::launch: the grid has {} blocks, but only {} can wait at once; see Group::max_blocks",
           launch.grid.count(), team_blocks());
  }
  in_step(launch.stream, queue);
}

bool Membership::note_use(Stream stream) {
  const bool capturing = context_->capturing(stream);
  if (capturing) captured_.store(true, std::memory_order_relaxed);
  last_stream_.store(stream, std::memory_order_relaxed);
  return links_.meeting && !capturing;
}

void Membership::exchange_by_relay(const Function& function, Launch launch, void** arguments, abi::Message& message,
                                   const Crossing& crossing) {
  note_use(launch.stream);
  launch.dependent = false;
  message.phase = abi::Phase::send;
  function.launch(launch, arguments);
  relay_->carry(message.signature, launch.stream, crossing);
  message.phase = abi::Phase::receive;
  function.launch(launch, arguments);
}

void Membership::exchange_nothing(const Function& barrier, abi::u32 signature, Stream stream) {
  check();
  if (relay_) return in_step(stream, [&] { relay_->carry(signature, stream); });
  abi::Message message{.first_byte = 0, .bytes = 0, .signature = signature};
  std::array<void*, 2> arguments{&peers_, &message};
  const Launch launch{.grid = std::min(static_cast<unsigned>(size_), max_blocks_),
                      .block = abi::kMaxRanks,
                      .dependent = true,
                      .stream = stream};
  in_step(stream, [&] { barrier.launch(launch, arguments.data()); });
}

// Ranks that have made different calls may have different numbers of launches left, none of which will spin.
void Membership::meet() {
  const auto absent = links_.meeting->meet(rank(), links_.ranks_in_context, timeout_, [this] { return fault() != 0; });
  if (!absent) return;
  record_absence(*absent);
  throw_fault();
}

void Membership::record_absence(int absent) {
  abi::u64 none = 0;
  std::atomic_ref(*status_).compare_exchange_strong(
      none, abi::fault_of(abi::kFaultTimeout, static_cast<abi::u32>(absent), static_cast<abi::u32>(rank())));
}

void Membership::check_unreported(Stream stream) {
  if (!reported_ && (captured_ || last_stream_ == stream)) check();
}

void Membership::throw_fault() {
  reported_ = true;
  const std::uint64_t word = fault();
  const std::uint64_t culprit = word >> abi::kFaultCulpritShift & 0xff;
  const std::uint64_t finder = word >> abi::kFaultFinderShift & 0xff;
  const std::string cause =
      (word & 0xff) == abi::kFaultRelay ? relay_->cause()
      : (word & 0xff) == abi::kFaultTimeout
          ? text("rank {} did not make a call within {} s; it is dead, is stuck, or needs a longer SHAPEJIT_TIMEOUT",
                 culprit, timeout_.count())
          : text(
                "ranks {} and {} made different calls: the operator, shape or type differs, or one of them refused its "
                "arguments",
                std::min(finder, culprit), std::max(finder, culprit));
  fail(ErrorKind::peer,
       "the group failed (this is rank {} of {}): {}. Results from that call on are NaN or missing; make a new group",
       rank(), size(), cause);
}

}  // namespace shapejit::detail
