// The part of NCCL's C interface that is used. It is declared here so that building needs no NCCL.
#pragma once

#include <cstddef>

#include "core/shared_library.hpp"
#include "device/communicator.hpp"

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

  template <class Signature>
  Signature* find(const char* name) const {
    return library.symbol<Signature*>(name);
  }

  using Ask = Result(ncclComm*, int*);
  using Move = Result(void* data, std::size_t count, int type, int peer, ncclComm*, Stream);
  using Gather = Result(const void* mine, void* all, std::size_t count, int type, ncclComm*, Stream);
  using Init = Result(ncclComm**, int size, Invitation, int rank, Config*);

  SharedLibrary library{"NCCL", {"libnccl.so.2"}, "install NCCL 2.18 or later, or `pip install nvidia-nccl-cu13`"};
  Result (*get_version)(int*) = find<Result(int*)>("ncclGetVersion");
  const char* (*error_string)(Result) = find<const char*(Result)>("ncclGetErrorString");
  const char* (*last_error)(ncclComm*) = find<const char*(ncclComm*)>("ncclGetLastError");
  Result (*unique_id)(Invitation*) = find<Result(Invitation*)>("ncclGetUniqueId");
  Init* init = find<Init>("ncclCommInitRankConfig");
  Result (*destroy)(ncclComm*) = find<Result(ncclComm*)>("ncclCommDestroy");
  Result (*abort)(ncclComm*) = find<Result(ncclComm*)>("ncclCommAbort");
  Ask* state = find<Ask>("ncclCommGetAsyncError");
  Ask* size = find<Ask>("ncclCommCount");
  Ask* rank = find<Ask>("ncclCommUserRank");
  Ask* device = find<Ask>("ncclCommCuDevice");
  Result (*group_start)() = find<Result()>("ncclGroupStart");
  Result (*group_end)() = find<Result()>("ncclGroupEnd");
  Move* send = find<Move>("ncclSend");
  Move* receive = find<Move>("ncclRecv");
  Gather* all_gather = find<Gather>("ncclAllGather");
};

// Throws if it is missing.
const Nccl& nccl();

}  // namespace shapejit::detail::cuda
