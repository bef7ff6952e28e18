// cuBLASLt's functions. The real library makes no handle without a GPU, and its descriptors accept what cannot work.

#include <cublasLt.h>

#include <array>
#include <cstring>
#include <map>
#include <numeric>

#include "numbers.h"

using namespace lamina::gpu_double;

namespace {

constexpr auto refused = CUBLAS_STATUS_INVALID_VALUE;
// The workspace that each product asks for. It is overwritten, as if it had been used.
constexpr size_t spoiled_bytes = 4096;

struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading, stride = 0;
  int32_t count = 1;

  int64_t extent() const { return (count - 1) * stride + (columns - 1) * leading + rows; }
  int64_t place(int64_t matrix, int64_t row, int64_t column) const { return matrix * stride + column * leading + row; }
  Format format() const {
    static const std::map<cudaDataType, Format> formats = {{CUDA_R_64F, Format::float64},
                                                           {CUDA_R_32F, Format::float32},
                                                           {CUDA_R_16F, Format::float16},
                                                           {CUDA_R_16BF, Format::bfloat16}};
    expect(formats.contains(type), "it does not know this type of matrix");
    return formats.at(type);
  }
  size_t bytes() const { return extent() * size_of(format()); }
};

struct Description {
  cublasComputeType_t arithmetic;
  cudaDataType scale;
  int32_t transposes_a = CUBLAS_OP_N, transposes_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

/// An algorithm is the preference that it was chosen for.
struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

Layout& own(cublasLtMatrixLayout_t handle) { return *reinterpret_cast<Layout*>(handle); }
Description& own(cublasLtMatmulDesc_t handle) { return *reinterpret_cast<Description*>(handle); }
Preference& own(cublasLtMatmulPreference_t handle) { return *reinterpret_cast<Preference*>(handle); }

template <class Field>
void assign(Field& field, const void* value, size_t bytes) {
  expect(bytes == sizeof field, "an attribute has the wrong size");
  std::memcpy(&field, value, bytes);
}

struct Product {
  Description description;
  Layout a, b, d;

  int64_t depth() const { return description.transposes_a == CUBLAS_OP_T ? a.rows : a.columns; }

  void check() const {
    const bool turns_a = description.transposes_a == CUBLAS_OP_T, turns_b = description.transposes_b == CUBLAS_OP_T;
    expect((turns_a ? a.columns : a.rows) == d.rows && (turns_b ? b.rows : b.columns) == d.columns &&
               (turns_b ? b.columns : b.rows) == depth(),
           "the shapes of a product disagree");
    expect(a.count == d.count && b.count == d.count, "the batches of a product disagree");
    expect(a.type == b.type && (d.type == a.type || (size_of(a.format()) == 2 && d.type == CUDA_R_32F)),
           "the types of a product disagree");
    expect(description.epilogue == CUBLASLT_EPILOGUE_DEFAULT || description.epilogue == CUBLASLT_EPILOGUE_BIAS,
           "it does not know this epilogue");
    const bool is_double = a.type == CUDA_R_64F;
    expect(is_double == (description.arithmetic == CUBLAS_COMPUTE_64F) &&
               description.scale == (is_double ? CUDA_R_64F : CUDA_R_32F),
           "the arithmetic of a product does not suit its type");
  }

  /// One matrix, with the terms of each sum next to each other.
  std::vector<double> lines_of(const Layout& layout, const void* address, int64_t matrix, bool are_columns) const {
    const bool is_tf32 = description.arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32 && layout.type == CUDA_R_32F;
    const Numbers numbers(address, is_tf32 ? Format::tf32 : layout.format(), layout.extent());
    std::vector<double> lines(layout.rows * layout.columns);
    for (int64_t column = 0; column < layout.columns; ++column) {
      for (int64_t row = 0; row < layout.rows; ++row)
        lines[are_columns ? column * layout.rows + row : row * layout.columns + column] =
            numbers.get(layout.place(matrix, row, column));
    }
    return lines;
  }

