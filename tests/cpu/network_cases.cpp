#include <lamina/graph/internal/ops.h>
#include <lamina/graph/ops.h>

#include "backends/cpu/conv/skip_zeros.h"
#include "backends/cpu/rules/fused_ops.h"
#include "backends/cpu/rules/gathered_matmul.h"
#include "cases.h"
#include "ops/batch_norm.h"
#include "ops/picture.h"
#include "ops/pool.h"
#include "ops/random.h"
#include "ops/softmax.h"

namespace lamina::cpu_test {
namespace {

/// Below, at and above the vectors and panels of each instruction set.
const Ints channel_counts = {1, 2, 3, 5, 8, 16, 17, 24, 32, 40, 64, 67};

template <class Product>
void add_with_epilogue(Cases& cases, Dice& dice, const Product& product, Tensors inputs, int64_t terms) {
  cases.add(product, inputs, terms);
  const Shape result = product.infer(specs_of(inputs)).shape;
  cpu::EpilogueSteps steps{.bias = dice.coin(), .addend = dice.coin(), .relu = dice.coin(), .gate = dice.coin()};
  if (steps.relu && dice.coin()) steps.ceiling = 0.75;
  if (steps.bias) inputs.push_back(dice.floats({result.back()}));
  if (steps.addend) inputs.push_back(dice.floats(result));
  if (steps.gate) inputs.push_back(dice.floats(result));
  cases.add(cpu::Fused<Product>{product, steps}, inputs, terms + 2);
}

void add_matmul(Cases& cases, Dice& dice, const Shape& batch, int64_t rows, int64_t depth, int64_t columns) {
  const auto matrices = [&](int64_t height, int64_t width, bool transposed) {
    Shape shape = batch;
    shape.insert(shape.end(), {transposed ? width : height, transposed ? height : width});
    return dice.floats(shape);
  };
  const prim::MatMul op{.transpose_a = dice.coin(), .transpose_b = dice.coin()};
  add_with_epilogue(cases, dice, op, {matrices(rows, depth, op.transpose_a), matrices(depth, columns, op.transpose_b)},
                    depth);
}

void add_matmul_cases(Cases& cases, Dice& dice) {
  // Every height of tile, at every number of vectors.
  for (int64_t rows = 1; rows <= 13; ++rows) {
    for (const int64_t columns : {7, 16, 30, 41, 64}) add_matmul(cases, dice, {}, rows, dice.between(1, 20), columns);
  }
  for (int64_t columns = 19; columns < 140; columns += 8) add_matmul(cases, dice, {}, 1, dice.between(1, 20), columns);
  // Tall enough for all of b to be packed at once, and a transposed a to be packed.
  for (int round = 0; round < 4; ++round) add_matmul(cases, dice, {}, 403, 41, 150);
  for (int round = 0; round < 12; ++round) {
    add_matmul(cases, dice, dice.shape(round % 3, 3), dice.between(1, 70), dice.between(1, 70), dice.between(1, 140));
  }
  for (int round = 0; round < 3; ++round) {
    add_matmul(cases, dice, {}, 90, 300, 128);
    add_matmul(cases, dice, {}, 20, 3000, 33);
    add_matmul(cases, dice, {}, 800, 40, 1);
    add_matmul(cases, dice, {}, 1, 600, 200);
  }
  add_matmul(cases, dice, {}, 3, 0, 5);
}

void add_conv(Cases& cases, Dice& dice, const Shape& input, const prim::Window& window, int64_t groups,
              int64_t filters) {
  Shape kernel_shape(window.sizes.begin(), window.sizes.end());
  const int64_t taps = kernel_shape.elements();
  kernel_shape.insert(kernel_shape.end(), {input.back() / groups, filters});
  const Tensor x = dice.floats(input);
  const Tensor kernel = dice.floats(kernel_shape);
  const Tensor dy = dice.floats(window.output_shape(input, filters, "conv"));
  const int64_t depth = taps * input.back() / groups;
  const int64_t points = dy.shape().elements() / filters;
  add_with_epilogue(cases, dice, prim::Conv{window}, {x, kernel}, depth);
  add_with_epilogue(cases, dice, prim::ConvInputGrad{window, input}, {dy, kernel}, taps * filters / groups);
  cases.add(prim::ConvKernelGrad{window, kernel_shape}, {x, dy}, points);

  // An epsilon of 1 keeps the scale as well conditioned as the variance.
  Tensors inputs = {x, kernel, dice.floats({filters})};
  if (dice.coin()) inputs.push_back(dice.floats({filters}));
  cases.add(cpu::ConvWithStatistics{{window}, {.epsilon = 1}}, inputs, depth + 4);
}

/// A random window, and an input that it fits.
std::pair<prim::Window, Shape> draw_window(Dice& dice, int64_t channels, int64_t max_dilation) {
  prim::Window window{.same = dice.coin()};
  Shape input = {dice.between(1, 3)};
  for (int64_t axis = dice.one_of({1, 2, 2, 2, 3}); axis > 0; --axis) {
    window.sizes.push_back(dice.between(1, axis == 3 ? 2 : 4));
    window.strides.push_back(dice.one_of({1, 1, 2, 3}));
    window.dilations.push_back(dice.coin() ? 1 : dice.between(1, max_dilation));
    input.emplace_back((window.same ? 0 : (window.sizes.back() - 1) * window.dilations.back()) + dice.between(1, 8));
  }
  input.emplace_back(channels);
  return {window, input};
}

prim::Window square(int64_t size, int64_t stride, bool same) { return {{size, size}, {stride, stride}, {1, 1}, same}; }

void add_conv_cases(Cases& cases, Dice& dice) {
  for (int round = 0; round < 60; ++round) {
    const bool depthwise = round % 5 == 0;
    const int64_t groups = depthwise ? dice.one_of(channel_counts) : dice.one_of({1, 1, 1, 2, 3});
    const auto channels = [&] {
      return depthwise ? groups : groups * ((dice.one_of(channel_counts) - 1) / groups + 1);
    };
    const auto [window, input] = draw_window(dice, channels(), 3);
    add_conv(cases, dice, input, window, groups, channels());
  }
  // Several bands in a picture, several pictures in a band, and several passes over a deep kernel.
  add_conv(cases, dice, {3, 29, 28, 1}, square(3, 1, true), 1, 32);
  add_conv(cases, dice, {2, 41, 39, 3}, square(5, 2, true), 1, 10);
  add_conv(cases, dice, {2, 23, 20, 16}, square(3, 1, false), 1, 16);
  add_conv(cases, dice, {2, 37, 34, 8}, square(1, 2, true), 1, 24);
  add_conv(cases, dice, {2, 19, 20, 40}, square(3, 1, true), 40, 40);
  add_conv(cases, dice, {23, 4, 4, 8}, square(3, 1, true), 1, 80);
  add_conv(cases, dice, {1, 5, 5, 130}, square(3, 1, true), 1, 128);
  add_conv(cases, dice, {2, 700, 6}, {{5}, {1}, {1}, true}, 1, 9);
  add_conv(cases, dice, {2, 7, 9, 149}, square(3, 2, true), 149, 149);
  // Depth multipliers.
  add_conv(cases, dice, {2, 6, 6, 4}, square(3, 1, true), 4, 8);
  add_conv(cases, dice, {3, 21, 18, 11}, square(3, 2, true), 11, 44);
  add_conv(cases, dice, {2, 5, 6, 3}, square(2, 1, true), 3, 51);
  add_conv(cases, dice, {2, 9, 19}, {{3}, {2}, {1}, true}, 19, 57);
  // Volumes whose bands are rows, layers and images.
  add_conv(cases, dice, {2, 3, 19, 18, 2}, {{3, 3, 2}, {1, 1, 1}, {1, 1, 1}, true}, 1, 3);
  add_conv(cases, dice, {2, 5, 37, 34, 1}, {{2, 3, 2}, {2, 2, 2}, {1, 1, 1}, false}, 1, 2);
  add_conv(cases, dice, {2, 13, 15, 14, 2}, {{3, 2, 3}, {2, 2, 2}, {1, 1, 1}, true}, 1, 5);
  add_conv(cases, dice, {11, 4, 3, 4, 3}, {{2, 2, 2}, {1, 1, 1}, {2, 1, 1}, true}, 1, 16);
  // Some or all taps read nothing but padding.
  add_conv(cases, dice, {40, 4, 4, 3}, {{3, 3}, {1, 1}, {1 << 30, 1}, true}, 1, 16);
  add_conv(cases, dice, {2, 4, 4, 3}, {{2, 3}, {1, 1}, {1000, 1}, true}, 1, 5);
  add_conv(cases, dice, {2, 9, 3}, {{4}, {1}, {5}, false, {15, 0}}, 3, 3);
  for (int round = 0; round < 20; ++round) {
    auto [window, input] = draw_window(dice, 3, 3);
    window.same = false;
    for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
      const int64_t before = dice.between(0, window.extent(axis));
      window.padding.insert(window.padding.end(), {before, window.extent(axis) - before});
    }
    add_conv(cases, dice, input, window, 1, dice.one_of({2, 16}));
  }
}

/// Each of these is large enough for Winograd's method to be chosen on some instruction set.
void add_winograd_cases(Cases& cases, Dice& dice) {
  for (int round = 0; round < 10; ++round) {
    const int64_t size = round % 3 == 2 ? 5 : 3;
    add_conv(cases, dice, {dice.between(2, 3), dice.between(9, 14), dice.between(9, 14), dice.one_of({16, 21, 32})},
             square(size, 1, round % 2 == 0), 1, dice.one_of({16, 27, 40}));
  }
  // A row of tiles that is cut into blocks, several slices of a gradient, and parts of its channels and filters.
  add_conv(cases, dice, {1, 7, 170, 16}, square(3, 1, true), 1, 16);
  add_conv(cases, dice, {37, 4, 8, 16}, square(3, 1, true), 1, 24);
  add_conv(cases, dice, {2, 8, 12, 70}, square(3, 1, true), 1, 133);
  add_conv(cases, dice, {3, 10, 11, 24}, {{3, 3}, {1, 1}, {1, 1}, false, {2, 0, 1, 2}}, 1, 32);
  // Tiles that reach past both sides of the picture, so that some positions need none of them.
  add_conv(cases, dice, {9, 2, 22, 24}, square(3, 1, true), 1, 20);
  // A large kernel on few tiles, which is transformed in pieces.
  add_conv(cases, dice, {2, 7, 6, 130}, square(3, 1, true), 1, 133);
}

/// These have enough channels to be packed for a dense product.
void add_packed_conv_cases(Cases& cases, Dice& dice) {
  // Several bands, and several pieces of the depth in either direction.
  add_conv(cases, dice, {2, 13, 11, 70}, square(1, 1, true), 1, 261);
  add_conv(cases, dice, {2, 111, 258}, {{1}, {1}, {1}, false}, 1, 66);
  // Phases without taps, and phases that end before the edge.
  add_conv(cases, dice, {3, 15, 16, 130}, square(1, 2, true), 1, 129);
  add_conv(cases, dice, {2, 13, 18, 128}, {{3, 2}, {2, 2}, {1, 1}, true}, 1, 131);
  // A kernel's gradient whose patches are copied in two slices.
  const prim::Window window{{17}, {1}, {1}, true};
  cases.add(prim::ConvKernelGrad{window, {17, 121, 128}}, {dice.floats({1, 515, 121}), dice.floats({1, 515, 128})},
            515);
}

/// The widths and strides that have kernels of their own.
void add_depthwise_cases(Cases& cases, Dice& dice) {
  for (int round = 0; round < 32; ++round) {
    prim::Window window{{dice.between(1, 5), round % 2 == 0 ? 3 : 5},
                        {dice.between(1, 3), 1 + round / 2 % 2},
                        {1, 1},
                        round / 4 % 2 == 0};
    if (!window.same && dice.coin())
      window.padding = {dice.between(0, 6), dice.between(0, 2), dice.between(0, 6), dice.between(0, 6)};
    const int64_t channels = dice.one_of({2, 8, 19, 32}), least = window.same ? 1 : 5;
    add_conv(cases, dice, {dice.between(1, 3), dice.between(least, 8), dice.between(least, 27), channels}, window,
             channels, channels);
  }
}

/// Turns the cases from `first` on into ones that may skip zeros. One operand has a quarter of other values or, so
/// that the dense product runs, mostly such.
void skip_zeros_from(Cases& cases, Dice& dice, size_t first) {
  for (Case& call : std::span(cases).subspan(first)) {
    const auto input = static_cast<size_t>(dice.between(0, 3) / 3);
    call.op = std::make_shared<OpOf<cpu::SkipZeros>>(cpu::SkipZeros{call.op, {0, 1}});
    call.inputs[input] =
        dice.between(0, 5) == 0 ? ops::relu(call.inputs[input] + 0.9) * 0.5 : ops::relu(call.inputs[input] - 0.5) * 2;
  }
}

void add_zero_skipping_cases(Cases& cases, Dice& dice) {
  const size_t first = cases.size();
  for (int round = 0; round < 16; ++round)
    add_matmul(cases, dice, {}, dice.one_of({5, 70, 131}), dice.one_of({7, 64, 150}), dice.between(40, 200));
  for (int round = 0; round < 2; ++round) add_matmul(cases, dice, {}, 40, 1100, 70);
  add_matmul(cases, dice, {}, 3, 0, 5);
  for (const int64_t filters : {9, 64, 75})
    add_conv(cases, dice, {3, 21, 19, 33}, square(1, 1, filters == 9), 1, filters);
  add_conv(cases, dice, {1, 10, 10, 70}, square(1, 1, false), 1, 200);
  skip_zeros_from(cases, dice, first);
}

void add_gathered(Cases& cases, Dice& dice, int64_t table_rows, int64_t count, int64_t depth, int64_t columns) {
  Tensors inputs = {dice.floats({table_rows, depth}), dice.integers({count}, 0, table_rows - 1),
                    dice.floats({depth, columns})};
  cases.add(cpu::GatheredMatMul{}, inputs, depth);
  inputs.push_back(dice.floats({columns}));
  cases.add(cpu::GatheredMatMul{}, inputs, depth + 1);
  inputs.back() = dice.floats({count, columns});
  cases.add(cpu::GatheredMatMulGrad{}, inputs, count + columns * (1 + count / table_rows));
}

void add_pool(Cases& cases, Dice& dice, const prim::Window& window, const Shape& input) {
  // Few different values, so that windows hold ties.
  const Tensor x = dice.integers(input, -3, 3, DType::float32);
  const Tensor dy = dice.floats(window.output_shape(input, input.back(), "pool"));
  const int64_t taps = Shape(window.sizes.begin(), window.sizes.end()).elements();
  cases.add(prim::MaxPool{window}, {x});
  cases.add(prim::MaxPoolGrad{window}, {x, dy}, taps);
  cases.add(prim::AveragePool{window}, {dice.floats(input)}, taps);
  cases.add(prim::AveragePoolGrad{window, input}, {dy}, taps);
}

void add_pictures(Cases& cases, Dice& dice, const Shape& input) {
  const auto pick = [&](const std::vector<std::string>& names) {
    return names[dice.between(0, std::ssize(names) - 1)];
  };
  const Tensor x = dice.floats(input);
  const Ints size = {dice.between(1, 2 * input[1]), dice.between(1, 2 * input[2])};
  const Tensor dy = dice.floats({input[0], size[0], size[1], input[3]});
  const prim::Resampling how{size, pick({"stretch", "crop", "pad", "center"}),
                             pick(prim::Resampling::interpolations().choices), dice.coin()};
  cases.add(prim::Resize{how}, {x}, 30);
  cases.add(prim::ResizeGrad{how, input}, {dy}, 30);

  const prim::Sampling sampling{pick({"nearest", "bilinear"}), pick({"reflect", "wrap", "nearest", "constant"})};
  const Tensor transforms = dice.floats({input[0], 6}, -2, 2);
  cases.add(prim::Warp{sampling, {size[0], size[1]}, 0.5}, {x, transforms}, 4);
  cases.add(prim::WarpGrad{sampling, input}, {dy, transforms}, size[0] * size[1]);
}

void add_batch_norm(Cases& cases, Dice& dice, const Shape& shape, const std::optional<prim::Window>& pool) {
  const Shape channels = {shape.back()};
  const int64_t rows = shape.elements() / shape.back();
  const Tensor x = dice.coin() ? dice.floats(shape) : dice.integers(shape, -1, 1, DType::float32);
  const Tensor gamma = dice.floats(channels);
  const Tensor beta = dice.floats(channels);
  const Tensor mean = dice.floats(channels, -0.2, 0.2);
  const Tensor variance = dice.floats(channels, 0.5, 1.5);
  const Tensor dy = dice.floats(pool ? pool->output_shape(shape, shape.back(), "pool") : shape);
  cases.add(cpu::Normalize{.relu = true, .pool = pool}, {x, mean, gamma, beta}, 2);
  cases.add(cpu::BatchNormReluGrad{.epsilon = 1e-3, .pool = pool}, {x, gamma, mean, variance, dy, beta}, rows + 4);
  if (pool) return;
  cases.add(cpu::Normalize{.relu = true, .ceiling = 0.5}, {x, mean, gamma, beta}, 2);
  cases.add(cpu::BatchNormReluGrad{.epsilon = 1e-3, .ceiling = 0.5}, {x, gamma, mean, variance, dy, beta}, rows + 4);
  // A mean's error does not grow with the number of rows.
  cases.add(prim::BatchNorm{.epsilon = 0.25}, {x, gamma, beta}, 4);
  cases.add(cpu::BatchStatistics{.epsilon = 0.25}, {x, gamma}, 4);
  cases.add(prim::BatchNormGrad{.epsilon = 1e-3}, {x, gamma, mean, variance, dy}, rows + 4);
  cases.add(cpu::Normalize{.relu = dice.coin()}, {x, mean, gamma, beta, dice.floats(shape)}, 3);
}

void add_normalization_cases(Cases& cases, Dice& dice) {
  for (const int64_t channels : channel_counts) {
    Shape shape = dice.shape(dice.between(1, 3), 9);
    shape.emplace_back(channels);
    add_batch_norm(cases, dice, shape, {});
    const Ints sizes = dice.coin() ? Ints{2, 2} : Ints{dice.between(1, 3), dice.between(1, 3)};
    add_batch_norm(cases, dice, {2, dice.between(3, 9), dice.between(3, 9), channels}, {{sizes, sizes, {1, 1}, false}});
  }
  add_batch_norm(cases, dice, {3, 11, 20}, {{{3}, {3}, {1}, false}});
  add_batch_norm(cases, dice, {3000, 35}, {});
  // Rows that are joined into longer ones, of which the last is short.
  add_batch_norm(cases, dice, {5003, 1}, {});
  add_batch_norm(cases, dice, {7, 71, 20}, {});
  add_batch_norm(cases, dice, {3, 31, 37, 32}, square(2, 2, false));
}

void add_softmax(Cases& cases, Dice& dice, const Shape& rows, int64_t classes) {
  Shape shape = rows;
  shape.emplace_back(classes);
  const Tensor logits = dice.floats(shape, -4, 4);
  const Tensor labels = dice.integers(rows, 0, classes - 1);
  cases.add(prim::Softmax{}, {logits}, 1);
  cases.add(prim::SoftmaxCrossEntropy{}, {logits, dice.floats(shape, 0, 1)}, classes);
  cases.add(prim::SparseSoftmaxCrossEntropy{}, {logits, labels}, 2);
  cases.add(prim::SparseSoftmaxCrossEntropyGrad{}, {dice.floats(shape, 0, 1), labels, dice.floats(rows)});
}

void add_weight_cases(Cases& cases, Dice& dice, const Shape& shape) {
  const Tensor weight = dice.floats(shape);
  const Tensor gradient = dice.floats(shape);
  const Tensor rate = dice.floats({}, 0.01, 0.5);
  cases.add(prim::SgdStep{}, {weight, gradient, rate}, 1);
  cases.add(prim::MomentumStep{.momentum = 0.9, .nesterov = dice.coin()}, {weight, gradient, rate, dice.floats(shape)},
            1);
  cases.add(prim::AdamStep{.beta_1 = 0.9, .beta_2 = 0.999, .epsilon = 1e-3},
            {weight, gradient, rate, dice.floats(shape), dice.floats(shape, 0.25, 1)}, 1);

  const Tensor key = tensor(Ints{dice.between(-99, 99) * 0x123456789AB, dice.between(0, 99) * 0x1234567891}, {2});
  cases.add(prim::RandomUniform{shape}, {key});
  cases.add(prim::Dropout{.rate = dice.coin() ? 0.25 : 0.6}, {weight, key});
}

}  // namespace

