#include <cstdlib>

#include "core/files.hpp"
#include "core/text.hpp"
#include "support/backends.hpp"

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  std::optional<shapejit::detail::TemporaryFolder> folder;
  if (!shapejit::detail::environment(shapejit::testing::kFolderVariable)) {
    ::setenv(shapejit::testing::kFolderVariable, folder.emplace().path().c_str(), 1);
  }
  // With the default of 8 hardware queues, ranks that share a GPU can be queued behind each other.
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  ::setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  return RUN_ALL_TESTS();
}
