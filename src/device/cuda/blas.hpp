// Large matrix products, through cuBLASLt.
#pragma once

#include "device/context.hpp"
#include "device/cuda/driver.hpp"

struct cublasLtContext;

namespace shapejit::detail::cuda {

using Blas = std::shared_ptr<cublasLtContext>;
Blas start_blas(const ContextRef& context);
void matmul(const ContextRef& context, const Blas& blas, const Matmul& product, Stream stream);

// The version and the path. Throws if the library is missing.
std::string describe_blas();

}  // namespace shapejit::detail::cuda
