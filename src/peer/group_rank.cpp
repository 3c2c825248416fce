#include "peer/group_rank.hpp"

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/options.hpp"

namespace shapejit::detail {
namespace {

constexpr std::size_t kSlotAlignment = 256;
constexpr std::size_t kLargestSlot = std::size_t{1} << 30;
constexpr std::size_t kLargestShared = std::size_t{1} << 40;

constexpr abi::u32 kBarrierSignature = 1;
constexpr abi::u32 kRefusalSignature = 2;

// A kind of fault that only the host makes. Kernels pass it on like any other.
constexpr abi::u64 kFaultInterrupt = abi::kFaultRelay + 1;

}  // namespace

std::uint32_t slot_bytes_for(std::size_t heap_bytes, int ranks) {
  const std::size_t slots = 2 * static_cast<std::size_t>(ranks);
  if (heap_bytes < slots * kSlotAlignment)
    reject("heap_bytes is {}, but {} ranks need at least {}", heap_bytes, ranks, slots * kSlotAlignment);
  return static_cast<std::uint32_t>(std::min(heap_bytes / slots / kSlotAlignment * kSlotAlignment, kLargestSlot));
}

GroupRank::GroupRank(std::shared_ptr<Context> context, const Collective& collective, const GroupOptions& options,
                     const GroupKernels& kernels, std::function<bool()> interrupted)
    : context_(std::move(context)),
      size_(collective.size()),
      barrier_(kernels.barrier),
      refusal_(kernels.refusal),
      interrupted_(std::move(interrupted)),
      timeout_(options.timeout.value_or(Seconds::zero())),
      shared_bytes_(options.shared_bytes) {
  const Interruptible waits(interrupted_,
                            [] { fail(ErrorKind::peer, "the wait for the other ranks was interrupted"); });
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
      nccl_ = std::make_unique<NcclTransport>(*context_, collective, peers_.slot_bytes, timeout_, kernels.load_relay);
    } catch (const AgreedFailure& failure) {
      fail(failure.kind(), "{}. NCCL is needed because {}{}", failure.what(), links_.reason,
           links_.ranks_on_gpu > 1 ? ". Some ranks share a GPU, which it refuses within one host" : "");
    }
    status_ = nccl_->status();
  }

  peers_.status = status_.get();
  peers_.timeout_ns = static_cast<abi::u64>(timeout_.count() * 1e9);
  peers_.rank = collective.rank();
  for (int peer = 0; peer < size_; ++peer) {
    peers_.heap[peer] =
        nccl_ ? nccl_->heap(peer) : static_cast<abi::HeapHeader*>(links_.heaps[static_cast<std::size_t>(peer)].get());
  }
  // With no more waiting blocks than multiprocessors, every rank of this GPU finds room to send. An exchange needs only
  // one, so it also leaves room for another group's.
  const int multiprocessors = context_->properties().info.multiprocessors;
  const auto share_of = [&](int all) { return static_cast<unsigned>(std::max(1, all / links_.ranks_on_gpu)); };
  max_blocks_ = share_of(multiprocessors);
  exchange_blocks_ = share_of(multiprocessors - std::max(1, multiprocessors / 32));
  // The emulator's launches do not compete, and it takes two blocks to draw tickets.
  if (context_->properties().info.device == Device::host()) exchange_blocks_ = 2;
  if (!nccl_) collective.all_do([&] { write_table(); });
  log_info(text("rank {} of {} uses {}: {}", rank(), size_, to_string(links_.transport), links_.reason));
}

// Queued kernels still use the heaps. Each ends within the timeout.
GroupRank::~GroupRank() { context_->synchronize_all(); }

void GroupRank::write_table() {
  const auto own = std::make_unique<abi::TeamTable>();
  own->peers = peers_;
  own->offset = table_offset_;
  own->ranks = size_;
  context_->copy(table(rank()), own.get(), offsetof(abi::TeamTable, arrivals), context_->create_stream().get());
}

abi::TeamTable* GroupRank::table(int rank) const {
  if (nccl_) {
    fail(ErrorKind::unavailable, "this group has no peer pointers: it goes through NCCL, because {}", links_.reason);
  }
  return reinterpret_cast<abi::TeamTable*>(reinterpret_cast<char*>(peers_.heap[rank]) + table_offset_);
}

void* GroupRank::shared(int rank) const {
  if (rank < 0 || rank >= size()) reject("Group::shared: there is no rank {} in a group of {}", rank, size());
  if (shared_bytes_ == 0) reject("Group::shared: this group has no shared memory; set GroupOptions::shared_bytes");
  return table(rank) + 1;
}

void GroupRank::launch_team(const Launch& launch, const std::function<void()>& queue) {
  check();
  std::exception_ptr refused;
  const auto queue_or_refuse = [&] {
    try {
      if (launch.grid.count() > team_blocks()) {
        reject("Group::launch: the grid has {} blocks, but only {} can wait at once; see Group::max_blocks",
               launch.grid.count(), team_blocks());
      }
      queue();
      ++team_launches_;
    } catch (...) {
      refused = std::current_exception();
      queue_refusal(launch.stream);
    }
  };
  try {
    in_step(launch.stream, queue_or_refuse);
  } catch (const Error& error) {
    if (!refused) throw;
    log_debug(error.what());
    record(abi::kFaultTimeout, rank());
  }
  if (refused) std::rethrow_exception(refused);
}

