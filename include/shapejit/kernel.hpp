// Your own templates: what to compile, and how to launch it.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "shapejit/export.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

// NVIDIA's own types for the elements of f16 and bf16 arrays.
enum class CudaType : std::uint8_t { half, bfloat16 };

constexpr const char* to_string(CudaType type) { return type == CudaType::half ? "__half" : "__nv_bfloat16"; }

// A number becomes `constexpr <its type> name = value;`, and a type becomes `using name = <that type>;`.
struct Constant {
  using Value = std::variant<bool, int, unsigned, long, unsigned long, long long, unsigned long long, float, double,
                             DType, CudaType>;

  std::string name;
  Value value;
};

// "__half", "__nv_bfloat16", or whatever parse_dtype accepts.
SHAPEJIT_API Constant::Value parse_type(std::string_view name);

struct KernelSpec {
  std::string source{};
  std::string entry{};  // a __global__ function: "scale", or a template-id such as "ns::scale<float, N>"
  std::vector<Constant> constants{};
  std::string name{};                            // for messages and cache files; by default the entry's
  std::map<std::string, std::string> headers{};  // text by the name that includes it
  std::vector<std::string> include_paths{};      // the CUDA toolkit's are added by themselves
  std::vector<std::string> options{};            // for NVRTC; the emulator takes only -D and -U from them
  bool arch_specific = false;                    // compile for sm_90a, not sm_90
};

enum class Origin : std::uint8_t { compiled, disk, bundle };

// A kernel that an engine has built or found.
struct KernelRecord {
  std::string name;
  std::string arch;
  std::string key;   // a hash of all that the binary depends on
  std::string path;  // of its entry; empty if it could not be stored
  Origin origin;
  std::size_t bytes;
  double milliseconds;
};

// What a kernel takes of a multiprocessor.
struct Usage {
  std::size_t registers;     // of a thread
  std::size_t shared_bytes;  // static, of a block
  std::size_t local_bytes;   // a thread's stack
  std::size_t spill_store_bytes, spill_load_bytes;
};

struct Dim3 {
  constexpr Dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}

  [[nodiscard]] constexpr std::uint64_t count() const { return std::uint64_t{x} * y * z; }

  unsigned x, y, z;
};

struct Launch {
  Dim3 grid{};
  Dim3 block{};
  std::size_t shared_bytes = 0;  // dynamic shared memory, up to all that the GPU allows a block
  Dim3 cluster{};
  bool dependent = false;  // may start early, so the kernel must call wait_for_predecessor(); ignored before sm_90
  Stream stream = nullptr;
  bool cooperative = false;  // all blocks run at once, so that the grid can synchronise
};

namespace detail {

class Function;

// What a launch and a kernel must agree on about a parameter. kernel_templates/common/signature.cuh has the twin.
enum class Class : std::uint8_t { other = 1, integer, floating };
inline constexpr std::uint32_t kPointerBit = 1U << 2;
inline constexpr int kSizeShift = 3;
inline constexpr std::uint32_t kConstBit = 1U << 31;

template <class T>
constexpr std::uint32_t parameter_code() {
  if constexpr (std::is_pointer_v<T>) {
    using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
    constexpr std::uint32_t kFlags = kPointerBit | (std::is_const_v<std::remove_pointer_t<T>> ? kConstBit : 0);
    if constexpr (std::is_arithmetic_v<Target>) {
      return kFlags | parameter_code<Target>();
    } else {
      return kFlags | static_cast<std::uint32_t>(Class::other);
    }
  } else {
    constexpr Class kClass = std::floating_point<T> ? Class::floating
                             : std::integral<T>     ? Class::integer
                                                    : Class::other;
    return static_cast<std::uint32_t>(sizeof(T) << kSizeShift) | static_cast<std::uint32_t>(kClass);
  }
}

// A loaded kernel without its C++ signature.
class SHAPEJIT_API LoadedKernel {
 public:
  explicit LoadedKernel(std::shared_ptr<const Function> function) : function_(std::move(function)) {}

  // How many blocks of this size a multiprocessor holds at once.
  [[nodiscard]] int occupancy(int threads, std::size_t shared_bytes = 0) const;

  // The CUfunction, which then stays loaded as long as the engine; null in the emulator.
  [[nodiscard]] void* native_handle() const;

  [[nodiscard]] std::span<const std::uint32_t> parameter_codes() const;

  // A __constant__ or __device__ variable, such as "ns::taps", as a tensor of its bytes on the device. Kernels that
  // were compiled from equal specs share it.
  [[nodiscard]] Tensor variable(std::string_view name) const;

  // Copy the whole of one from or to memory of the host or the device. Both are ordered on `stream`, and wait for it.
  void write(std::string_view name, std::span<const std::byte> from, Stream stream = nullptr) const;
  void read(std::string_view name, std::span<std::byte> to, Stream stream = nullptr) const;

 protected:
  // An empty grid does nothing.
  void launch(const Launch& launch, void** arguments) const;

  [[nodiscard]] const Function& function() const { return *function_; }

 private:
  std::shared_ptr<const Function> function_;
};

}  // namespace detail

template <class Signature>
class Kernel;

// Made by Engine::compile. Copies share the kernel, which lives as long as any of them.
template <class... Parameters>
class Kernel<void(Parameters...)> : public detail::LoadedKernel {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a kernel's arguments are copied as bytes");

 public:
  static constexpr std::array<std::uint32_t, sizeof...(Parameters)> kParameters{
      detail::parameter_code<Parameters>()...};

  explicit Kernel(detail::LoadedKernel loaded) : LoadedKernel(std::move(loaded)) {}

  void operator()(const Launch& where, const Parameters&... arguments) const {
    std::array<void*, sizeof...(Parameters)> addresses{const_cast<void*>(static_cast<const void*>(&arguments))...};
    launch(where, addresses.data());
  }
};

// One of a kernel's parameters. The kind and the size of a pointer are those of what it points to.
struct Parameter {
  enum class Kind : std::uint8_t { other = 1, integer, floating };  // bool is an integer; bf16 and f16 are structs

  Kind kind;
  std::size_t bytes;  // 0 for a pointer to anything but a number
  bool is_pointer;
  bool points_to_const;
  std::optional<DType> dtype{};  // if it is a number of any element type, NVIDIA's 16-bit ones included
};

// In words: "a pointer to a 4-byte float".
SHAPEJIT_API std::string to_string(const Parameter& parameter);

// Made by Engine::compile_untyped, for hosts that learn a kernel's signature at run time, as language bindings do.
class SHAPEJIT_API UntypedKernel : public detail::LoadedKernel {
 public:
  explicit UntypedKernel(detail::LoadedKernel loaded) : LoadedKernel(std::move(loaded)) {}

  [[nodiscard]] std::vector<Parameter> parameters() const;

  // Takes the address of each argument. It checks their number; their types are the caller's to check.
  void operator()(const Launch& where, std::span<void*> arguments) const;
};

// The text that the compiler sees: the constants, then the template.
SHAPEJIT_API std::string specialised_source(const KernelSpec& spec);

}  // namespace shapejit