void add_network_cases(Cases& cases, Dice& dice) {
  add_matmul_cases(cases, dice);
  add_conv_cases(cases, dice);
  add_winograd_cases(cases, dice);
  add_packed_conv_cases(cases, dice);
  add_depthwise_cases(cases, dice);
  add_zero_skipping_cases(cases, dice);
  add_gathered(cases, dice, 9, 14, 5, 7);
  add_gathered(cases, dice, 1, 400, 8, 16);
  add_gathered(cases, dice, 900, 800, 35, 70);
  add_gathered(cases, dice, 300, 370, 40, 203);
  add_normalization_cases(cases, dice);
  for (const int64_t channels : channel_counts) {
    const auto [window, input] = draw_window(dice, channels, 1);
    add_pool(cases, dice, window, input);
    add_pictures(cases, dice, {dice.between(1, 3), dice.between(1, 8), dice.between(1, 8), channels});
    add_softmax(cases, dice, dice.shape(dice.between(0, 2), 6), channels);
    add_weight_cases(cases, dice, {dice.between(1, 5), channels});
  }
  add_pool(cases, dice, square(3, 2, true), {5, 27, 26, 20});
  add_pool(cases, dice, square(2, 2, true), {2, 7, 6, 35});
  add_pool(cases, dice, {{3, 2, 3}, {2, 1, 2}, {1, 1, 1}, true}, {3, 8, 5, 7, 20});
  add_pictures(cases, dice, {5, 31, 28, 3});
  add_softmax(cases, dice, {700}, 10);
  add_weight_cases(cases, dice, {301, 211});
}

}  // namespace lamina::cpu_test
