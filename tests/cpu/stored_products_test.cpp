#include <lamina/graph/device.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/ops.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "../support/catch.h"
#include "backends/cpu/int8/product.h"
#include "backends/cpu/live_rows/packed_ops.h"
#include "compiler/lower.h"
#include "functions/serving/fold_weights.h"
#include "ops/composites.h"
#include "oracle.h"

namespace lamina::cpu_test {
namespace {

/// Bytes up to `size`, which are all alike in sign if that is not 0.
std::vector<int8_t> bytes_up_to(Dice& dice, int64_t count, int64_t size, int sign, int64_t least) {
  std::vector<int8_t> values(count);
  for (int8_t& value : values) {
    const int64_t drawn = dice.between(0, 60) == 0 ? dice.between(-128, 127) : dice.between(-size, size);
    value = static_cast<int8_t>(std::clamp<int64_t>(sign == 0 ? drawn : sign * std::abs(drawn), least, 127));
  }
  return values;
}

/// Checks each method's sums against plain loops.
void check_int8_sums(const std::vector<int8_t>& a, const cpu::int8::Weights& b) {
  using namespace cpu::int8;
  const int64_t rows = std::ssize(a) / b.depth, runs = divide_up(b.depth, run_depth),
                count = divide_up(rows, tile_rows);
  const detail::Buffer of_tiles = detail::allocate_buffer(count * Tiles{nullptr, runs}.tile_bytes());
  const detail::Buffer of_group = detail::allocate_buffer(group_panels * Columns{nullptr, runs}.panel_bytes());
  const Tiles tiles{of_tiles.get(), runs};
  const Columns group{of_group.get(), runs};
  for (const Method* method : usable_methods()) {
    CAPTURE(method->name, rows, b.depth, b.columns, b.is_transposed);
    std::vector<int32_t> sums(count * tile_rows * group_width);
    pack_tiles(*method, a.data(), rows, b.depth, tiles);
    pack_group(*method, b, 0, group);
    cpu::Prefetcher upcoming;
    method->multiply(tiles, count, group, divide_up(b.columns, panel_width), sums.data(), upcoming);
    int64_t wrong = 0;
    for (int64_t i = 0; i < rows * b.columns; ++i) {
      const int64_t row = i / b.columns, column = i % b.columns;
      int64_t sum = 0;
      for (int64_t step = 0; step < b.depth; ++step)
        sum +=
            a[row * b.depth + step] * b.values[b.is_transposed ? column * b.depth + step : step * b.columns + column];
      wrong += sum != sums[row * group_width + column] ? 1 : 0;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("each method sums int8 products exactly, whatever the sizes and signs of the values", "[cpu][stored]") {
  Dice dice(1);
  for (int round = 0; round < 300; ++round) {
    const int64_t rows = dice.between(1, 9), depth = dice.between(1, 140), columns = dice.between(1, 64);
    const auto draw = [&](int64_t count, int64_t least) {
      const int64_t size = dice.one_of({2, 20, 45, 64, 90, 127, 1000});
      return bytes_up_to(dice, count, size, static_cast<int>(dice.between(-1, 1)), least);
    };
    const std::vector<int8_t> a = draw(rows * depth, -127), b = draw(depth * columns, -128);
    check_int8_sums(a, {b.data(), depth, columns, dice.coin()});
  }
}

TEST_CASE("int8 sums are exact on both sides of what 16 bits hold, and at the greatest depth", "[cpu][stored]") {
  // Equal values reach the bound on which the AVX2 method relies.
  for (int left = 12; left <= 70; ++left) {
    for (const int terms : {8, 16}) {
      for (const int right : {32767 / terms / left, 32767 / terms / left + 1, -32768 / terms / left - 1}) {
        const std::vector<int8_t> a(32, static_cast<int8_t>(left)),
            b(32, static_cast<int8_t>(std::clamp(right, -128, 127)));
        check_int8_sums(a, {b.data(), 32, 1, false});
      }
    }
  }
  constexpr int64_t depth = prim::Int8MatMul::most_depth;
  const std::vector<int8_t> a(depth, -127), b(depth, -128);
  check_int8_sums(a, {b.data(), depth, 1, true});
}

TEST_CASE("an int8 product follows Keras's scheme, with halves rounded to even", "[cpu][stored]") {
  const DeviceScope device(GENERATE("cpu", "reference"));
  // The scales are 1 and 2, so the rows become (127, 2, -4) and (-127, 1, 0).
  const Tensor x = tensor({{127, 2.5, -3.5}, {-63.5, 0.7, 0.25}});
  const Tensor kernel = ops::cast(tensor({{1, -128}, {10, 0}, {-3, 127}}), DType::int8), scale = tensor({0.5, 4.0});
  const Tensor expected = tensor({{159 / 0.5, -16764 / 4.0}, {-117 / 1.0, 16256 / 8.0}});
  for_each_instruction_set([&](const std::string&) {
    CHECK(same_bits({detail::int8_matmul(x, kernel, scale)}, {expected}));
    CHECK(same_bits({detail::int8_matmul(x, ops::transpose(kernel), scale, true)}, {expected}));
  });
}

TEST_CASE("an int8 product has the bits of the reference backend's on each instruction set", "[cpu][stored]") {
  Dice dice(2);
  const int64_t rows = GENERATE(1, 6, 45);
  const bool transpose = GENERATE(false, true);
  // With these means the sums pass 2^24.
  const Tensor x = dice.floats({rows, 3, 2500}, -0.1, 1), scale = dice.floats({70}, 50, 900);
  const Tensor kernel = dice.integers(transpose ? Shape{70, 2500} : Shape{2500, 70}, 100, 127, DType::int8);
  const auto product = [&](const char* backend) {
    const DeviceScope device(backend);
    return detail::int8_matmul(x, kernel, scale, transpose);
  };
  const Tensor expected = product("reference");
  for_each_instruction_set([&](const std::string&) { CHECK(same_bits({product("cpu")}, {expected})); });
}

TEST_CASE("a row of zeros gives zeros in int8, and an infinity gives NaN in its own row alone", "[cpu][stored]") {
  const DeviceScope device(GENERATE("cpu", "reference"));
  const Tensor x = tensor({{0, 0}, {1, std::numeric_limits<double>::infinity()}, {127, 1}});
  const Tensor y = detail::int8_matmul(x, ops::ones({2, 1}, DType::int8), ops::ones({1}));
  CHECK(difference({y}, {ops::reshape(tensor({0, std::nan(""), 128}), {3, 1})}, 0) == "");
}

TEST_CASE("a kernel of float16 keeps its infinities, NaN and smallest numbers", "[cpu][stored]") {
  const DeviceScope device("cpu");
  const Tensor kernel = tensor({{65504, -std::numeric_limits<double>::infinity(), std::nan(""), 0x1p-24, -0x1p-15}});
  for_each_instruction_set([&](const std::string&) {
    const Tensor y = detail::widening_matmul(ops::ones({1, 1}), ops::cast(kernel, DType::float16));
    CHECK(difference({y}, {kernel}, 0) == "");
  });
}

TEST_CASE("the gradients of stored products are those of a product with the widened kernel", "[cpu][stored]") {
  const DeviceScope device(GENERATE("cpu", "reference"));
  const bool transpose = GENERATE(false, true);
  Dice dice(3);
  const Shape shape = transpose ? Shape{7, 5} : Shape{5, 7};
  const Tensor x = dice.floats({2, 3, 5}), dy = dice.floats({2, 3, 7}), scale = dice.floats({7}, 100, 200);
  const Tensor bytes = dice.integers(shape, -128, 127, DType::int8),
               halves = ops::cast(dice.floats(shape), DType::bfloat16);
  const auto plain = [&](const Tensor& kernel) {
    return ops::matmul(x, ops::cast(transpose ? ops::transpose(kernel) : kernel, DType::float32));
  };
  const auto gradients = [&](const Tensors& sources, const std::function<Tensor()>& forward) {
    const GradientTape tape;
    return widened(tape.gradients(forward(), sources, {.output_gradients = {dy}}));
  };
  const auto agree = [&](const Tensors& sources, const auto& stored, const auto& expected) {
    Tensors found = gradients(sources, stored);
    for (Tensor& each : found) each = ops::cast(each, DType::float32);
    return difference(found, gradients(sources, expected), 7);
  };
  CHECK(agree(
            {x, halves}, [&] { return detail::widening_matmul(x, halves, transpose); },
            [&] { return plain(halves); }) == "");
  CHECK(agree(
            {x}, [&] { return detail::int8_matmul(x, bytes, scale, transpose); },
            [&] { return plain(bytes) / scale; }) == "");
}

TEST_CASE("stored products refuse operands that do not fit", "[cpu][stored]") {
  const Tensor x = ops::ones({2, 3}), kernel = ops::ones({3, 4}, DType::int8);
  CHECK_THROWS_WITH(detail::widening_matmul(x, kernel, true), Says("(n, k)"));
  CHECK_THROWS_WITH(detail::int8_matmul(x, kernel, ops::ones({3})), Says("a scale for each column"));
  CHECK_THROWS_WITH(detail::int8_matmul(x, ops::ones({3, 4}), ops::ones({4})), Says("an int8 kernel"));
  CHECK_THROWS_WITH(detail::int8_matmul(ops::ones({1, 131073}), ops::ones({131073, 1}, DType::int8), ops::ones({1})),
                    Says("1 to 131072"));
}

/// The names of the ops that the cpu runs, with a star for one on packed rows.
std::vector<std::string> lowered_names(const detail::Graph& lowered) {
  std::vector<std::string> names;
  for (const detail::Node& node : lowered.nodes) {
    const auto* live = dynamic_cast<const cpu::OnLiveRows*>(node.op.get());
    names.push_back(live != nullptr ? std::string(live->op->name()) + '*' : std::string(node.op->name()));
  }
  return names;
}

TEST_CASE("stored products skip padding, fuse their steps and share the quantization of their input", "[cpu][stored]") {
  Dice dice(4);
  constexpr int64_t width = 200;
  const Tensor bias = dice.floats({width}), scale = dice.floats({width}, 1000, 2000);
  const Tensor first = dice.integers({width, width}, -127, 127, DType::int8),
               second = dice.integers({width, width}, -127, 127, DType::int8),
               halves = ops::cast(dice.floats({width, width}, -0.05, 0.05), DType::bfloat16);
  const auto model = [&](const Tensors& in) {
    const Tensor gate = detail::gelu(detail::int8_matmul(in[0], first, scale) + bias);
    const Tensor y = detail::int8_matmul(in[0], second, scale, true) + gate;
    return Tensors{ops::where(in[1], detail::widening_matmul(y, halves) + bias, 0)};
  };
  Tensors inputs = {quantizable_rows(dice, 120, width), dice.values({120, 1}, DType::boolean)};
  detail::Graph graph;
  {
    detail::Trace trace;
    graph = trace.finish(model(trace.add_inputs(specs_of(inputs))));
  }
  const detail::Graph lowered = detail::lower(graph, specs_of(inputs), "cpu");
  const std::vector<std::string> names = lowered_names(lowered);
  CAPTURE(names);
  CHECK(std::ranges::count(names, "quantize_rows*") == 1);
  CHECK(std::ranges::count(names, "fused_quantized_matmul*") == 2);
  CHECK(std::ranges::count(names, "fused_widening_matmul*") == 1);
  CHECK(std::ranges::count(names, "gelu*") + std::ranges::count(names, "add*") == 0);

  for (const Tensor& mask : {inputs[1], ops::zeros_like(inputs[1]), ops::ones_like(inputs[1])}) {
    inputs[1] = mask;
    const auto on = [](const char* backend, const auto& action) {
      const DeviceScope device(backend);
      return action();
    };
    CHECK(difference(on("cpu", [&] { return detail::replay(lowered, inputs); }),
                     on("reference", [&] { return model(widened(inputs)); }), width) == "");
  }
}

TEST_CASE("folding a served graph widens neither a stored kernel nor a table", "[cpu][stored]") {
  const DType dtype = GENERATE(DType::bfloat16, DType::int8);
  const Tensor table = Dice(5).integers({100, 40}, -9, 9, dtype);
  detail::Graph graph;
  {
    detail::Trace trace;
    const Tensors in = trace.add_inputs({{{3}, DType::int32}, table.spec()});
    graph = trace.finish({detail::widening_matmul(ops::gather(in[1], in[0]), in[1], true) * 2});
  }
  int constants = 0;
  for (const detail::Node& node :
       detail::lower(detail::fold_weights(graph, {{}, table}), {{{3}, DType::int32}}, "cpu").nodes) {
    for (const Tensor& input : node.inputs) {
      if (input.shape() != table.shape()) continue;
      CHECK(input.dtype() == dtype);
      ++constants;
    }
  }
  CHECK(constants == 2);
}

}  // namespace
}  // namespace lamina::cpu_test
