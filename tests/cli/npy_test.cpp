#include "cli/npy.hpp"

#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {
namespace {

TEST(Npy, RoundTripsEveryRankAndWritesBf16AsF32) {
  std::mt19937_64 random(1);
  for (const Dims& sizes : {Dims(), Dims{0, 3}, Dims{5}, Dims{2, 3, 4}}) {
    const Array array = random_array(random, DType::f16, sizes);
    EXPECT_TRUE(same_bits(cli::parse_npy(cli::format_npy(array), "file"), array));
    EXPECT_TRUE(same_bits(cli::parse_npy(cli::format_npy(array.as(DType::bf16)), "file"),
                          array.as(DType::bf16).as(DType::f32)));
  }
}

TEST(Npy, RandomArraysRoundTrip) {
  std::mt19937_64 random(3);
  for (int attempt = 0; attempt < 300; ++attempt) {
    std::vector<std::int64_t> sizes(random() % 6);
    for (std::int64_t& size : sizes) size = static_cast<std::int64_t>(random() % 4);
    const auto dtype = static_cast<DType>(random() % 10);
    Array array(dtype == DType::bf16 ? DType::f32 : dtype, Dims(sizes));
    for (std::byte& byte : array.bytes()) byte = static_cast<std::byte>(random() % (dtype == DType::boolean ? 2 : 60));
    const Array read = cli::parse_npy(cli::format_npy(array), "file");
    EXPECT_TRUE(read.dtype() == array.dtype() && read.sizes() == array.sizes() && same_bits(read, array));
  }
}

TEST(Npy, ADamagedFileIsRefusedOrReadWithinItsBounds) {
  std::mt19937_64 random(2);
  const std::string whole = cli::format_npy(random_array(random, DType::f32, {2, 3}));
  for (std::size_t size = 0; size < whole.size(); ++size)
    error_of(ErrorKind::argument, [&] { cli::parse_npy(whole.substr(0, size), "file"); });
  for (int attempt = 0; attempt < 2000; ++attempt) {
    std::string damaged = whole;
    damaged[random() % 80] = static_cast<char>(random());
    try {
      EXPECT_LE(cli::parse_npy(damaged, "file").bytes().size(), sizeof(float) * 2 * 3);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::argument);
    }
  }
}

}  // namespace
}  // namespace shapejit::testing
