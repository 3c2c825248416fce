#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shapejit/export.hpp"
#include "shapejit/kernel.hpp"
#include "shapejit/options.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

namespace detail {
class EngineState;
}

class AnyOperator;

struct Stats {
  std::uint64_t compiles = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t generic_launches = 0;  // calls served by a plan that leaves every size to the launch
  std::uint64_t bundle_hits = 0;
};

// The candidate that now serves a problem that an engine has met, and still keeps a plan for.
struct PlanRecord {
  std::string op;
  std::string plan;
};

struct DeviceInfo {
  Device device;
  std::string name;
  std::string arch;  // "sm_90", or "emulator"
  int multiprocessors = 0;
  std::size_t shared_bytes_per_block = 0;
  std::size_t memory_bytes = 0;
  std::string uuid{};  // in hexadecimal, the same in every process; a MIG instance has its own, and the emulator none
};

// Finds or builds kernels, and keeps them loaded. One engine serves any number of threads, devices and streams, and
// must outlive the CUDA graphs that captured its calls. Making one touches no GPU, and throws if a bundle cannot be
// used.
class SHAPEJIT_API Engine {
 public:
  explicit Engine(const Options& options = {});

  // Loads a template on `device`, by default the current one, and checks its parameters against Signature.
  template <class Signature>
  Kernel<Signature> compile(const KernelSpec& spec, std::optional<Device> device = {}) {
    return Kernel<Signature>(load(spec, Kernel<Signature>::kParameters, device));
  }

  // The same for a signature that is not known until run time.
  UntypedKernel compile_untyped(const KernelSpec& spec, std::optional<Device> device = {});

  // Puts the cubin for `arch` ("sm_90", "90" or "9.0") in the cache. Needs no GPU, and compiles even with jit=off.
  KernelRecord build(const KernelSpec& spec, std::string_view arch);

  // Builds likewise, and tells what the kernel takes of a multiprocessor.
  Usage usage(const KernelSpec& spec, std::string_view arch);

  // An operator that `define` has made for this engine, or that one of its bundles holds, or a built-in one.
  [[nodiscard]] AnyOperator op(std::string_view name) const;

  // Waits until nothing compiles in the background. Each shape's next calls then load its exact plan.
  void wait_for_compiles() const;

  // Waits for `stream`, then throws any fault that the device found in calls there. A thread that has calls of its
  // own to hear about leaves other running threads' faults to them.
  void check(Stream stream = nullptr, std::optional<Device> device = {});

  // Whether `stream` is capturing a graph, and so cannot be waited for.
  [[nodiscard]] bool capturing(Stream stream, std::optional<Device> device = {}) const;

  // Memory for work on `stream`, from the engine's own pool. Drop it once that work is queued.
  [[nodiscard]] std::shared_ptr<void> workspace(std::size_t bytes, Stream stream, std::optional<Device> device = {});

  // The calling thread's CUDA device, or the host if this engine emulates.
  [[nodiscard]] Device current_device() const;
  [[nodiscard]] DeviceInfo device_info(std::optional<Device> device = {}) const;

  [[nodiscard]] Stats stats() const;
  [[nodiscard]] std::vector<KernelRecord> kernels() const;  // in order of first use
  [[nodiscard]] std::vector<PlanRecord> plans() const;      // in no order
  [[nodiscard]] const Options& options() const;             // with the environment and the defaults filled in

  [[nodiscard]] detail::EngineState& state() const { return *state_; }

 private:
  detail::LoadedKernel load(const KernelSpec& spec, std::span<const std::uint32_t> parameters,
                            std::optional<Device> device);

  std::shared_ptr<detail::EngineState> state_;
};

}  // namespace shapejit
