// Hands file descriptors between the ranks of one host, over a Unix datagram socket without a file name.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/files.hpp"
#include "shapejit/options.hpp"

namespace shapejit::detail {

class FdExchange {
 public:
  // Travels through the host's collective. Only letters that hold the secret are accepted.
  struct Address {
    std::array<char, 16> name;
    std::uint64_t name_bytes;
    std::uint64_t secret;
  };

  FdExchange();

  [[nodiscard]] const Address& address() const { return address_; }

  // Sends `mine` to every other rank, and returns theirs by rank.
  [[nodiscard]] std::vector<Descriptor> exchange(const Descriptor& mine, int rank, std::span<const Address> all,
                                                 Seconds timeout) const;

 private:
  Descriptor socket_;
  Address address_{};
};

std::uint64_t random_word();

}  // namespace shapejit::detail
