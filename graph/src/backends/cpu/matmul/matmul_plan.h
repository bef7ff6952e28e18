#pragma once

#include <functional>

#include "backends/cpu/matmul/product.h"
#include "backends/cpu/runtime/scratch.h"

namespace lamina::cpu {

/// A dense product that shares its work among the threads. A kernel calls it outside any task.
using MatMulPlan = std::function<void(const ProductOperands&)>;

/// Chooses the method for the form.
MatMulPlan plan_product(const ProductForm& form, ScratchLayout& layout);

}  // namespace lamina::cpu
