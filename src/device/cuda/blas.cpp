// Large matrix products, through cuBLASLt.
#include <cublasLt.h>

#include "core/error.hpp"
#include "device/cuda/context.hpp"

namespace shapejit::detail::cuda {
namespace {

constexpr std::size_t kFrugalWorkspaceBytes = std::size_t{1} << 20;

struct BlasLt {
  SharedLibrary library{"cuBLASLt",
                        {{"libcublasLt.so.13", 13}, {"libcublasLt.so.12", 12}},
                        "install a CUDA toolkit and set CUDA_HOME to it, or `pip install nvidia-cublas`"};
  SHAPEJIT_IMPORT(cublasLtCreate);
  SHAPEJIT_IMPORT(cublasLtDestroy);
  SHAPEJIT_IMPORT(cublasLtGetVersion);
  SHAPEJIT_IMPORT(cublasLtGetStatusString);
  SHAPEJIT_IMPORT(cublasLtMatmulDescInit_internal);
  SHAPEJIT_IMPORT(cublasLtMatmulDescSetAttribute);
  SHAPEJIT_IMPORT(cublasLtMatrixLayoutInit_internal);
  SHAPEJIT_IMPORT(cublasLtMatmulPreferenceInit_internal);
  SHAPEJIT_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  SHAPEJIT_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  SHAPEJIT_IMPORT(cublasLtMatmulAlgoConfigGetAttribute);
  SHAPEJIT_IMPORT(cublasLtMatmul);
};

const BlasLt& api() {
  static const BlasLt* const instance = new BlasLt;
  return *instance;
}

void check_blas(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(ErrorKind::device, "cuBLASLt could not {}: {}", action, api().cublasLtGetStatusString(status));
}

// cuBLASLt is column-major, so it sees a row-major matrix as its transpose.
cublasLtMatrixLayoutOpaque_t layout_of(const Matrix& matrix, DType dtype) {
  const cudaDataType type = dtype == DType::f32 ? CUDA_R_32F : dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
  const bool row_major = matrix.column_stride == 1;
  cublasLtMatrixLayoutOpaque_t layout;
  check_blas(api().cublasLtMatrixLayoutInit_internal(
                 &layout, sizeof(layout), type, static_cast<std::uint64_t>(row_major ? matrix.columns : matrix.rows),
                 static_cast<std::uint64_t>(row_major ? matrix.rows : matrix.columns),
                 row_major ? matrix.row_stride : matrix.column_stride),
             "describe a matrix");
  return layout;
}

cublasLtMatmulDescOpaque_t operation_of(const Matmul& product) {
  cublasLtMatmulDescOpaque_t operation;
  check_blas(api().cublasLtMatmulDescInit_internal(&operation, sizeof(operation), CUBLAS_COMPUTE_32F, CUDA_R_32F),
             "describe a product");
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check_blas(
        api().cublasLtMatmulDescSetAttribute(&operation, attribute, static_cast<const void*>(&value), sizeof(value)),
        "describe a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, product.weight.column_stride == 1 ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, product.x.column_stride == 1 ? CUBLAS_OP_N : CUBLAS_OP_T);
  if (product.bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  }
  return operation;
}

cublasLtMatmulPreferenceOpaque_t preference_of(const Matmul& product, std::uint64_t workspace_bytes,
                                               std::uint32_t reductions) {
  cublasLtMatmulPreferenceOpaque_t preference;
  check_blas(api().cublasLtMatmulPreferenceInit_internal(&preference, sizeof(preference)), "state a preference");
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_blas(api().cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value)),
               "state a preference");
  };
  const auto alignment = [](const void* pointer) {
    return std::uint32_t{1} << std::countr_zero(to_address(pointer) | 256);
  };
  const std::uint32_t out_alignment = std::min(alignment(product.out.data), alignment(product.bias));
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(product.weight.data));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(product.x.data));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, out_alignment);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, out_alignment);
  return preference;
}

// Whether the sums are so few and long that splitting them among blocks pays. Given the workspace, cuBLASLt also splits
// others, and is then up to 1.6 times as slow.
bool is_worth_splitting(const Matmul& product) {
  const std::int64_t depth = product.x.columns;
  const std::int64_t outputs = product.out.rows * product.out.columns;
  if (depth < 512) return false;
  if (product.dtype == DType::f32 && depth >= 4096) return true;
  if (product.out.rows <= 16) return outputs <= depth / 8;
  return outputs <= (product.dtype == DType::f32 ? 256 : 32) * depth;
}

// The other schemes of reduction round partial sums to the output's type.
bool sums_in_f32(const cublasLtMatmulAlgo_t& algorithm, DType dtype) {
  std::uint32_t scheme = 0;
  std::size_t written = 0;
  check_blas(api().cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, &scheme,
                                                        sizeof(scheme), &written),
             "describe an algorithm");
  return dtype == DType::f32 || scheme == CUBLASLT_REDUCTION_SCHEME_NONE ||
         scheme == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
}

}  // namespace

Blas start_blas(const ContextRef& context) {
  const ScopedContextAside entered(context);
  cublasLtHandle_t handle = nullptr;
  check_blas(api().cublasLtCreate(&handle), "start");
  return own(context, handle, api().cublasLtDestroy);
}

// The descriptors live on the stack, and cuBLASLt caches its choice of algorithm, so no batch size needs state here.
void matmul(const ContextRef& context, const Blas& blas, const Matmul& product, Stream stream) {
  const ScopedContextAside entered(context);
  auto operation = operation_of(product);
  auto weight = layout_of(product.weight, product.dtype);
  auto x = layout_of(product.x, product.dtype);
  auto out = layout_of(product.out, product.dtype);

  cublasLtMatmulHeuristicResult_t best{};
  const auto finds = [&](std::uint64_t workspace_bytes, std::uint32_t reductions) {
    auto preference = preference_of(product, workspace_bytes, reductions);
    int found = 0;
    const cublasStatus_t status = api().cublasLtMatmulAlgoGetHeuristic(blas.get(), &operation, &weight, &x, &out, &out,
                                                                       &preference, 1, &best, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_blas(status, "choose an algorithm");
    return status == CUBLAS_STATUS_SUCCESS && found != 0;
  };
  // With little workspace and only one scheme allowed, its choice can be many times slower. So the first try allows
  // all.
  const bool frugal = !is_worth_splitting(product) &&
                      finds(std::min(product.workspace_bytes, kFrugalWorkspaceBytes), CUBLASLT_REDUCTION_SCHEME_MASK) &&
                      sums_in_f32(best.algo, product.dtype);
  if (!frugal && !finds(product.workspace_bytes, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE))
    check_blas(CUBLAS_STATUS_NOT_SUPPORTED, "choose an algorithm");
  const float one = 1;
  const float zero = 0;
  check_blas(api().cublasLtMatmul(blas.get(), &operation, &one, product.weight.data, &weight, product.x.data, &x, &zero,
                                  product.out.data, &out, product.out.data, &out, &best.algo, product.workspace,
                                  product.workspace_bytes, stream),
             "multiply");
}

std::string describe_blas() {
  const std::size_t version = api().cublasLtGetVersion();
  return text("cuBLASLt {}.{} ({})", version / 10000, version / 100 % 100, api().library.path().string());
}

}  // namespace shapejit::detail::cuda
