#include "device/cuda/fft.hpp"

#include "core/error.hpp"

namespace shapejit::detail::cuda {
namespace {

// The part of cuFFT's C interface that is used. It is declared here so that building needs no cuFFT.
struct Cufft {
  static constexpr int kRealToComplex = 0x2a, kComplexToReal = 0x2c;

  template <class... Parameters>
  using Entry = int (*)(Parameters...);
  using MakePlan = Entry<int, int, int*, int*, int, int, int*, int, int, int, int, std::size_t*>;
  using Execute = Entry<int, void*, void*>;

  SharedLibrary library{"cuFFT",
                        {{"libcufft.so.12", 13}, {"libcufft.so.11", 12}},
                        "install a CUDA toolkit and set CUDA_HOME to it, or `pip install nvidia-cufft`"};
  Entry<int*> get_version = library.symbol<Entry<int*>>("cufftGetVersion");
  Entry<int*> create = library.symbol<Entry<int*>>("cufftCreate");
  Entry<int> destroy = library.symbol<Entry<int>>("cufftDestroy");
  Entry<int, int> set_auto_allocation = library.symbol<Entry<int, int>>("cufftSetAutoAllocation");
  MakePlan make_plan = library.symbol<MakePlan>("cufftMakePlanMany");
  Entry<int, Stream> set_stream = library.symbol<Entry<int, Stream>>("cufftSetStream");
  Entry<int, void*> set_work_area = library.symbol<Entry<int, void*>>("cufftSetWorkArea");
  Execute forward = library.symbol<Execute>("cufftExecR2C");
  Execute inverse = library.symbol<Execute>("cufftExecC2R");
};

const Cufft& cufft() {
  static const Cufft* const instance = new Cufft;
  return *instance;
}

void check_fft(int result, const char* action) {
  if (result != 0) fail(ErrorKind::device, "cuFFT could not {}: its result is {}", action, result);
}

}  // namespace

Fft::Planned Fft::make(const Key& key) const {
  const auto [size, rows, inverse] = key;
  const Cufft& library = cufft();
  int handle = 0;
  check_fft(library.create(&handle), "start");
  Planned planned{.handle = {new int(handle),
                             [context = context_](const int* held) {
                               release_in(context, [&] { cufft().destroy(*held); });
                               delete held;
                             }},
                  .workspace_bytes = 0};
  check_fft(library.set_auto_allocation(handle, 0), "leave the workspace to its caller");
  int points = static_cast<int>(size);
  int from = inverse ? points / 2 + 1 : points + 2;
  int to = inverse ? points + 2 : points / 2 + 1;
  check_fft(library.make_plan(handle, 1, &points, &from, 1, from, &to, 1, to,
                              inverse ? Cufft::kComplexToReal : Cufft::kRealToComplex, static_cast<int>(rows),
                              &planned.workspace_bytes),
            "plan a transform");
  return planned;
}

// Without the lock, so that other threads' transforms do not wait for it.
void Fft::plan(const Transforms& most) {
  const ScopedContextAside entered(context_);
  for (std::int64_t rows = 1; rows <= most.rows; rows *= 2) {
    const Key key{most.size, rows, most.inverse};
    if (const std::lock_guard lock(mutex_); plans_.contains(key)) continue;
    const Planned planned = make(key);
    const std::lock_guard lock(mutex_);
    plans_.emplace(key, planned);
  }
}

void Fft::run(const Transforms& transforms, Context& pool, Stream stream) {
  const ScopedContextAside entered(context_);
  const std::lock_guard lock(mutex_);
  const auto& [handle, workspace_bytes] = plans_.at({transforms.size, transforms.rows, transforms.inverse});
  const Memory more =
      workspace_bytes > transforms.workspace_bytes ? pool.allocate_workspace(workspace_bytes, stream) : nullptr;
  check_fft(cufft().set_stream(*handle, stream), "take the stream");
  check_fft(cufft().set_work_area(*handle, more ? more.get() : transforms.workspace), "take the workspace");
  check_fft((transforms.inverse ? cufft().inverse : cufft().forward)(*handle, transforms.data, transforms.data),
            "transform");
}

std::string describe_fft() {
  int version = 0;
  check_fft(cufft().get_version(&version), "tell its version");
  return text("cuFFT {}.{} ({})", version / 1000, version / 100 % 10, cufft().library.path().string());
}

}  // namespace shapejit::detail::cuda
