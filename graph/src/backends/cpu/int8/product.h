#pragma once

#include "backends/cpu/int8/gemm.h"
#include "backends/cpu/rules/fused_stored_products.h"

namespace lamina::cpu::int8 {

/// The fastest method, or the portable one where Highway is held to its baseline.
const Method& best_method();

/// If the kernel `is_counted`, it has one more input after the op's own, an int32, and makes only that many rows.
Kernel plan_product(const Fused<prim::QuantizedMatMul>& op, const KernelRequest& request, bool is_counted,
                    const Method& method = best_method());

void add_kernels(KernelTable& table);

}  // namespace lamina::cpu::int8
