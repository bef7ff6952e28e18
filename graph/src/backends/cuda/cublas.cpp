// Matrix products through cuBLASLt. It is column-major, so it is asked for transpose(b) times transpose(a).

#include <algorithm>

#include "backends/cuda/declined.h"
#include "backends/cuda/device.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/settings.h"
#include "backends/cuda/workspace.h"

namespace lamina::cuda {
namespace {

constexpr auto product_work = "a matrix product";
// This workspace is what NVIDIA advises for Hopper, and more than older GPUs need.
constexpr uint64_t product_workspace_bytes = 32 << 20;

/// The process's cuBLASLt handle. The caller holds a Device::Lock.
cublasLtHandle_t cublas_handle() {
  static cublasLtHandle_t made = [] {
    cublasLtHandle_t fresh = nullptr;
    check(api().cublasLtCreate(&fresh), "starting");
    return fresh;
  }();
  return made;
}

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
  if (product.adds_bias) {
    const uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    check(api().cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue),
          product_work);
    // The heuristic reads the bias's alignment from this address. Each run sets the real one.
    const uintptr_t aligned = 16;
    check(api().cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &aligned, sizeof aligned),
          product_work);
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
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, product_workspace_bytes);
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
  // A bias that is less aligned would rule out the fast kernels.
  if (product.adds_bias && alignment_of(product.columns() * static_cast<int64_t>(size_of(product.dtype))) < 16)
    return {};
  const Device::Lock lock;
  const auto layout = [&](int64_t rows, int64_t columns) {
    return layout_of(type_of(product), static_cast<int32_t>(count), rows, columns);
  };
  const auto description = description_of(product);
  const auto a = layout(product.a.end()[-2], product.a.back()), b = layout(product.b.end()[-2], product.b.back());
  const auto c = layout(product.rows(), product.columns());
  std::array<cublasLtMatmulHeuristicResult_t, 4> choices{};
  int found = 0;
  const cublasStatus_t status =
      api().cublasLtMatmulAlgoGetHeuristic(cublas_handle(), description.get(), b.get(), a.get(), c.get(), c.get(),
                                           preference_of(product).get(), choices.size(), choices.data(), &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, product_work);
  const auto* const best = std::find_if(choices.data(), choices.data() + found,
                                        [](const auto& each) { return each.state == CUBLAS_STATUS_SUCCESS; });
  if (best == choices.data() + found) {
    // Without the bias, it is asked again.
    if (!product.adds_bias)
      warn_of_decline("cuBLASLt", format_text("the {} product of {} and {}", product.dtype, product.a, product.b),
                      api().cublasLtGetStatusString(found > 0 ? choices[0].state : CUBLAS_STATUS_NOT_SUPPORTED));
    return {};
  }

  const auto run = [=, choice = *best, is_double = product.dtype == DType::float64,
                    adds_bias = product.adds_bias](const KernelArgs& args) {
    static constexpr std::array<float, 2> floats = {0, 1};
    static constexpr std::array<double, 2> doubles = {0, 1};
    const auto factor = [&](size_t value) {
      return is_double ? static_cast<const void*>(&doubles[value]) : &floats[value];
    };
    const Device::Lock running;
    if (adds_bias)
      check(api().cublasLtMatmulDescSetAttribute(description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, &args.inputs[2],
                                                 sizeof(void*)),
            product_work);
    void* const workspace = workspace_in(args.scratch);
    check(api().cublasLtMatmul(cublas_handle(), description.get(), factor(1), args.inputs[1], b.get(), args.inputs[0],
                               a.get(), factor(0), args.outputs[0], c.get(), args.outputs[0], c.get(), &choice.algo,
                               workspace, choice.workspaceSize, Device::get().stream()),
          product_work);
  };
  return Kernel{run, best->workspaceSize + workspace_alignment};
}

}  // namespace lamina::cuda
