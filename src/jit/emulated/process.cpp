#include "jit/emulated/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "core/build.hpp"
#include "core/error.hpp"
#include "core/files.hpp"

namespace shapejit::detail {

std::string host_compiler() { return environment("SHAPEJIT_CXX").value_or(kEmulatorCompiler); }

CompilerOutcome run_host_compiler(std::vector<std::string> arguments, const std::filesystem::path& folder) {
  constexpr std::chrono::minutes kLongestCompile{10};
  const std::filesystem::path log = folder / "log";
  arguments.insert(arguments.begin(), host_compiler());
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     S_IRUSR | S_IWUSR);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int refused = ::posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (refused != 0) {
    fail(ErrorKind::unavailable,
         "the emulator needs a C++20 compiler, but '{}' did not start ({}); install g++, or name one in SHAPEJIT_CXX",
         arguments[0], system_message(refused));
  }

  // A host that ignores SIGCHLD leaves no status to read; the caller still finds out by the missing output.
  int status = 0;
  const auto deadline = std::chrono::steady_clock::now() + kLongestCompile;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) ::kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return {.ok = status == 0, .output = read_file(log).value_or("")};
}

}  // namespace shapejit::detail
