#include "peer/bootstrap.hpp"

#include <unistd.h>

#include <fstream>

#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/log.hpp"
#include "peer/fd_exchange.hpp"

namespace shapejit::detail {
namespace {

// Raise this with any change to the rounds below or to what kernels do in the heaps.
constexpr std::uint64_t kProtocolVersion = 5;

struct Introduction {
  std::uint64_t protocol, host, process, context, nonce, heap_bytes, shared_bytes;
  Uuid gpu;
  Sharing sharing;
  Transport transport;
  bool emulated, shuns_peers;
};

struct Offer {
  FdExchange::Address address;
  LegacyHandle legacy;
};

// Containers on one host share its boot id, and may be able to map each other. NCCL's variable overrides it, as
// it does there.
std::uint64_t host_id() {
  if (const auto named = environment("NCCL_HOSTID")) return hash64(*named);
  std::string id;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), id);
  return hash64(id);
}

// Process ids repeat between containers, and a static value between forks.
std::uint64_t process_id() {
  static const std::uint64_t word = random_word();
  return word + static_cast<std::uint64_t>(::getpid());
}

void check_agreement(std::span<const Introduction> all) {
  const Introduction& first = all[0];
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    const Introduction& other = all[rank];
    const auto same = [&](const char* what, auto field) {
      if (first.*field != other.*field)
        reject("Group: ranks 0 and {} differ in {}; all ranks must use the same", rank, what);
    };
    same("their version of shapejit", &Introduction::protocol);
    same("whether they emulate (SHAPEJIT_DEVICE)", &Introduction::emulated);
    same("heap_bytes", &Introduction::heap_bytes);
    same("shared_bytes", &Introduction::shared_bytes);
    same("sharing", &Introduction::sharing);
  }
}

// The transport and the reason that the ranks ask for. A rank that leaves the choice open follows one that does not.
Links request_of(std::span<const Introduction> all) {
  const auto first_for = [&](Transport transport) {
    return std::ranges::find(all, transport, &Introduction::transport) - all.begin();
  };
  const auto asks = [&](Transport transport) {
    return text("rank {} asks for {} (SHAPEJIT_TRANSPORT)", first_for(transport), to_string(transport));
  };
  if (all.size() == 1) return {Transport::ipc, "there is only one rank"};
  Links request{.transport = Transport::automatic};
  if (all[0].shared_bytes != 0) request = {Transport::ipc, "shared_bytes needs peer pointers"};
  if (all[0].sharing != Sharing::automatic) request = {Transport::ipc, "the sharing option names a way to map memory"};
  if (first_for(Transport::ipc) < std::ssize(all)) request = {Transport::ipc, asks(Transport::ipc)};
  if (first_for(Transport::nccl) == std::ssize(all)) return request;
  if (request.transport == Transport::ipc) reject("Group: {}, but {}", asks(Transport::nccl), request.reason);
  return {Transport::nccl, asks(Transport::nccl)};
}

// A mapping can succeed and yet lose what is written through it, as behind an IOMMU or a switch with ACS. So each rank
// writes a word of its own into each heap, and both ends must find it there. The heaps then hold zeros again.
void test_links(Context& context, const Collective& collective, std::span<const Memory> heaps) {
  const auto me = static_cast<std::size_t>(collective.rank());
  const auto word_of = [](std::size_t from, std::size_t to) { return hash64(text("{} to {}", from, to)); };
  const auto lost = [](std::size_t from, std::size_t to) {
    fail(ErrorKind::unavailable, "what rank {} writes to the memory of rank {} is lost, as can be with ACS or an IOMMU",
         from, to);
  };
  std::shared_ptr<CUstream_st> stream;
  std::vector<std::uint64_t> words(heaps.size());
  collective.all_do([&] {
    stream = context.create_stream();
    for (std::size_t to = 0; to < heaps.size(); ++to) {
      const std::uint64_t word = word_of(me, to);
      void* const place = static_cast<std::uint64_t*>(heaps[to].get()) + me;
      context.copy(place, &word, sizeof(word), stream.get());
      context.copy(&words[to], place, sizeof(word), stream.get());
      if (words[to] != word) lost(me, to);
    }
  });
  collective.all_do([&] {
    const std::size_t bytes = std::span(words).size_bytes();
    context.copy(words.data(), heaps[me].get(), bytes, stream.get());
    for (std::size_t from = 0; from < heaps.size(); ++from) {
      if (std::exchange(words[from], 0) != word_of(from, me)) lost(from, me);
    }
    context.copy(heaps[me].get(), words.data(), bytes, stream.get());
  });
}

std::vector<Memory> map_heaps(Context& context, const Collective& collective, std::size_t bytes, Sharing sharing,
                              Seconds timeout) {
  ExportedHeap own;
  std::unique_ptr<FdExchange> fds;
  const std::vector<Offer> offers = collective.round([&] {
    own = context.export_heap(bytes, sharing);
    if (sharing == Sharing::vmm) fds = std::make_unique<FdExchange>();
    return Offer{.address = fds ? fds->address() : FdExchange::Address{}, .legacy = own.handle.legacy};
  });

  std::vector<Memory> heaps;
  collective.all_do([&] {
    const auto addresses = mapped<FdExchange::Address>(offers, &Offer::address);
    auto descriptors = fds ? fds->exchange(own.handle.descriptor, collective.rank(), addresses, timeout)
                           : std::vector<Descriptor>(offers.size());
    for (std::size_t rank = 0; rank < offers.size(); ++rank) {
      const HeapHandle handle{.descriptor = std::move(descriptors[rank]), .legacy = offers[rank].legacy};
      heaps.push_back(std::cmp_equal(rank, collective.rank()) ? own.memory
                                                              : context.import_heap(bytes, sharing, handle));
    }
  });
  test_links(context, collective, heaps);
  return heaps;
}

