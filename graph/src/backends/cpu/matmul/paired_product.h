#pragma once

#include "backends/cpu/matmul/matmul_plan.h"

namespace lamina::cpu {

/// Whether this processor has Winograd's inner product, and the form is large enough to repay its packing.
bool pairing_pays(const ProductForm& form);

/// The product by simd/paired_gemm.h, which the instruction set must have. The form has one matrix, and is not empty.
MatMulPlan plan_paired_product(const ProductForm& form, ScratchLayout& layout);

}  // namespace lamina::cpu
