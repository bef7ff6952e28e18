// The methods of the dense product, each planned directly, whichever this processor would choose.

#include <lamina/graph/ops.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "../support/catch.h"
#include "backends/cpu/matmul/direct_product.h"
#include "backends/cpu/matmul/paired_product.h"
#include "backends/cpu/runtime/planned_threads.h"
#include "backends/cpu/simd/paired_gemm.h"
#include "oracle.h"

namespace lamina::cpu_test {
namespace {

using ProductMethod = cpu::MatMulPlan (*)(const cpu::ProductForm&, cpu::ScratchLayout&);

void for_each_product_method(const std::function<void(ProductMethod)>& check) {
  for_each_instruction_set([&](const std::string& instruction_set) {
    INFO(instruction_set);
    check(cpu::plan_direct_product);
    INFO("paired");
    if (cpu::best_paired_gemm() != nullptr) check(cpu::plan_paired_product);
  });
}

struct ProductTrial {
  static constexpr float nan = std::numeric_limits<float>::quiet_NaN();

  ProductTrial(Dice& dice, int64_t all_rows, int64_t all_depth, int64_t columns)
      : form{all_rows, all_depth, columns, dice.coin(), dice.coin()},
        rows(all_rows),
        depth(all_depth),
        left(dice.floats({rows * depth}).to_vector<float>()),
        right(dice.floats({depth * columns}).to_vector<float>()) {}

  float& a(int64_t row, int64_t step) {
    return left[form.transpose_a ? step * form.rows + row : row * form.depth + step];
  }
  float& b(int64_t step, int64_t column) {
    return right[form.transpose_b ? column * form.depth + step : step * form.columns + column];
  }
  template <class Change>
  void change_a(const Change& change) {
    for (int64_t i = 0; i < form.rows * form.depth; ++i)
      change(i / form.depth, i % form.depth, a(i / form.depth, i % form.depth));
  }
  template <class Change>
  void change_b(const Change& change) {
    for (int64_t i = 0; i < form.depth * form.columns; ++i)
      change(i / form.columns, i % form.columns, b(i / form.columns, i % form.columns));
  }

  /// The result and the scratch start as NaN.
  std::vector<float> run(ProductMethod method, const cpu::Epilogue& epilogue = {}) const {
    cpu::ScratchLayout layout;
    const cpu::MatMulPlan plan = method(form, layout);
    std::vector<float> c(form.rows * form.columns, nan), scratch(layout.bytes() / sizeof(float), nan);
    plan({left.data(), right.data(), c.data(), reinterpret_cast<std::byte*>(scratch.data()), epilogue, rows, depth});
    return c;
  }

  /// Each sum, in double precision, and the sum of its terms' sizes.
  std::vector<std::pair<double, double>> exact() {
    std::vector<std::pair<double, double>> sums(form.rows * form.columns);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      if (i / form.columns >= rows) sums[i].first = nan;
      for (int64_t step = 0; step < depth && i / form.columns < rows; ++step) {
        const double term = double{a(i / form.columns, step)} * b(step, i % form.columns);
        sums[i].first += term;
        sums[i].second += std::fabs(term);
      }
    }
    return sums;
  }

  /// Each result may be off by 8 epsilons of the sizes of its own terms, whatever the rest of the matrices holds.
  void check() {
    INFO(format_text("{} of {} x {} of {} x {}, transposed {} and {}", rows, form.rows, depth, form.depth, form.columns,
                     form.transpose_a, form.transpose_b));
    const auto expected = exact();
    for_each_product_method([&](ProductMethod method) {
      const std::vector<float> found = run(method);
      for (size_t i = 0; i < found.size(); ++i) {
        const auto [sum, size] = expected[i];
        const bool agrees = std::isfinite(sum)
                                ? std::fabs(found[i] - sum) <= 8 * std::numeric_limits<float>::epsilon() * size
                            : std::isnan(sum) ? std::isnan(found[i])
                                              : found[i] == sum;
        if (!agrees) FAIL(format_text("element {} is {}, not {}", i, found[i], sum));
      }
      SUCCEED();
    });
  }

