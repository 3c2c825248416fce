// The part of NCCL's C interface that is used. It is declared here so that building needs no NCCL.
#pragma once

#include <cstddef>

#include "core/shared_library.hpp"
#include "device/context.hpp"

struct ncclComm;

namespace shapejit::detail::cuda {

struct Nccl {
  using Result = int;
  static constexpr Result kSuccess = 0;
  static constexpr Result kInProgress = 7;
  static constexpr int kBytes = 0;  // ncclInt8

  // As of release 2.14. Later ones give what is missing its default.
  struct Config {
    std::size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = 21400;
    int blocking = 0;
  };

  using Ask = Result(ncclComm*, int*);
  using Move = Result(void* data, std::size_t count, int type, int peer, ncclComm*, Stream);
  using Gather = Result(const void* mine, void* all, std::size_t count, int type, ncclComm*, Stream);
  using Init = Result(ncclComm**, int size, Invitation, int rank, Config*);

  SharedLibrary library{"NCCL", {"libnccl.so.2"}, "install NCCL 2.18 or later, or `pip install nvidia-nccl-cu13`"};
  Result (*get_version)(int*) = library.symbol<decltype(get_version)>("ncclGetVersion");
  const char* (*error_string)(Result) = library.symbol<decltype(error_string)>("ncclGetErrorString");
  const char* (*last_error)(ncclComm*) = library.symbol<decltype(last_error)>("ncclGetLastError");
  Result (*unique_id)(Invitation*) = library.symbol<decltype(unique_id)>("ncclGetUniqueId");
  Init* init = library.symbol<Init*>("ncclCommInitRankConfig");
  Result (*destroy)(ncclComm*) = library.symbol<decltype(destroy)>("ncclCommDestroy");
  Result (*abort)(ncclComm*) = library.symbol<decltype(abort)>("ncclCommAbort");
  Ask* state = library.symbol<Ask*>("ncclCommGetAsyncError");
  Ask* size = library.symbol<Ask*>("ncclCommCount");
  Ask* rank = library.symbol<Ask*>("ncclCommUserRank");
  Ask* device = library.symbol<Ask*>("ncclCommCuDevice");
  Result (*group_start)() = library.symbol<decltype(group_start)>("ncclGroupStart");
  Result (*group_end)() = library.symbol<decltype(group_end)>("ncclGroupEnd");
  Move* send = library.symbol<Move*>("ncclSend");
  Move* receive = library.symbol<Move*>("ncclRecv");
  Gather* all_gather = library.symbol<Gather*>("ncclAllGather");
};

// Throws if it is missing.
const Nccl& nccl();

}  // namespace shapejit::detail::cuda
