// Matrix products through cuBLASLt. It is column-major, so it is asked for transpose(b) times transpose(a).

#include "backends/cuda/device.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/settings.h"

namespace lamina::cuda {
namespace {

constexpr auto product_work = "a matrix product";
// This workspace is what NVIDIA advises for Hopper, and more than older GPUs need.
constexpr uint64_t workspace_bytes = 32 << 20;

/// The process's cuBLASLt handle, which Device::Lock guards. One stream needs only one workspace.
struct Cublas {
  cublasLtHandle_t handle = nullptr;
  detail::Buffer workspace = Device::get().allocate(workspace_bytes);

  Cublas() { check(api().cublasLtCreate(&handle), "starting"); }
  static const Cublas& get() {
    static const auto* const library = new Cublas;
    return *library;
  }
};

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

cudaDataType type_of(const Product& product) {
  if (product.dtype == DType::float16) return CUDA_R_16F;
  if (product.dtype == DType::bfloat16) return CUDA_R_16BF;
  return product.dtype == DType::float64 ? CUDA_R_64F : CUDA_R_32F;
}

/// The layout of `count` row-major matrices, each seen as its transpose.
Owned<cublasLtMatrixLayout_t> layout_of(cudaDataType type, int32_t count, int64_t rows, int64_t columns) {
  cublasLtMatrixLayout_t made = nullptr;
  check(api().cublasLtMatrixLayoutCreate(&made, type, columns, rows, columns), product_work);
  Owned<cublasLtMatrixLayout_t> layout(made, api().cublasLtMatrixLayoutDestroy);
  if (count == 1) return layout;
  const int64_t stride = rows * columns;
  check(api().cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count),
        product_work);
  check(
      api().cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride),
      product_work);
  return layout;
}

Owned<cublasLtMatmulDesc_t> description_of(const Product& product) {
  const bool is_double = product.dtype == DType::float64,
             takes_tf32 = type_of(product) == CUDA_R_32F && settings().tf32;
  const cublasComputeType_t arithmetic =
      is_double ? CUBLAS_COMPUTE_64F : (takes_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
  cublasLtMatmulDesc_t made = nullptr;
  check(api().cublasLtMatmulDescCreate(&made, arithmetic, is_double ? CUDA_R_64F : CUDA_R_32F), product_work);
  Owned<cublasLtMatmulDesc_t> description(made, api().cublasLtMatmulDescDestroy);
  for (const auto& [attribute, transposes] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, product.op.transpose_b),
                                              std::pair(CUBLASLT_MATMUL_DESC_TRANSB, product.op.transpose_a)}) {
    const int32_t operation = transposes ? CUBLAS_OP_T : CUBLAS_OP_N;
    check(api().cublasLtMatmulDescSetAttribute(made, attribute, &operation, sizeof operation), product_work);
  }
  return description;
}

Owned<cublasLtMatmulPreference_t> preference_of(const Product& product) {
  cublasLtMatmulPreference_t made = nullptr;
  check(api().cublasLtMatmulPreferenceCreate(&made), product_work);
  Owned<cublasLtMatmulPreference_t> preference(made, api().cublasLtMatmulPreferenceDestroy);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(api().cublasLtMatmulPreferenceSetAttribute(made, attribute, &value, sizeof value), product_work);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other ways to join a split sum round early, or add in no fixed order.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  // Each matrix of a batch must have the alignment.
  const auto bytes = static_cast<int64_t>(size_of(product.dtype));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(bytes * product.depth() * product.columns()));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(bytes * product.rows() * product.depth()));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(bytes * product.rows() * product.columns()));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(bytes * product.rows() * product.columns()));
  return preference;
}

}  // namespace

std::optional<Kernel> plan_with_cublas(const Product& product) {
  const int64_t count = Shape(product.a.begin(), product.a.end() - 2).elements();
  if (!settings().cublaslt || std::max({count, product.rows(), product.columns(), product.depth()}) > INT32_MAX)
    return {};
  const Device::Lock lock;
  const Cublas& library = Cublas::get();
  const auto layout = [&](int64_t rows, int64_t columns) {
    return layout_of(type_of(product), static_cast<int32_t>(count), rows, columns);
  };
  const auto description = description_of(product);
  const auto a = layout(product.a.end()[-2], product.a.back()), b = layout(product.b.end()[-2], product.b.back());
  const auto c = layout(product.rows(), product.columns());
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  const cublasStatus_t status =
      api().cublasLtMatmulAlgoGetHeuristic(library.handle, description.get(), b.get(), a.get(), c.get(), c.get(),
                                           preference_of(product).get(), 1, &choice, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, product_work);
  if (found == 0) return {};

  return Kernel{[=, &library, is_double = product.dtype == DType::float64](const KernelArgs& args) {
    static constexpr std::array<float, 2> floats = {0, 1};
    static constexpr std::array<double, 2> doubles = {0, 1};
    const auto factor = [&](size_t value) {
      return is_double ? static_cast<const void*>(&doubles[value]) : &floats[value];
    };
    const Device::Lock running;
    check(api().cublasLtMatmul(library.handle, description.get(), factor(1), args.inputs[1], b.get(), args.inputs[0],
                               a.get(), factor(0), args.outputs[0], c.get(), args.outputs[0], c.get(), &choice.algo,
                               library.workspace.get(), workspace_bytes, Device::get().stream()),
          product_work);
  }};
}

}  // namespace lamina::cuda
