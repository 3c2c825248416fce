#include "peer/fd_exchange.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "core/error.hpp"
#include "core/interrupt.hpp"

namespace shapejit::detail {
namespace {

constexpr std::size_t kNameOffset = offsetof(sockaddr_un, sun_path);

// A message with room for one descriptor.
struct Letter {
  Letter() {
    header.msg_iov = &span;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  Letter(const Letter&) = delete;
  Letter& operator=(const Letter&) = delete;

  struct {
    std::uint64_t secret, sender;
  } body{};
  iovec span{&body, sizeof(body)};
  alignas(cmsghdr) std::array<char, CMSG_LEN(sizeof(int))> control{};
  msghdr header{};
};

// False if the receiver's queue is full.
bool post(const Descriptor& socket, const FdExchange::Address& to, std::size_t sender, const Descriptor& enclosed) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  std::memcpy(name.sun_path, to.name.data(), to.name.size());
  Letter letter;
  letter.body = {.secret = to.secret, .sender = sender};
  letter.header.msg_name = &name;
  letter.header.msg_namelen =
      static_cast<socklen_t>(kNameOffset + std::min<std::size_t>(to.name_bytes, to.name.size()));
  cmsghdr* rights = CMSG_FIRSTHDR(&letter.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = enclosed.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
  if (::sendmsg(socket.get(), &letter.header, MSG_NOSIGNAL) >= 0) return true;
  if (errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS) return false;
  fail(ErrorKind::peer, "a heap's descriptor could not be sent: {}", system_message(errno));
}

void collect(const Descriptor& socket, std::uint64_t secret, std::vector<Descriptor>& by_rank) {
  for (;;) {
    Letter letter;
    if (::recvmsg(socket.get(), &letter.header, MSG_CMSG_CLOEXEC) < 0) return;
    const cmsghdr* rights = CMSG_FIRSTHDR(&letter.header);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS || rights->cmsg_len != CMSG_LEN(sizeof(int))) continue;
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
    Descriptor enclosed(fd);
    if (letter.body.secret == secret && letter.body.sender < by_rank.size())
      by_rank[letter.body.sender] = std::move(enclosed);
  }
}

}  // namespace

std::uint64_t random_word() {
  std::random_device source;
  return std::uint64_t{source()} << 32 | source();
}

FdExchange::FdExchange() : socket_(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  auto* generic = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof(name);
  // Binding without a name has the kernel choose one.
  if (!socket_ || ::bind(socket_.get(), generic, sizeof(name.sun_family)) != 0 ||
      ::getsockname(socket_.get(), generic, &size) != 0) {
    fail(ErrorKind::unavailable, "a Unix socket could not be opened: {}", system_message(errno));
  }
  std::memcpy(address_.name.data(), name.sun_path, address_.name.size());
  address_.name_bytes = size - kNameOffset;
  address_.secret = random_word();
}

std::vector<Descriptor> FdExchange::exchange(const Descriptor& mine, int rank, std::span<const Address> all,
                                             Seconds timeout) const {
  const auto own = static_cast<std::size_t>(rank);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const auto after = [&](std::size_t steps) { return (own + steps) % all.size(); };
  std::vector<Descriptor> by_rank(all.size());
  std::size_t sent = 1;
  std::size_t received = 1;
  for (;;) {
    while (sent < all.size() && post(socket_, all[after(sent)], own, mine)) ++sent;
    collect(socket_, address_.secret, by_rank);
    while (received < all.size() && by_rank[after(received)]) ++received;
    if (sent == all.size() && received == all.size()) return by_rank;
    if (std::chrono::steady_clock::now() > deadline) {
      fail(ErrorKind::peer, "no heap descriptor passed between this rank and rank {} within {} s",
           after(std::min(sent, received)), timeout.count());
    }
    pollfd incoming{.fd = socket_.get(), .events = POLLIN, .revents = 0};
    ::poll(&incoming, 1, 1);
    Interruptible::poll();
  }
}

}  // namespace shapejit::detail
