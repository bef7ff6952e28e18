#include <lamina/graph/device.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/network_ops.h>

#include <algorithm>
#include <map>

#include "../support/catch.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/simd/sparse_gemm.h"
#include "compiler/lower.h"
#include "ops/composites.h"
#include "ops/projected_cross_entropy.h"
#include "ops/random.h"
#include "ops/recurrence.h"
#include "ops/stored_products.h"
#include "oracle.h"

namespace lamina::cpu_test {
namespace {

using Names = std::vector<std::string>;

struct Program {
  std::vector<Shape> inputs;
  std::function<Tensors(const Tensors&)> body;
  /// The longest sum, counting what errors of earlier ops add.
  int64_t terms;
};

detail::Graph trace_of(const Program& program, const Specs& specs) {
  detail::Trace trace;
  return trace.finish(program.body(trace.add_inputs(specs)));
}

/// Lowers the program for the cpu without the rule `skipped`, checks its results, and gives the ops that it runs.
Names lower_and_check(const Program& program, std::string_view skipped = "") {
  Dice dice(4);
  Tensors inputs;
  for (const Shape& shape : program.inputs) inputs.push_back(dice.floats(shape));
  std::vector<detail::RewriteRule> rules = detail::rules_for("cpu");
  std::erase_if(rules, [&](const detail::RewriteRule& rule) { return rule.name == skipped; });
  const detail::Graph lowered = detail::lower(trace_of(program, specs_of(inputs)), specs_of(inputs), "cpu", rules);

  const auto on = [](const std::string& device, const auto& action) {
    const DeviceScope scope(device);
    return action();
  };
  const Tensors expected = on("reference", [&] { return program.body(widened(inputs)); });
  CHECK(difference(on("cpu", [&] { return detail::replay(lowered, inputs); }), expected, program.terms) == "");

  Names names;
  for (const detail::Node& node : lowered.nodes) {
    if (node.op->name() != "reshape") names.emplace_back(node.op->name());
  }
  return names;
}

Tensors with_gradients(const Tensors& inputs, const std::function<Tensor()>& forward) {
  const GradientTape tape;
  const Tensor y = forward();
  Tensors results = tape.gradients(y, Tensors(inputs.begin(), inputs.end() - 1), {.output_gradients = {inputs.back()}});
  results.push_back(y);
  return results;
}

Tensor normalized(const Tensor& x, const Tensor& gamma, const Tensor& beta) {
  return ops::batch_norm(x, gamma, beta, 0.1).output;
}

const Program dense = {{{3, 5, 7}, {7, 20}, {20}},
                       [](const Tensors& in) { return Tensors{ops::relu(ops::matmul(in[0], in[1]) + in[2])}; },
                       8};

const Program int8_dense = {{{3, 2, 7}, {20}},
                            [](const Tensors& in) {
                              const Tensor kernel = Dice(9).integers({7, 20}, -127, 127, DType::int8);
                              return Tensors{detail::gelu(detail::int8_matmul(in[0], kernel, in[1] + 200) + in[1])};
                            },
                            8};

const Program two_dense = {{{96, 70}, {70, 96}, {96, 88}, {96, 88}},
                           [](const Tensors& in) {
                             return with_gradients(in, [&] {
                               return ops::matmul(ops::relu(ops::matmul(in[0], in[1] * 0.125)), in[2] * 0.125);
                             });
                           },
                           96};

const Program dropped = {{{40, 33}, {40, 33}},
                         [](const Tensors& in) {
                           return with_gradients(in, [&] {
                             return Tensor(record(prim::Dropout{0.25}, {ops::relu(in[0]), tensor(Ints{7, 9}, {2})}));
                           });
                         },
                         2};

/// The outputs of an LSTM over rows of unequal length. `output` is the one that the result is made of.
Program masked_lstm(size_t output) {
  return {{{9, 5, 12}, {3, 12}, {9, 3}, {9, 3}, {9, 5, output == prim::Recurrence::gates ? 12 : 3}},
          [output](const Tensors& in) {
            const Tensor mask = ops::arange(5) < Dice(8).integers({9, 1}, 0, 5);
            const auto pass = [&] { return record(prim::Recurrence{}, {in[0], in[1], in[2], in[3], mask})[output]; };
            return output == prim::Recurrence::gates ? Tensors{pass()} : with_gradients(in, pass);
          },
          45};
}
const Program trained_lstm = masked_lstm(prim::Recurrence::states);

const Program reversed_twice = {{{2, 5, 3}, {2, 5, 3}},
                                [](const Tensors& in) {
                                  return with_gradients(in, [&] {
                                    const auto reversed = [](const Tensor& x) {
                                      return Tensor(record(prim::ReverseTime{}, {x}));
                                    };
                                    return ops::exp(reversed(reversed(in[0] * in[0])));
                                  });
                                },
                                2};

const Program dropped_dense = {
    {{9, 20}, {20, 7}, {9, 7}},
    [](const Tensors& in) {
      return with_gradients(in, [&] {
        return ops::matmul(record(prim::Dropout{0.25}, {ops::relu(in[0]), tensor(Ints{7, 9}, {2})}), in[1]);
      });
    },
    20};

Tensor tokens() { return Dice(6).integers({4, 70}, 0, 89); }

const Program embedded = {{{90, 33}, {33, 20}, {20}, {4, 70, 20}},
                          [](const Tensors& in) {
                            return with_gradients(
                                in, [&] { return ops::matmul(ops::gather(in[0], tokens()), in[1]) + in[2]; });
                          },
                          280};

const Program two_convs = {{{2, 6, 6, 3}, {3, 3, 3, 5}, {5}, {2, 2, 5, 4}, {2, 3, 3, 4}},
                           [](const Tensors& in) {
                             return with_gradients(
                                 in, [&] { return ops::conv(ops::relu(in[2] + ops::conv(in[0], in[1])), in[3]); });
                           },
                           27 * 4};

const Program conv_block = {{{2, 9, 8, 3}, {3, 3, 3, 18}, {18}, {18}, {2, 3, 3, 18}},
                            [](const Tensors& in) {
                              return with_gradients(in, [&] {
                                return ops::max_pool(ops::relu(normalized(ops::conv(in[0], in[1]), in[2], in[3])));
                              });
                            },
                            9 * 18};

const Program residual = {{{30, 6}, {6}, {6}, {30, 6}},
                          [](const Tensors& in) { return Tensors{ops::relu(in[3] + normalized(in[0], in[1], in[2]))}; },
                          4};

const Program capped_block = {{{30, 6}, {6}, {6}, {30, 6}},
                              [](const Tensors& in) {
                                return with_gradients(
                                    in, [&] { return ops::minimum(ops::relu(normalized(in[0], in[1], in[2])), 0.5); });
                              },
                              34};

const Program inference = {{{2, 4, 4, 6}, {6}, {6}},
                           [](const Tensors& in) { return Tensors{ops::max_pool(ops::relu(in[0] * in[1] + in[2]))}; },
                           2};

const Program padded_block = {{{2, 5, 4, 3}, {3, 3, 3, 5}, {5}, {2, 4, 4, 5}},
                              [](const Tensors& in) {
                                const auto zeros = [&](const Shape& shape) { return ops::zeros(shape, in[0].dtype()); };
                                Tensor x = ops::concatenate({in[0], zeros({2, 1, 4, 3})}, 1);
                                x = ops::concatenate({zeros({2, 6, 2, 3}), x}, 2);
                                return Tensors{ops::minimum(ops::relu(ops::conv(x, in[1]) + in[2] + in[3]), 1.5)};
                              },
                              30};

/// Between zeros on both space axes, as ZeroPadding2D writes it.
Tensor zero_padded(Tensor x, int64_t margin) {
  for (const int axis : {1, 2}) {
    Shape shape = x.shape();
    shape[axis] = margin;
    x = ops::concatenate({ops::zeros(shape, x.dtype()), x, ops::zeros(shape, x.dtype())}, axis);
  }
  return x;
}

/// A ResNet's stem, with PyTorch's padding.
Program padded_stem(bool has_relu, int64_t pool_size, int64_t pool_margin, const Shape& output) {
  return {{{2, 9, 12, 3}, {3, 3, 3, 5}, output},
          [=](const Tensors& in) {
            return with_gradients(in, [&] {
              const Tensor y = ops::conv(zero_padded(in[0], 1), in[1], {.strides = 2});
              return ops::max_pool(zero_padded(has_relu ? ops::relu(y) : y, pool_margin),
                                   {.pool_size = pool_size, .strides = 2});
            });
          },
          27 * 4};
}

const Program pooled_relu = {
    {{2, 7, 6, 3}, {2, 2, 3, 9}, {2, 2, 9, 4}, {2, 1, 1, 4}},
    [](const Tensors& in) {
      return with_gradients(
          in, [&] { return ops::conv(ops::max_pool(ops::relu(ops::conv(in[0], in[1]))), in[2], {.strides = 2}); });
    },
    60 * 4};

/// A residual block with `channels_first`, whose layers each move the channels last and back.
const Program channels_first_block = {
    {{2, 5, 4, 3}, {1, 1, 3, 6}, {6, 1, 1}, {3, 1, 6, 6}, {2, 6}},
    [](const Tensors& in) {
      return with_gradients(in, [&] {
        const Tensor x = ops::relu(ops::moveaxis(ops::conv(in[0], in[1]), -1, 1) + in[2]);
        const Tensor margin = ops::zeros({2, 6, 1, 4}, x.dtype());
        const Tensor y = ops::conv(ops::moveaxis(ops::concatenate({margin, x, margin}, 2), 1, -1), in[3] * 0.25);
        return ops::sum(ops::relu(x + ops::moveaxis(y, -1, 1)), {.axis = {2, 3}});
      });
    },
    40 * 4};

const Program own_activation = {{{40, 33}, {33}, {40, 33}},
                                [](const Tensors& in) {
                                  return with_gradients(in, [&] {
                                    const Tensor x = in[0] * 0.5;
                                    return ops::where(x > 0, x, in[1] * ops::expm1(x)) * ops::sigmoid(in[0]);
                                  });
                                },
                                40};

const Program next_tokens = {{{6, 5}, {5, 11}, {6}},
                             [](const Tensors& in) {
                               return with_gradients(in, [&] {
                                 const Tensors operands = {in[0], ops::arange(6) < 4, ops::arange(6), in[1]};
                                 return Tensors(record(prim::ProjectedCrossEntropy{}, operands))[0];
                               });
                             },
                             11 * 4};

TEST_CASE("each cpu rule changes a program and keeps its results", "[cpu]") {
  const std::map<std::string, const Program*> programs = {
      {"fuse_batch_norm_relu_grad", &conv_block},
      {"split_batch_norm", &residual},
      {"fuse_scale_and_offset", &inference},
      {"fuse_normalize_residual", &residual},
      {"fuse_normalize_relu", &residual},
      {"fuse_normalize_ceiling", &capped_block},
      {"fuse_normalize_pool", &conv_block},
      {"cancel_transposes", &channels_first_block},
      {"gate_before_pool_grad", &pooled_relu},
      {"fuse_padding", &padded_block},
      {"fuse_bias", &dense},
      {"fuse_addend", &padded_block},
      {"fuse_ceiling", &padded_block},
      {"fuse_elementwise", &own_activation},
      {"fuse_relu", &dense},
      {"fuse_gelu", &int8_dense},
      {"drop_unread_steps", &trained_lstm},
      {"merge_projected_cross_entropies", &next_tokens},
      {"merge_reversals", &reversed_twice},
      {"gate_by_dropped", &dropped},
      {"skip_zeros", &two_dense},
      {"fuse_gather", &embedded},
      {"fuse_gather_grad", &embedded},
      {"fuse_relu_grad", &two_convs},
      {"fuse_conv_statistics", &conv_block},
  };
  for (const detail::RewriteRule& rule : cpu::backend().rules) {
    // live_rows_test.cpp has the rules that add kernels in order to skip rows.
    if (std::string_view(rule.name).ends_with("_live_rows")) continue;
    INFO(rule.name);
    if (rule.name == std::string_view("skip_zeros") && cpu::best_sparse_gemm() == nullptr) continue;
    const Program& program = *programs.at(rule.name);
    const Names with_rule = lower_and_check(program), without = lower_and_check(program, rule.name);
    CHECK(with_rule != without);
    CHECK(with_rule.size() <= without.size());
  }
}

TEST_CASE("zero padding costs no pass of its own, also in training", "[cpu]") {
  const auto copies = [](const Program& program) {
    const Names names = lower_and_check(program);
    return std::ranges::count(names, "concatenate") + std::ranges::count(names, "slice");
  };
  CHECK(copies(padded_stem(true, 3, 1, {2, 3, 3, 5})) == 0);
  CHECK(copies(padded_stem(true, 2, 1, {2, 3, 4, 5})) == 0);
  // Zeros that may win a window must stay.
  CHECK(copies(padded_stem(false, 3, 1, {2, 3, 3, 5})) == 4);
  CHECK(copies(padded_stem(true, 2, 2, {2, 4, 5, 5})) == 4);
}

TEST_CASE("a recurrence whose gates are read at masked steps still computes them", "[cpu]") {
  CHECK(lower_and_check(masked_lstm(prim::Recurrence::gates)) == Names{"recurrence"});
}

TEST_CASE("transposes between layers cancel, and others stay where they are", "[cpu]") {
  const Names block = lower_and_check(channels_first_block);
  CHECK(std::ranges::count(block, "transpose") + std::ranges::count(block, "concatenate") == 0);
  const auto one_way = [](const Tensors& in) { return Tensors{ops::relu(ops::moveaxis(in[0], -1, 1))}; };
  CHECK(lower_and_check({{{2, 3, 4}}, one_way, 0}) == Names{"transpose", "relu"});
  const auto mixed = [](const Tensors& in) {
    return Tensors{ops::moveaxis(ops::moveaxis(in[0], -1, 1) * in[1], 1, -1)};
  };
  CHECK(lower_and_check({{{2, 3, 3}, {2, 3, 3}}, mixed, 0}) == Names{"transpose", "multiply", "transpose"});
}

TEST_CASE("common layers fuse into few cpu kernels", "[cpu]") {
  CHECK(lower_and_check(dense) == Names{"fused_matmul"});
  CHECK(lower_and_check(padded_block) == Names{"fused_conv"});
  const auto diamond = [](const Tensors& in) {
    const Tensor y = ops::tanh(in[0] + in[1]);
    return Tensors{ops::where(in[0] < in[1], y * y, -y)};
  };
  CHECK(lower_and_check({{{40, 33}, {40, 1}}, diamond, 4}) == Names{"elementwise_chain"});
  CHECK(lower_and_check(capped_block) == Names{"batch_statistics", "normalize", "batch_norm_relu_grad"});
  const auto heads = [](const Tensors& in) {
    return Tensors{ops::reshape(ops::matmul(in[0], in[1]), {5, 2, 3}) + in[2]};
  };
  CHECK(lower_and_check({{{5, 4}, {4, 6}, {2, 3}}, heads, 5}) == Names{"fused_matmul"});
  CHECK(lower_and_check({{{5, 4}, {4, 6}, {3}}, heads, 5}) == Names{"matmul", "add"});
  for_each_instruction_set([](const std::string& /*name*/) {
    CHECK(std::ranges::count(lower_and_check(two_dense), "product_skipping_zeros") ==
          (cpu::best_sparse_gemm() != nullptr ? 6 : 0));
  });
  CHECK(std::ranges::count(lower_and_check(reversed_twice), "reverse_time") == 0);
  const Names gated = lower_and_check(dropped_dense);
  CHECK(std::ranges::count(gated, "dropout") == 1);
  CHECK(std::ranges::count(gated, "relu_grad") == 0);
  CHECK(lower_and_check(dropped) == Names{"relu", "dropout", "elementwise_chain"});
  CHECK(lower_and_check(inference) == Names{"normalize"});
  CHECK(lower_and_check(residual) == Names{"batch_statistics", "normalize"});
  Names block = lower_and_check(conv_block);
  std::sort(block.begin(), block.end());
  CHECK(block ==
        Names{"batch_norm_relu_grad", "conv_input_grad", "conv_kernel_grad", "conv_with_statistics", "normalize"});
}

TEST_CASE("cpu rules leave alone what only looks like their pattern", "[cpu]") {
  const auto product_and_sum = [](const Tensors& in) {
    const Tensor product = ops::matmul(in[0], in[1]);
    return Tensors{product, product + in[2]};
  };
  CHECK(lower_and_check({{{4, 3}, {3, 4}, {4}}, product_and_sum, 4}) == Names{"matmul", "add"});

  const auto sum = [](const Tensors& in) { return Tensors{ops::matmul(in[0], in[1]) + in[2]}; };
  CHECK(lower_and_check({{{4, 3}, {3, 4}, {4, 1}}, sum, 4}) == Names{"matmul", "add"});

  const auto shared_exp = [](const Tensors& in) {
    const Tensor y = ops::exp(in[0]);
    return Tensors{y * 2 + 1, y * y - in[0]};
  };
  CHECK(lower_and_check({{{40, 33}}, shared_exp, 8}) == Names{"exp", "elementwise_chain", "elementwise_chain"});

  const auto padded_with_ones = [](const Tensors& in) {
    return Tensors{ops::conv(ops::concatenate({in[0], ops::ones({2, 1, 3}, in[0].dtype())}, 1), in[1])};
  };
  CHECK(lower_and_check({{{2, 4, 3}, {2, 3, 4}}, padded_with_ones, 6}) == Names{"concatenate", "conv"});

  const auto gradient_of_rows = [](const Tensors& in) {
    const Tensor rows = ops::gather(in[0], tokens());
    return with_gradients({rows, in[1], in[2]}, [&] { return ops::matmul(rows, in[1]); });
  };
  CHECK(lower_and_check({{{90, 33}, {33, 20}, {4, 70, 20}}, gradient_of_rows, 280}) ==
        Names{"gather", "gathered_matmul", "matmul", "matmul"});

  const auto late_bias = [](const Tensors& in) { return Tensors{ops::relu(ops::matmul(in[0], in[1])) + in[2]}; };
  CHECK(lower_and_check({{{4, 3}, {3, 4}, {4}}, late_bias, 4}) == Names{"fused_matmul", "add"});

  const auto overlapping_pool = [](const Tensors& in) {
    return with_gradients(
        in, [&] { return ops::max_pool(ops::relu(normalized(in[0], in[1], in[2])), {.pool_size = 3, .strides = 2}); });
  };
  CHECK(lower_and_check({{{2, 5, 5, 3}, {3}, {3}, {2, 2, 2, 3}}, overlapping_pool, 50}) ==
        Names{"batch_statistics", "normalize", "max_pool", "max_pool_grad", "batch_norm_relu_grad"});

  const auto gamma_from_conv = [](const Tensors& in) {
    const Tensor y = ops::conv(in[0], in[1]);
    return Tensors{normalized(y, ops::max(y, {.axis = {0, 1}}), in[2])};
  };
  CHECK(lower_and_check({{{2, 9, 2}, {2, 2, 3}, {3}}, gamma_from_conv, 16}) ==
        Names{"conv", "max", "batch_statistics", "normalize"});
}

}  // namespace
}  // namespace lamina::cpu_test
