#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

using UntypedKernels = OnBoth;
SHAPEJIT_ON_BOTH(UntypedKernels);

TEST_P(UntypedKernels, DescribeTheirParametersAndLaunchFromAddresses) {
  const KernelSpec spec{.source = "__global__ void put(int* out, const void*, short value) { *out = value; }",
                        .entry = "put"};
  const UntypedKernel kernel = engine.compile_untyped(spec);
  const std::vector<Parameter> parameters = kernel.parameters();
  ASSERT_EQ(parameters.size(), 3U);
  EXPECT_EQ(to_string(parameters[0]), "a pointer to a 4-byte integer");
  EXPECT_EQ(to_string(parameters[2]), "a 2-byte integer");
  EXPECT_FALSE(parameters[0].points_to_const);
  EXPECT_TRUE(parameters[1].points_to_const);

  const Buffer buffer(engine, sizeof(int));
  void* out = buffer.data();
  short value = -7;
  std::array<void*, 3> addresses{static_cast<void*>(&out), static_cast<void*>(&out), &value};
  kernel({}, addresses);
  int stored = 0;
  buffer.download(std::as_writable_bytes(std::span(&stored, 1)));
  EXPECT_EQ(stored, -7);
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { kernel({}, std::span(addresses).first(2)); }),
              HasSubstr("takes 3 parameters"));

  // A signature may differ from the kernel in what is const.
  EXPECT_NO_THROW(engine.compile<void(const int*, void*, short)>(spec));
}

}  // namespace
}  // namespace shapejit::testing
