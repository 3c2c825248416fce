#include "device/emulator/function.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstring>
#include <future>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "device/emulator/memory.hpp"
#include "device/emulator/multiprocessor.hpp"
#include "device/emulator/stream.hpp"

namespace shapejit::detail::emulated {
namespace {

constexpr int kMaxThreads = 1024;

std::shared_ptr<void> open_image(const Binary& binary) {
  try {
    const TemporaryFolder folder;
    const auto file = folder.path() / (binary.name + ".so");
    replace_file(file, binary.image);
    void* handle = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) throw std::runtime_error(::dlerror());
    return {handle, ::dlclose};
  } catch (const std::runtime_error& error) {
    fail(ErrorKind::unavailable,
         "the emulator could not load {}: {}; set TMPDIR to a writable folder that allows execution", binary.name,
         error.what());
  }
}

std::size_t thread_local_bytes(const std::string& image) {
  ElfW(Ehdr) header;
  std::memcpy(&header, image.data(), sizeof(header));
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment;
    std::memcpy(&segment, &image.at(header.e_phoff + i * sizeof(segment)), sizeof(segment));
    if (segment.p_type == PT_TLS) return segment.p_memsz;
  }
  return 0;
}

class EmulatedFunction final : public Function, public std::enable_shared_from_this<EmulatedFunction> {
 public:
  explicit EmulatedFunction(const Binary& binary)
      : name_(binary.name),
        library_(open_image(binary)),
        run_(reinterpret_cast<emulator::RunThread>(::dlsym(library_.get(), emulator::kRunThreadSymbol))),
        static_shared_bytes_(thread_local_bytes(binary.image)) {
    const auto* codes = static_cast<const unsigned* const*>(::dlsym(library_.get(), emulator::kParametersSymbol));
    for (const unsigned* code = *codes; *code != 0; ++code) parameters_.push_back(*code);
  }

  void launch(const Launch& launch, void** arguments) const override {
    check_launch(name_, launch, kMaxThreads, kSharedBytesPerBlock);
    if (launch.cluster.count() != 1)
      fail(ErrorKind::unavailable, "{}: the emulator has no clusters; run this kernel on a GPU", name_);
    // As on a GPU, the arguments are copied now.
    std::vector<std::shared_ptr<void>> copies;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const std::size_t bytes = (parameters_[i] & kPointerBit) != 0 ? sizeof(void*) : parameters_[i] >> kSizeShift;
      copies.push_back(allocate_poisoned(bytes));
      std::memcpy(copies.back().get(), arguments[i], bytes);
    }
    submit(launch.stream, [self = shared_from_this(), launch, copies] { self->run_grid(launch, copies); });
  }

  [[nodiscard]] int occupancy(int threads, std::size_t shared_bytes) const override {
    return threads <= kMaxThreads && shared_bytes <= kSharedBytesPerBlock ? 1 : 0;
  }
  // A graph shares the function itself.
  [[nodiscard]] bool held_elsewhere() const override { return false; }

  [[nodiscard]] void* native_handle() const override { return nullptr; }
  [[nodiscard]] const std::vector<std::uint32_t>& parameters() const override { return parameters_; }

 private:
  void run_grid(const Launch& launch, const std::vector<std::shared_ptr<void>>& copies) const {
    std::vector<void*> arguments(copies.size());
    for (std::size_t i = 0; i < copies.size(); ++i) arguments[i] = copies[i].get();
    const std::uint64_t parity = launches_++;
    const Dim3 grid = launch.grid;
    std::atomic<std::uint64_t> next = 0;

    const auto run_blocks = [&] {
      const auto shared = allocate_poisoned(launch.shared_bytes);
      for (std::uint64_t i = next++; i < grid.count(); i = next++) {
        std::memset(shared.get(), kPoison, launch.shared_bytes);
        poison_static_shared();
        const Block block{.run = run_,
                          .arguments = arguments.data(),
                          .index = {static_cast<unsigned>(i % grid.x), static_cast<unsigned>(i / grid.x % grid.y),
                                    static_cast<unsigned>(i / grid.x / grid.y)},
                          .size = {launch.block.x, launch.block.y, launch.block.z},
                          .grid_size = {grid.x, grid.y, grid.z},
                          .shared = shared.get(),
                          .reversed = (i + parity) % 2 == 1};
        if (!run_block(block))
          fail(ErrorKind::device, "{}: the threads of block {} wait for each other at different barriers", name_, i);
      }
    };
    std::vector<std::future<void>> others;
    while (others.size() + 1 < std::min<std::uint64_t>(grid.count(), kMultiprocessors))
      others.push_back(std::async(std::launch::async, run_blocks));
    run_blocks();
    for (auto& other : others) {
      while (other.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) Interruptible::poll();
      other.get();
    }
  }

  // __shared__ variables are the kernel's thread-local storage.
  void poison_static_shared() const {
    run_(nullptr, nullptr);  // makes this OS thread's copy exist
    void* storage = nullptr;
    if (::dlinfo(library_.get(), RTLD_DI_TLS_DATA, static_cast<void*>(&storage)) == 0 && storage != nullptr) {
      std::memset(storage, kPoison, static_shared_bytes_);
    }
  }

  std::string name_;
  std::shared_ptr<void> library_;
  emulator::RunThread run_;
  std::size_t static_shared_bytes_;
  std::vector<std::uint32_t> parameters_;
  mutable std::atomic<std::uint64_t> launches_ = 0;
};

}  // namespace

std::shared_ptr<const Function> load_function(const Binary& binary) {
  return std::make_shared<EmulatedFunction>(binary);
}

}  // namespace shapejit::detail::emulated
