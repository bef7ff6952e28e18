#pragma once

#include "backends/cpu/matmul/matmul_plan.h"

namespace lamina::cpu {

/// The product by one multiply-add for each term, for any form.
MatMulPlan plan_direct_product(const ProductForm& form, ScratchLayout& layout);

}  // namespace lamina::cpu