  void compute(const void* a_address, const void* b_address, void* d_address) const {
    const Numbers result(d_address, d.format(), d.extent());
    const int64_t terms = depth();
    std::optional<Numbers> bias;
    if (description.epilogue == CUBLASLT_EPILOGUE_BIAS) bias.emplace(description.bias, d.format(), d.rows);
    for (int64_t matrix = 0; matrix < d.count; ++matrix) {
      const std::vector<double> rows = lines_of(a, a_address, matrix, description.transposes_a == CUBLAS_OP_T);
      const std::vector<double> columns = lines_of(b, b_address, matrix, description.transposes_b == CUBLAS_OP_N);
      for (int64_t column = 0; column < d.columns; ++column) {
        for (int64_t row = 0; row < d.rows; ++row) {
          const double* const first = &rows[row * terms];
          result.set(d.place(matrix, row, column), std::transform_reduce(first, first + terms, &columns[column * terms],
                                                                         bias ? bias->get(row) : 0.0));
        }
      }
    }
  }
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return guarded(refused, [&] {
    Stream::forbid_in_capture("starting cuBLASLt");
    *handle = reinterpret_cast<cublasLtHandle_t>(&options());
  });
}

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "the double has refused a call"; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return guarded(refused, [&] {
    const Layout made{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
    expect(made.rows > 0 && made.columns > 0 && leading >= made.rows, "a matrix is empty, or its columns overlap");
    *layout = reinterpret_cast<cublasLtMatrixLayout_t>(new Layout(made));
  });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  return guarded(refused, [&] {
    if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(own(layout).count, value, bytes);
    expect(name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "it does not know this attribute of a matrix");
    assign(own(layout).stride, value, bytes);
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return guarded(refused, [&] { delete &own(layout); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t arithmetic,
                                        cudaDataType_t scale) {
  return guarded(refused, [&] {
    *description = reinterpret_cast<cublasLtMatmulDesc_t>(new Description{arithmetic, scale});
  });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return guarded(refused, [&] {
    if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(own(description).epilogue, value, bytes);
    if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(own(description).bias, value, bytes);
    expect(name == CUBLASLT_MATMUL_DESC_TRANSA || name == CUBLASLT_MATMUL_DESC_TRANSB,
           "it does not know this attribute of a product");
    assign(name == CUBLASLT_MATMUL_DESC_TRANSA ? own(description).transposes_a : own(description).transposes_b, value,
           bytes);
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return guarded(refused, [&] { delete &own(description); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return guarded(refused, [&] { *preference = reinterpret_cast<cublasLtMatmulPreference_t>(new Preference); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    size_t bytes) {
  return guarded(refused, [&] {
    if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(own(preference).workspace_bytes, value, bytes);
    if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(own(preference).schemes, value, bytes);
    expect(name >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES && name <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
           "it does not know this preference");
    assign(own(preference).alignments.at(name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), value, bytes);
  });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return guarded(refused, [&] { delete &own(preference); });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* choices, int* found) {
  return guarded(refused, [&] {
    Product{own(description), own(a), own(b), own(d)}.check();
    expect((own(preference).schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
           "the product's bits might not repeat");
    *found = 0;
    if (options().declines_products) return;
    *choices = {};
    static_assert(sizeof(Preference) <= sizeof choices->algo);
    std::memcpy(&choices->algo, &own(preference), sizeof(Preference));
    choices->workspaceSize = std::min(own(preference).workspace_bytes, spoiled_bytes);
    *found = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t /*c_layout*/, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return guarded(refused, [&] {
    const Product product{own(description), own(a_layout), own(b_layout), own(d_layout)};
    product.check();
    const auto factor = [&](const void* value) {
      return product.description.scale == CUDA_R_64F ? *static_cast<const double*>(value)
                                                     : *static_cast<const float*>(value);
    };
    expect(factor(alpha) == 1 && factor(beta) == 0, "it computes only plain products");
    Preference promised;
    std::memcpy(static_cast<void*>(&promised), algorithm, sizeof promised);
    const std::array<const void*, 4> operands = {a, b, c, d};
    for (size_t i = 0; i < operands.size(); ++i)
      expect(is_aligned(operands[i], promised.alignments[i]), "a matrix is less aligned than its preference promised");
    expect(is_aligned(product.description.bias, 16), "a bias is not aligned");
    expect(workspace_bytes >= std::min(promised.workspace_bytes, spoiled_bytes) && is_aligned(workspace, 256),
           "a product's workspace is too small or not aligned");
    expect(!overlap(d, product.d.bytes(), a, product.a.bytes()) && !overlap(d, product.d.bytes(), b, product.b.bytes()),
           "a product overwrites an operand");
    Stream::of(stream).launch(counts().products, {"cuBLASLt product", [=] {
                                                    if (workspace_bytes > 0)
                                                      std::memset(reach(workspace, workspace_bytes), 0xFF,
                                                                  std::min(workspace_bytes, spoiled_bytes));
                                                    product.compute(a, b, d);
                                                  }});
  });
}
// NOLINTEND(readability-identifier-naming)
