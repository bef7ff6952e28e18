// Cases for the ops on packed rows. With all rows live, OnLiveRows writes whole results.

#include <lamina/graph/ops.h>

#include "backends/cpu/live_rows/packed_ops.h"
#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/rules/fused_ops.h"
#include "cases.h"
#include "ops/elementwise.h"
#include "ops/layer_norm.h"
#include "ops/reduce.h"

namespace lamina::cpu_test {

void add_live_rows_cases(Cases& cases, Dice& dice) {
  for (const auto& [rows, width] : {std::pair<int64_t, int64_t>{1, 1}, {7, 5}, {61, 333}, {300, 64}}) {
    const Tensor x = dice.floats({rows, width}), gamma = dice.floats({width}),
                 all = tensor(static_cast<double>(rows), DType::int32);
    const Tensor some = tensor(static_cast<double>(dice.between(0, rows - 1)), DType::int32);
    cases.add(cpu::FindRows{rows}, {dice.values({rows}, DType::boolean)});
    for (const DType dtype : {DType::float32, DType::int32, DType::boolean})
      cases.add(cpu::TakeRows{}, {dice.values({rows, width}, dtype), dice.integers({rows + 3}, -1, rows - 1)});
    cases.add(cpu::CheckLabels{width}, {dice.integers({rows}, 0, width - 1)});

    std::vector<int32_t> sources;
    for (int32_t source = 0; std::ssize(sources) < rows; source += dice.between(0, 3) == 0 ? 3 : 1)
      sources.push_back(dice.between(0, 9) == 0 ? -1 : source);
    cases.add(cpu::PackedDropout{0.3, 3 * rows},
              {x, dice.integers({2}, 0, 1000, DType::int64), tensor(sources, {rows})});

    const auto add = [&](auto op, const detail::Mask& in, const detail::Mask& out, Tensors inputs, int64_t terms) {
      const detail::OpCall call{cpu::op_of(op), specs_of(detail::part(inputs, 0, in.size()))};
      cases.push_back({std::make_shared<cpu::OnLiveRows>(call, in, out), std::move(inputs), terms});
    };
    add(prim::Multiply{}, {true, false}, {true}, {x, gamma, all}, 0);
    add(prim::Sum{{0}}, {true}, {false}, {x, some}, rows);
    add(prim::MatMul{.transpose_a = true}, {true, true}, {false}, {x, dice.floats({rows, 9}), some}, rows);
    add(cpu::Fused<prim::MatMul>{.steps = {.bias = true, .relu = true}}, {true, false, false}, {true},
        {x, dice.floats({width, 9}), dice.floats({9}), all}, width);
    add(prim::LayerNormGrad{0.1}, {true, false, true}, {true, false, false},
        {x, gamma, dice.floats({rows, width}), all}, 4 * (rows + width));
  }
}

}  // namespace lamina::cpu_test
