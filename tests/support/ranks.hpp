// Running a test's body as several ranks.
#pragma once

#include <functional>
#include <vector>

#include "shapejit/shapejit.hpp"

namespace shapejit::testing {

// Runs `body` for each rank of a group at once, on a thread and a stream of its own.
void on_threads(Engine& engine, std::vector<Group>& groups, const std::function<void(Group&, Stream)>& body);

// The exit status of a rank that ran its body. With 0, one that never reached it would pass.
inline constexpr int kRankPassed = 42;

// Starts the current test again in `size` processes, in each of which this call runs `body` and exits. Any failure
// there fails the test. A test may call this more than once, but should do little else. The all-gather also
// serves the first ranks alone.
void in_processes(int size, const std::function<void(int rank, const AllGather& all_gather)>& body,
                  bool last_is_killed = false);

void wait_for_all(const AllGather& all_gather, int size);

inline constexpr std::array kTransports{Transport::ipc, Transport::nccl};

// For processes. They get NCCL by themselves, by passing for separate hosts.
Group join_by(Transport transport, Engine& engine, int rank, int size, const AllGather& all_gather,
              const GroupOptions& options = {});

}  // namespace shapejit::testing
