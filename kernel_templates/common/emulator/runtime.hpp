// What an emulated kernel and the emulator know of each other. Both sides compile this file.
#pragma once

namespace shapejit::emulator {

struct Index3 {
  unsigned x, y, z;
};

struct Thread;

// Called once for a warp, with the state that each lane passed in; null for lanes that take no part.
using WarpFunction = void (*)(void* const* lanes);

// The same for a range of a block's threads.
using GroupFunction = void (*)(void* const* threads, unsigned count);

enum class Failure {
  fault,     // a GPU would stop here too
  refused,   // a GPU would not have started the launch
  unserved,  // only a GPU can do this
};

struct Runtime {
  // Waits for the block, and returns how many of its threads voted.
  int (*sync_block)(Thread* thread, bool vote);
  void (*across_warp)(Thread* thread, unsigned mask, void* state, WarpFunction function);
  void (*across_threads)(Thread* thread, unsigned first, unsigned count, void* state, GroupFunction function);
  // Waits until no lane of the warp can go on, and returns those that wait with the same `place`.
  unsigned (*converge)(Thread* thread, unsigned place);
  // For one thread of each block.
  void (*sync_grid)(Thread* thread);
  void (*pause)(Thread* thread);
  unsigned long long (*nanoseconds)();
  int (*print)(const char* format, __builtin_va_list arguments);
  // Ends the launch, and does not return. The words follow the thread's name.
  void (*fail)(Thread* thread, Failure failure, const char* words);
  void (*misaligned)(Thread* thread, const void* check, const void* address);
  void (*misaligned_copy)(Thread* thread, unsigned long alignment, const void* address);
  void (*divided_by_zero)(Thread* thread, const void* check);
};

struct Thread {
  Index3 thread_index, block_index, block_size, grid_size;
  int lane;
  unsigned idle_atomics;  // how many have left memory as it was
  void* shared;
  const Runtime* runtime;
};

// Each emulated kernel is a shared object that exports these two. Running a null thread does nothing.
using RunThread = void (*)(Thread* thread, void* const* arguments);
inline constexpr const char* kRunThreadSymbol = "shapejit_run_thread";
inline constexpr const char* kParametersSymbol = "shapejit_parameters";  // parameter codes, ending with 0

// Thread-local arrays that lie around a template's static shared memory.
inline constexpr const char* kMarginPrefix = "shapejit_margin_";

}  // namespace shapejit::emulator