// The emulator's heaps are files in memory.
const char* means_of(Sharing sharing, const Arch& arch) {
  if (arch.emulated) return sharing == Sharing::vmm ? "file descriptor" : "path";
  return sharing == Sharing::vmm ? "VMM" : "legacy IPC";
}

// Returns why not, if the ranks cannot map each other.
std::optional<Error> map_by_any(Context& context, const Collective& collective, const GroupOptions& options,
                                std::size_t bytes, Links& links) {
  std::vector<std::string> failures;
  ErrorKind kind = ErrorKind::unavailable;
  for (const Sharing sharing : {Sharing::vmm, Sharing::legacy_ipc}) {
    if (options.sharing != Sharing::automatic && options.sharing != sharing) continue;
    const char* name = means_of(sharing, context.properties().arch);
    try {
      links.heaps = map_heaps(context, collective, bytes, sharing, options.timeout.value_or(Seconds::zero()));
      links.sharing = sharing;
      failures.insert(failures.begin(), text("every rank has mapped every other's memory by {}", name));
      links.reason = join(failures, ". ");
      return std::nullopt;
    } catch (const AgreedFailure& failure) {
      failures.push_back(text("By {}: {}", name, failure.what()));
      kind = failure.kind();
    }
  }
  return Error(kind, text("the ranks cannot map each other's memory. {}", join(failures, ". ")));
}

// Returns why not, if the driver rules out a link between two of the GPUs.
std::optional<Error> ask_driver(Context& context, const Collective& collective, std::span<const Introduction> all) {
  const std::vector<std::ptrdiff_t> first_unreachable = collective.round([&] {
    return std::ranges::find_if(all, [&](const Introduction& each) { return !context.may_reach(each.gpu); }) -
           all.begin();
  });
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (first_unreachable[rank] == std::ssize(all)) continue;
    return Error(ErrorKind::unavailable, text("the driver gives the GPU of rank {} no access to that of rank {}", rank,
                                              first_unreachable[rank]));
  }
  return std::nullopt;
}

int most_on_one_gpu(std::span<const Introduction> all) {
  std::ptrdiff_t most = 1;
  for (const Introduction& each : all) most = std::max(most, std::ranges::count(all, each.gpu, &Introduction::gpu));
  return static_cast<int>(most);
}

void find_neighbours(std::span<const Introduction> all, const Introduction& me, Links& links) {
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].process == me.process && all[rank].context == me.context)
      links.ranks_in_context.push_back(static_cast<int>(rank));
  }
  // Joined before the last round, so that it exists for as long as any rank does.
  if (links.ranks_in_context.size() > 1)
    links.host_barrier = HostBarrier::join(all[static_cast<std::size_t>(links.ranks_in_context[0])].nonce);
}

}  // namespace

Links link_ranks(Context& context, const Collective& collective, const GroupOptions& options, std::size_t total_bytes) {
  const Properties& properties = context.properties();
  const std::vector<Introduction> all = collective.round([&] {
    return Introduction{.protocol = kProtocolVersion,
                        .host = host_id(),
                        .process = process_id(),
                        .context = properties.context_id,
                        .nonce = random_word(),
                        .heap_bytes = options.heap_bytes,
                        .shared_bytes = options.shared_bytes,
                        .gpu = properties.uuid,
                        .sharing = options.sharing,
                        .transport = options.transport.value_or(Transport::automatic),
                        .emulated = properties.arch.emulated,
                        .shuns_peers = environment("NCCL_P2P_DISABLE") == "1"};
  });
  check_agreement(all);
  const Links request = request_of(all);
  Links links{.ranks_on_gpu = most_on_one_gpu(all)};
  const auto over_nccl = [&](std::string reason) {
    return Links{.transport = Transport::nccl, .reason = std::move(reason), .ranks_on_gpu = links.ranks_on_gpu};
  };
  if (request.transport == Transport::nccl) return over_nccl(request.reason);

  const auto abroad = std::ranges::find_if(all, [&](const Introduction& other) { return other.host != all[0].host; });
  if (abroad != all.end()) {
    const std::string apart = text("ranks 0 and {} are on different hosts", abroad - all.begin());
    if (request.transport == Transport::ipc) fail(ErrorKind::unavailable, "Group: {}, but {}", request.reason, apart);
    return over_nccl(apart);
  }

  const auto wary = std::ranges::find_if(all, &Introduction::shuns_peers);
  if (wary != all.end() && request.transport != Transport::ipc && links.ranks_on_gpu == 1)
    return over_nccl(text("rank {} has NCCL_P2P_DISABLE=1", wary - all.begin()));

  find_neighbours(all, all[static_cast<std::size_t>(collective.rank())], links);
  std::optional<Error> obstacle = ask_driver(context, collective, all);
  if (!obstacle) obstacle = map_by_any(context, collective, options, total_bytes, links);
  if (!obstacle) return links;
  if (request.transport == Transport::ipc)
    fail(obstacle->kind(), "Group: {}, but {}", request.reason, obstacle->what());
  // On one host this is a surprise, and a slower one.
  if (collective.rank() == 0) log_warning(text("a group goes through NCCL, because {}", obstacle->what()));
  return over_nccl(obstacle->what());
}

}  // namespace shapejit::detail
