// The sparse product itself. Among the cases of its op, a sample of the operands decides whether it runs.

#include "backends/cpu/conv/sparse_product.h"

#include <lamina/graph/ops.h>

#include <cmath>
#include <limits>

#include "../support/catch.h"
#include "oracle.h"

namespace lamina::cpu_test {
namespace {

using SparseForm = cpu::SparseProduct::Form;

/// The operands lie in memory as `form` says, and the result is turned back to rows × columns.
Tensor sparse_product(const SparseForm& form, const Tensor& source, const Tensor& kernel,
                      const cpu::Epilogue& epilogue = {}) {
  cpu::ScratchLayout layout;
  const cpu::SparseProduct product(form, *cpu::best_sparse_gemm(), layout);
  constexpr float unset = std::numeric_limits<float>::quiet_NaN();
  std::vector<float> scratch(layout.bytes() / sizeof(float), unset), result(form.rows * form.columns, unset);
  product.run({source.values<float>().data(), kernel.values<float>().data(), result.data(), epilogue,
               reinterpret_cast<std::byte*>(scratch.data())});
  return form.transposes_result ? ops::moveaxis(tensor(result, {form.columns, form.rows}), 0, 1)
                                : tensor(result, {form.rows, form.columns});
}

Shape laid_out(int64_t height, int64_t width, bool is_transposed) {
  return is_transposed ? Shape{width, height} : Shape{height, width};
}

void check_sparse_product(const SparseForm& form, Dice& dice) {
  INFO(format_text("{} x {} x {}, transposes {} {} {}", form.rows, form.depth, form.columns, form.transposes_source,
                   form.transposes_kernel, form.transposes_result));
  Tensors inputs = {ops::relu(dice.floats(laid_out(form.rows, form.depth, form.transposes_source))),
                    dice.floats(laid_out(form.depth, form.columns, form.transposes_kernel))};
  cpu::Fused<prim::MatMul> op{{form.transposes_source, form.transposes_kernel}};
  cpu::Epilogue epilogue;
  if (form.has_epilogue) {
    op.steps = {.bias = true, .addend = true, .relu = true, .ceiling = 2, .gate = true};
    inputs.insert(inputs.end(), {dice.floats({form.columns}), dice.floats({form.rows, form.columns}),
                                 dice.floats({form.rows, form.columns})});
    epilogue = {inputs[2].values<float>().data(), inputs[3].values<float>().data(), true, 2,
                inputs[4].values<float>().data()};
  }
  Cases cases;
  cases.add(op, inputs);
  const Tensor found = sparse_product(form, inputs[0], inputs[1], epilogue);
  CHECK(difference({found}, run_reference(cases[0]), form.depth + 2) == "");
  const ThreadCountScope scope(5);
  CHECK(same_bits({sparse_product(form, inputs[0], inputs[1], epilogue)}, {found}));
}

template <class Check>
void where_zeros_are_skipped(const Check& check) {
  for_each_instruction_set([&](const std::string& /*name*/) {
    if (cpu::best_sparse_gemm() != nullptr) check();
  });
}

TEST_CASE("the sparse product agrees with the reference backend in every layout and width", "[cpu]") {
  where_zeros_are_skipped([] {
    Dice dice(3);
    for (int64_t columns = 3; columns < 105; columns += 7) {
      for (const bool has_epilogue : {false, true})
        check_sparse_product({11, dice.between(65, 140), columns, false, false, false, has_epilogue}, dice);
    }
    for (int turns = 0; turns < 8; ++turns) {
      const bool source = (turns & 1) != 0, kernel = (turns & 2) != 0, result = (turns & 4) != 0;
      // Several bands; several panels over several chunks; several slices of the depth.
      check_sparse_product({270, 20, 70, source, kernel, result}, dice);
      check_sparse_product({13, 300, 410, source, kernel, result, !result}, dice);
      check_sparse_product({9, 1100, 20, source, kernel, result}, dice);
    }
  });
}

TEST_CASE("the sparse product still finds that zero times infinity is NaN", "[cpu]") {
  where_zeros_are_skipped([] {
    for (const bool is_transposed : {false, true}) {
      constexpr int64_t rows = 3, depth = 100, columns = 200, bad_column = 17;
      std::vector<float> weights(depth * columns, 1);
      weights[70 * columns + bad_column] = -std::numeric_limits<float>::infinity();
      // Each row has one value, at step 80.
      const Tensor row = ops::cast(ops::equal(ops::arange(depth), 80), DType::float32);
      const Tensor source = ops::broadcast_to(row, {rows, depth});
      const Tensor found =
          sparse_product({rows, depth, columns, is_transposed}, is_transposed ? ops::moveaxis(source, 0, 1) : source,
                         tensor(weights, {depth, columns}));
      int wrong = 0;
      for (int64_t at = 0; at < rows * columns; ++at) {
        const float value = found.values<float>()[at];
        wrong += (at % columns == bad_column ? std::isnan(value) : value == 1) ? 0 : 1;
      }
      CHECK(wrong == 0);
    }
  });
}

}  // namespace
}  // namespace lamina::cpu_test