  cpu::ProductForm form;
  int64_t rows, depth;
  std::vector<float> left, right;
};

TEST_CASE("every method of the dense product is right at every edge of its tiles and pieces", "[cpu]") {
  Dice dice(20);
  for (int round = 0; round < 40; ++round)
    ProductTrial(dice, dice.between(1, 40), dice.one_of({33, 38, 64, 255, 257, 530}), dice.between(1, 50)).check();
  for (int round = 0; round < 32; ++round)
    ProductTrial(dice, 1 + round % 8, dice.between(64, 99), dice.between(1, 30)).check();
  for (int round = 0; round < 8; ++round)
    ProductTrial(dice, 1 + round, dice.between(260, 400), dice.between(260, 300)).check();
  for (int round = 0; round < 2; ++round) {
    ProductTrial(dice, 53, 9, 2100).check();
    ProductTrial(dice, 830, 190, 19).check();
    ProductTrial(dice, 9, 40, 600).check();
    ProductTrial(dice, 21, 2100, 19).check();
  }
}

TEST_CASE("a dense product reads and writes only the rows and depth that it is limited to", "[cpu]") {
  Dice dice(21);
  for (int round = 0; round < 30; ++round) {
    ProductTrial trial(dice, dice.one_of({13, 70, 210}), dice.one_of({60, 300, 1100}), dice.between(1, 20));
    (dice.coin() ? trial.rows : trial.depth) /= dice.one_of({2, 3, 10000});
    trial.change_a([&](int64_t row, int64_t step, float& value) {
      if (row >= trial.rows || step >= trial.depth) value = ProductTrial::nan;
    });
    trial.change_b([&](int64_t step, int64_t, float& value) {
      if (step >= trial.depth) value = ProductTrial::nan;
    });
    trial.check();
  }
}

TEST_CASE("a result of the dense product is as accurate as its own terms, however the other values are scaled",
          "[cpu]") {
  Dice dice(22);
  for (int round = 0; round < 44; ++round) {
    ProductTrial trial(dice, 22, 96, 35);
    const auto power = [](int64_t index) { return std::pow(10.0F, static_cast<float>(index * 7 % 31 - 15)); };
    const auto on_a = [&](const auto& value) {
      trial.change_a([&](int64_t i, int64_t k, float& x) { x = value(i, k, x); });
    };
    const auto on_b = [&](const auto& value) {
      trial.change_b([&](int64_t k, int64_t j, float& x) { x = value(k, j, x); });
    };
    INFO(round % 11);
    switch (round % 11) {
      case 0:  // rows and columns of all sizes
        on_a([&](int64_t row, int64_t, float x) { return x * power(row); });
        on_b([&](int64_t, int64_t column, float x) { return x * power(column); });
        break;
      case 1:  // a feature in the millions, with its small weights
        on_a([](int64_t, int64_t step, float x) { return step == 4 ? x * 1e6F : x; });
        on_b([](int64_t step, int64_t, float x) { return step == 4 ? x * 1e-6F : x; });
        break;
      case 2:  // no-data markers that the other operand masks
        on_a([](int64_t, int64_t step, float x) { return step % 8 < 1 ? -9999 : x; });
        on_b([](int64_t step, int64_t, float x) { return step % 8 < 1 ? 0 : x; });
        break;
      case 3:  // a selection of columns
        on_b([](int64_t step, int64_t column, float) { return step == column ? 1.0F : 0.0F; });
        break;
      case 4:  // a selection of rows
        on_a([](int64_t row, int64_t step, float) { return step == row ? 1.0F : 0.0F; });
        break;
      case 5:  // two blocks, whose inputs differ in size
        on_a([](int64_t, int64_t step, float x) { return step < 48 ? x * 1e5F : x; });
        on_b([](int64_t step, int64_t column, float x) { return (step < 48) == (column < 16) ? x : 0; });
        break;
      case 6:  // the outputs of a ReLU, and lines of zeros
        on_a([](int64_t row, int64_t, float x) { return row % 5 == 0 ? 0 : std::max(x, 0.0F); });
        on_b([](int64_t, int64_t column, float x) { return column % 7 == 0 ? 0 : x; });
        break;
      case 7:  // squares that underflow or overflow
        on_a([](int64_t row, int64_t, float x) { return x * (row % 9 == 0 ? 1e-25F : row % 9 == 5 ? 1e25F : 1); });
        break;
      case 8:  // a mean far from zero
        on_a([](int64_t, int64_t, float x) { return x + 100; });
        break;
      case 9:
        trial.a(5, 8) = ProductTrial::nan;
        trial.a(13, 9) = std::numeric_limits<float>::infinity();
        break;
      default:
        trial.b(4, 20) = -std::numeric_limits<float>::infinity();
        on_a([](int64_t row, int64_t, float x) { return row == 2 ? 0 : x; });
    }
    trial.check();
  }
}

TEST_CASE("every method of the dense product applies each step of an epilogue once", "[cpu]") {
  Dice dice(23);
  for (int round = 0; round < 32; ++round) {
    const int64_t rows = round < 16 ? 14 : 7;
    ProductTrial trial(dice, rows, round < 16 ? dice.one_of({40, 300}) : 70, 37);
    if (round >= 16) trial.form = {rows, 70, 37, false, true};
    trial.form.has_epilogue = true;
    const Tensor bias = dice.floats({37}), addend = dice.floats({rows, 37}), gate = dice.floats({rows, 37});
    const auto if_bit = [&](int bit, const Tensor& array) {
      return (round & bit) != 0 ? array.values<float>().data() : nullptr;
    };
    const cpu::Epilogue epilogue{if_bit(1, bias), if_bit(2, addend), (round & 4) != 0, 1.5F, if_bit(8, gate)};
    std::vector<double> expected;
    for (auto [sum, size] : trial.exact()) {
      const size_t i = expected.size();
      if (epilogue.bias != nullptr) sum += epilogue.bias[i % 37];
      if (epilogue.addend != nullptr) sum += epilogue.addend[i];
      if (epilogue.relu) sum = std::clamp(sum, 0.0, 1.5);
      expected.push_back(epilogue.gate != nullptr && epilogue.gate[i] <= 0 ? 0 : sum);
    }
    for_each_product_method([&](ProductMethod method) {
      CHECK(difference({tensor(trial.run(method, epilogue), {rows, 37})}, {tensor(expected, {rows, 37})},
                       trial.depth + 2) == "");
    });
  }
}

TEST_CASE("a large addend takes no digits from a product's terms", "[cpu]") {
  Dice dice(25);
  for (const int64_t rows : {3, 22, 70}) {
    // Each term is below half of the addend's last place, and all of them make 150.
    ProductTrial trial(dice, rows, 1536, 200);
    trial.form.has_epilogue = true;
    trial.change_a([](int64_t, int64_t, float& value) { value = 0.3125F; });
    trial.change_b([](int64_t, int64_t, float& value) { value = 0.3125F; });
    const std::vector<float> addend(rows * 200, 1 << 22);
    for_each_product_method([&](ProductMethod method) {
      const std::vector<float> found = trial.run(method, {.addend = addend.data()});
      CHECK(std::ranges::min(found) == (1 << 22) + 150);
      CHECK(std::ranges::max(found) == (1 << 22) + 150);
    });
  }
}

TEST_CASE("a dense product has the same bits however its work is shared out, and with a constant operand", "[cpu]") {
  Dice dice(24);
  for (const Ints& size : {Ints{330, 290, 70}, Ints{70, 290, 330}, Ints{600, 250, 300}, Ints{60, 1300, 90}}) {
    for (int round = 0; round < 3; ++round) {
      ProductTrial trial(dice, size[0], size[1], size[2]);
      // Some rows are too sparse to be paired.
      trial.change_a([](int64_t row, int64_t step, float& value) { value = row % 23 == 0 && step > 9 ? 0 : value; });
      if (round == 2) trial.rows /= 3;
      for_each_product_method([&](ProductMethod method) {
        const auto run_for = [&](int threads, int planned) {
          const ThreadCountScope scope(threads);
          detail::plan_for_threads(planned);
          const Tensor result = tensor(trial.run(method), {size[0], size[2]});
          detail::plan_for_threads(1);
          return Tensors{result};
        };
        trial.form.constant_b = {};
        const Tensors expected = run_for(1, 1);
        CHECK(same_bits(run_for(2, 1), expected));
        CHECK(same_bits(run_for(5, 1), expected));
        CHECK(same_bits(run_for(2, 64), expected));
        trial.form.constant_b = tensor(trial.right, {std::ssize(trial.right)});
        CHECK(same_bits(run_for(2, 1), expected));
      });
    }
  }
}

}  // namespace
}  // namespace lamina::cpu_test
