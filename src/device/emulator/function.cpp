#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <future>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "device/emulator/context.hpp"
#include "device/emulator/multiprocessor.hpp"
#include "device/emulator/shared_memory.hpp"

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

std::string in_words(emulator::Index3 index) { return text("({}, {}, {})", index.x, index.y, index.z); }

class EmulatedFunction final : public Function, public std::enable_shared_from_this<EmulatedFunction> {
 public:
  explicit EmulatedFunction(const Binary& binary)
      : Function(binary),
        library_(open_image(binary)),
        run_(reinterpret_cast<emulator::RunThread>(::dlsym(library_.get(), emulator::kRunThreadSymbol))),
        static_shared_(binary.image) {
    if (static_shared_.declared_bytes > kStaticSharedBytes) {
      fail(ErrorKind::compile,
           "{} declares {} bytes of static shared memory, but a GPU takes {} at most; use an extern __shared__ array, "
           "and the launch's shared_bytes",
           name_, static_shared_.declared_bytes, kStaticSharedBytes);
    }
    const auto* codes = static_cast<const unsigned* const*>(::dlsym(library_.get(), emulator::kParametersSymbol));
    for (const unsigned* code = *codes; *code != 0; ++code) parameters_.push_back(*code);
  }

  void launch(const Launch& launch, void** arguments) const override {
    check_launch(name_, launch, kMaxThreads, most_dynamic_bytes());
    if (launch.cluster.count() != 1)
      fail(ErrorKind::unavailable, "{}: the emulator has no clusters; run this kernel on a GPU", name_);
    if (launch.cooperative && launch.grid.count() > kMultiprocessors)
      reject("{}: the grid has {} blocks, but a cooperative launch in the emulator takes at most {}", name_,
             launch.grid.count(), kMultiprocessors);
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
    return threads <= kMaxThreads && shared_bytes <= most_dynamic_bytes() ? 1 : 0;
  }
  // A graph shares the function itself.
  [[nodiscard]] bool held_elsewhere() const override { return false; }

  [[nodiscard]] void* native_handle() const override { return nullptr; }

  [[nodiscard]] Tensor variable(const ModuleVariable& which) const override {
    Dl_info loaded{};
    ::dladdr(reinterpret_cast<void*>(run_), &loaded);
    return {static_cast<char*>(loaded.dli_fbase) + which.offset,
            DType::u8,
            {static_cast<std::int64_t>(which.bytes)},
            Device::host()};
  }
  void copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) const override {
    std::memcpy(to, from, bytes);
  }

 private:
  [[nodiscard]] std::size_t most_dynamic_bytes() const { return kSharedBytesPerBlock - static_shared_.declared_bytes; }

  void run_grid(const Launch& launch, const std::vector<std::shared_ptr<void>>& copies) const {
    const auto arguments = mapped<void*>(copies, [](const Memory& copy) { return copy.get(); });
    const std::uint64_t parity = launches_++;
    const Dim3 size = launch.grid;
    std::atomic<std::uint64_t> next = 0;
    Grid grid(launch.cooperative);

    const auto run_blocks = [&] {
      try {
        const SharedMemory shared(static_shared_, thread_local_storage(), launch.shared_bytes);
        for (std::uint64_t i = next++; i < size.count() && !grid.abandoned; i = next++) {
          shared.poison();
          const Block block{.run = run_,
                            .arguments = arguments.data(),
                            .index = {static_cast<unsigned>(i % size.x), static_cast<unsigned>(i / size.x % size.y),
                                      static_cast<unsigned>(i / size.x / size.y)},
                            .size = {launch.block.x, launch.block.y, launch.block.z},
                            .grid_size = {size.x, size.y, size.z},
                            .shared = shared.dynamic(),
                            .reversed = (i + parity) % 2 == 1,
                            .grid = &grid};
          if (const auto stop = run_block(block)) report(*stop, block, shared);
        }
      } catch (...) {
        grid.abandoned = true;
        throw;
      }
    };
    std::vector<std::future<void>> others;
    const int resident = launch.cooperative ? kMultiprocessors : free_multiprocessors.load();
    while (others.size() + 1 < std::min(size.count(), static_cast<std::uint64_t>(resident)))
      others.push_back(std::async(std::launch::async, run_blocks));
    run_blocks();
    for (auto& other : others) {
      while (other.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) Interruptible::poll();
      other.get();
    }
  }

  [[noreturn]] void report(const Stop& stop, const Block& block, const SharedMemory& shared) const {
    if (!stop.thread) {
      fail(ErrorKind::device, "{}: the threads of block {} wait for each other at different barriers", name_,
           in_words(block.index));
    }
    if (stop.failure == emulator::Failure::refused) reject("{}: {}", name_, stop.words);
    fail(stop.failure == emulator::Failure::fault ? ErrorKind::device : ErrorKind::unavailable,
         "{}: thread {} of block {} {}{}", name_, in_words(*stop.thread), in_words(block.index), stop.words,
         shared.explain(stop.address));
  }

  [[nodiscard]] void* thread_local_storage() const {
    run_(nullptr, nullptr);  // makes this OS thread's copy exist
    void* storage = nullptr;
    ::dlinfo(library_.get(), RTLD_DI_TLS_DATA, static_cast<void*>(&storage));
    return storage;
  }

  std::shared_ptr<void> library_;
  emulator::RunThread run_;
  StaticShared static_shared_;
  mutable std::atomic<std::uint64_t> launches_ = 0;
};

}  // namespace

std::shared_ptr<const Function> load_function(const Binary& binary) {
  return std::make_shared<EmulatedFunction>(binary);
}

}  // namespace shapejit::detail::emulated