bool GroupRank::note_use(Stream stream) {
  const bool capturing = context_->capturing(stream);
  if (capturing) captured_.store(true, std::memory_order_relaxed);
  last_stream_.store(stream, std::memory_order_relaxed);
  return links_.host_barrier && !capturing;
}

void GroupRank::exchange(const Function& function, Launch launch, void** arguments, abi::Flow& flow,
                         const Payload& payload, const Crossing& crossing) {
  const Slots slots{.ranks = size_,
                    .bytes = peers_.slot_bytes,
                    .mapped = !nccl_,
                    .time_sliced = links_.ranks_on_gpu > std::ssize(links_.ranks_in_context)};
  launch.grid.x = std::min(launch.grid.x, exchange_blocks_);
  // An empty payload is exchanged too: that is how the ranks learn that they disagree about it.
  std::int64_t sent = 0;
  do {
    flow = flow_from(sent, payload, slots, launch.grid.x);
    if (payload.pipelined) launch.grid.x = std::min(launch.grid.x, flow.parts + flow.lag);
    if (nccl_) {
      exchange_by_nccl(function, launch, arguments, flow, crossing);
    } else {
      in_step(launch.stream, [&] { function.launch(launch, arguments); });
    }
    sent += flow.bytes;
  } while (sent < payload.bytes);
}

void GroupRank::exchange_by_nccl(const Function& function, Launch launch, void** arguments, abi::Flow& flow,
                                 const Crossing& crossing) {
  const Interruptible waits(interrupted_, [this] { interrupt(); });
  note_use(launch.stream);
  launch.dependent = false;
  flow.phase = abi::Phase::send;
  function.launch(launch, arguments);
  nccl_->carry(flow.signature, launch.stream, crossing);
  flow.phase = abi::Phase::receive;
  function.launch(launch, arguments);
}

void GroupRank::exchange_nothing(const Function& kernel, Launch launch, abi::u32 signature) {
  team_launches_ = 0;
  if (nccl_) return nccl_->carry(signature, launch.stream);
  abi::Flow flow{{.first_byte = 0, .bytes = 0, .signature = signature}};
  abi::TeamTable* own_table = table(rank());
  std::array<void*, 3> arguments{&peers_, &flow, static_cast<void*>(&own_table)};
  launch.dependent = true;
  kernel.launch(launch, arguments.data());
}

void GroupRank::barrier(Stream stream) {
  check();
  const Launch launch{.block = abi::kMaxRanks, .stream = stream};
  in_step(stream, [&] { exchange_nothing(*barrier_, launch, kBarrierSignature); });
}

// A user's kernel need not wait for its peers, so two refusals are of one call only if as many came before each.
void GroupRank::queue_refusal(Stream stream) {
  constexpr abi::u32 kLaunchesMask = 0xffffff;
  exchange_nothing(refusal_ ? *refusal_ : *barrier_, {.block = abi::kMaxTeamBlocks, .stream = stream},
                   (team_launches_ & kLaunchesMask) << 4 | kRefusalSignature);
}

void GroupRank::refuse(Stream stream) noexcept {
  try {
    check();
    in_step(stream, [&] { queue_refusal(stream); });
  } catch (const std::exception& error) {
    log_debug(error.what());
    record(abi::kFaultTimeout, rank());
  }
}

// Waiting kernels poll their heap's fault. Over NCCL the watchdog polls the status.
void GroupRank::interrupt() noexcept {
  record(kFaultInterrupt, rank());
  if (nccl_) return;
  try {
    const abi::u64 word = fault();
    const auto aside = context_->create_stream();
    for (int peer = 0; peer < size_; ++peer)
      context_->copy(&peers_.heap[peer]->fault, &word, sizeof(word), aside.get());
  } catch (const std::exception& error) {
    log_debug(error.what());
  }
}

// Ranks that have made different calls may have different numbers of launches left, none of which will spin.
void GroupRank::meet() {
  const auto absent =
      links_.host_barrier->meet(rank(), links_.ranks_in_context, timeout_, [this] { return fault() != 0; });
  if (!absent) return;
  record(abi::kFaultTimeout, *absent);
  throw_fault();
}

void GroupRank::record(abi::u64 kind, int culprit) {
  abi::u64 none = 0;
  std::atomic_ref(*status_).compare_exchange_strong(
      none, abi::fault_of(kind, static_cast<abi::u32>(culprit), static_cast<abi::u32>(rank())));
}

void GroupRank::throw_fault() {
  reported_ = true;
  const std::uint64_t word = fault();
  const std::uint64_t culprit = word >> abi::kFaultCulpritShift & 0xff;
  const std::uint64_t finder = word >> abi::kFaultFinderShift & 0xff;
  const std::string cause =
      (word & 0xff) == abi::kFaultRelay  ? nccl_->cause()
      : (word & 0xff) == kFaultInterrupt ? text("rank {} was interrupted while it waited for the others", culprit)
      : (word & 0xff) == abi::kFaultTimeout
          ? text("rank {} did not make a call within {} s; it is dead, is stuck, or needs a longer SHAPEJIT_TIMEOUT",
                 culprit, timeout_.count())
          : text(
                "ranks {} and {} made different calls: the operator, shape or type differs, or one of them refused its "
                "arguments",
                std::min(finder, culprit), std::max(finder, culprit));
  fail(ErrorKind::peer,
       "the group failed (this is rank {} of {}): {}. Results from that call on are NaN or missing; make a new group "
       "on every rank",
       rank(), size(), cause);
}

}  // namespace shapejit::detail
