// A CUDA context, and the parts of it that have sources of their own.
#pragma once

#include "device/context.hpp"
#include "device/cuda/driver.hpp"

struct cublasLtContext;

namespace shapejit::detail::cuda {

std::shared_ptr<Context> make_context(const ContextRef& context);

// Needs no context, so asking costs no memory on the GPU.
Properties properties_of(int device);

std::shared_ptr<const Function> load_function(const ContextRef& context, const Properties& properties,
                                              const Binary& binary);

TensorMap encode_tensor_map(const ContextRef& context, const Tensor& tensor, const Dims& box, Swizzle swizzle);

// Other ranks can map a heap. The contents of new memory are not initialised.
Memory allocate(const ContextRef& context, std::size_t bytes);
ExportedHeap export_heap(const ContextRef& context, std::size_t bytes, Sharing sharing);
Memory import_heap(const ContextRef& context, std::size_t bytes, Sharing sharing, const HeapHandle& handle);

using Blas = std::shared_ptr<cublasLtContext>;
Blas start_blas(const ContextRef& context);
void matmul(const ContextRef& context, const Blas& blas, const Matmul& product, Stream stream);

// The version and the path. Each throws if its library is missing.
std::string describe_blas();
std::string describe_nccl();

Invitation invite(const ContextRef& context, int rank);
std::shared_ptr<Communicator> connect(const ContextRef& context, const Invitation& invitation, int rank, int size,
                                      Seconds patience);

// A communicator of the host's.
struct Borrowed {
  explicit Borrowed(ncclComm* of);

  [[nodiscard]] AllGather all_gather(const std::shared_ptr<Context>& context) const;

  ncclComm* communicator;
  int rank = 0, size = 0, device = 0;
};

}  // namespace shapejit::detail::cuda
