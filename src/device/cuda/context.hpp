// A CUDA context, and the parts of it that have sources of their own.
#pragma once

#include "device/context.hpp"
#include "device/cuda/driver.hpp"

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

}  // namespace shapejit::detail::cuda
