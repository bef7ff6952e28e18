#include "gradient_cases.h"

#include <lamina/graph/conv_ops.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/graph/network_ops.h>
#include <lamina/graph/op.h>
#include <lamina/graph/ops.h>

#include "tensors.h"

namespace lamina::test {
namespace {

using namespace ops;
using X = const Tensors&;
using Cases = std::vector<GradientCase>;

/// For ops that no public function records with these types.
TensorList by_name(const std::string& name, const Tensors& inputs, const std::vector<Config::Entry>& attributes = {}) {
  return record_op(op_registry().make(Config::map({{name, Config::map(attributes)}})), inputs);
}

/// 0, 1, 0, 1, … for the rows of `x`.
Tensor alternating(const Tensor& x) {
  const Tensor rows = arange(x.shape()[0]);
  return rows - 2 * cast(floor(rows / 2), DType::int32);
}

void add_elementwise(Cases& cases) {
  const auto unary = [&](const char* name, Tensor (*op)(const Tensor&), double low) {
    cases.push_back({name, {{-3, 2}}, [op](X x) { return op(x[0]); }, low});
  };
  unary("negative", negative, -2);
  unary("abs", abs, -2);
  unary("relu", relu, -2);
  unary("square", square, -2);
  unary("exp", exp, -2);
  unary("expm1", expm1, -2);
  unary("erf", erf, -2);
  unary("gelu", detail::gelu, -2);
  unary("sin", sin, -2);
  unary("cos", cos, -2);
  unary("tanh", tanh, -2);
  unary("sigmoid", sigmoid, -2);
  unary("softplus", softplus, -2);
  unary("sqrt", sqrt, 0.5);
  unary("rsqrt", rsqrt, 0.5);
  unary("log", log, 0.5);
  unary("log1p", log1p, -0.5);

  const auto binary = [&](const std::string& name, Tensor (*op)(const Operand&, const Operand&), double low) {
    const auto body = [op](X x) { return op(x[0], x[1]); };
    cases.push_back({name, {{-3, 2}, {-3, 2}}, body, low});
    cases.push_back({name + " of a column and a row", {{-3, 1}, {2}}, body, low});
    cases.push_back({name + " with a scalar", {{}, {-3, 2}}, body, low});
    cases.push_back({name + " where an unknown length turns out 1", {{-1, 2}, {-3, -1}}, body, low});
  };
  binary("add", add, -2);
  binary("subtract", subtract, -2);
  binary("multiply", multiply, -2);
  binary("maximum", maximum, -2);
  binary("minimum", minimum, -2);
  binary("divide", divide, 0.5);
  binary("power", power, 0.5);
  cases.insert(cases.end(), {{"power of a negative base", {{-4}}, [](X x) { return power(x[0], 3); }, -1.5, -0.5},
                             {"clip", {{-8}}, [](X x) { return clip(x[0], -1, 1); }},
                             {"where", {{-4, 1}, {3}}, [](X x) { return where(x[0] > x[1], x[0], x[1] * 2); }},
                             {"steps", {{-4}}, [](X x) { return x[0] * sign(x[0]) + floor(x[0]); }},
                             {"cast",
                              {{-4}},
                              [](X x) {
                                return by_name("cast", x, {{"dtype", "float64"}});
                              }},
                             {"dropout", {{-4, 5}}, [](X x) {
                                return by_name("dropout", {x[0], tensor({7, 0}, DType::int64)}, {{"rate", 0.4}});
                              }}});
}

void add_arranging(Cases& cases) {
  cases.insert(cases.end(),
               {{"reshape",
                 {{-2, 3, 2}},
                 [](X x) {
                   return reshape(x[0], {-1, 4});
                 }},
                {"expand_dims and squeeze", {{-2, 1, 3}}, [](X x) { return expand_dims(squeeze(x[0], 1), -1); }},
                {"transpose",
                 {{-2, -3, 4}},
                 [](X x) {
                   return transpose(x[0], {1, 2, 0});
                 }},
                {"broadcast_to",
                 {{-2, 1}},
                 [](X x) {
                   return broadcast_to(x[0], {2, x[0].shape()[0], 3});
                 }},
                {"concatenate along a known axis",
                 {{-2, 1}, {-2, 3}},
                 [](X x) {
                   return concatenate({x[0], x[1], x[0]}, 1);
                 }},
                {"concatenate along an unknown axis", {{-2, 2}, {-3, 2}}, [](X x) { return concatenate(x); }},
                {"stack", {{-2, 2}, {-2, 2}}, [](X x) { return stack(x, -1); }},
                {"slice", {{-7, 2}}, [](X x) { return slice(x[0], {.start = 1, .stop = -1, .step = 2}); }},
                {"slice from the back", {{-2, 5}}, [](X x) { return slice(x[0], {.axis = -1, .start = -2}); }},
                {"gather",
                 {{-4, 2}},
                 [](X x) {
                   return gather(x[0], tensor({{3, 0}, {3, 1}}, DType::int32));
                 }},
                {"barrier", {{-3}}, [](X x) { return by_name("barrier", x); }},
                {"snapshot",
                 {{-3}},
                 [](X x) {
                   return by_name("snapshot", {x[0], x[0]});
                 }},
                {"ensure_shape", {{-3}}, [](X x) {
                   return by_name("ensure_shape", x, {{"shape", Config::list({3})}});
                 }}});
}

void add_reductions(Cases& cases) {
  const auto reduction = [&](const std::string& name, Tensor (*op)(const Tensor&, const ReduceOptions&)) {
    cases.push_back({name, {{-2, 3}}, [op](X x) { return op(x[0], {}); }});
    cases.push_back({name + " over two axes", {{-2, 2, -3}}, [op](X x) { return op(x[0], {.axis = {-1, 0}}); }});
    cases.push_back({name + " with keepdims", {{-2, 3}}, [op](X x) { return op(x[0], {1, true}); }});
  };
  reduction("sum", sum);
  reduction("mean", mean);
  reduction("var", var);
  reduction("max", max);
  reduction("min", min);
}

void add_windows(Cases& cases) {
  const auto convolution = [&](const char* name, const Ints& input, const Ints& kernel, const ConvOptions& options) {
    cases.push_back({name, {input, kernel}, [options](X x) { return conv(x[0], x[1], options); }, -0.7, 0.7});
  };
  convolution("conv", {-2, -3, -3, 2}, {2, 2, 2, 2}, {});
  convolution("conv with strides and padding", {-1, -4, 3, 1}, {3, 2, 1, 2}, {2, Padding::same});
  convolution("conv with dilation", {-1, -4, 3, 1}, {2, 2, 1, 2}, {1, Padding::same, {2, 1}});
  convolution("conv in groups over one axis", {-2, -3, 4}, {2, 2, 4}, {});
  cases.push_back({"causal_conv", {{-2, -4, 1}, {3, 1, 2}}, [](X x) { return causal_conv(x[0], x[1], {1, 2}); }});
  for (const Padding padding : {Padding::valid, Padding::same}) {
    cases.push_back({padding == Padding::same ? "conv_transpose with padding" : "conv_transpose",
                     {{-1, -2, -2, 2}, {2, 3, 1, 2}},
                     [=](X x) {
                       return conv_transpose(x[0], x[1], {2, padding, {0, 1}});
                     },
                     -0.7,
                     0.7});
  }
  cases.push_back({"resize", {{-1, -4, -2, 2}}, [](X x) {
                     return record(prim::Resize{{{2, 3}, "pad", "bicubic"}}, x);
                   }});
  cases.push_back({"warp", {{1, -3, -2, 2}}, [](X x) {
                     const Tensor transforms = tensor({{0.9, 0.2, -0.4, -0.3, 1.1, 0.6}}, x[0].dtype());
                     return record(prim::Warp{{}, {x[0].shape()[1], 3}, 0.5}, {x[0], transforms});
                   }});
  for (const PoolOptions& options : {PoolOptions{}, PoolOptions{{3, 2}, {2, 1}, Padding::same}}) {
    const std::string kind = options.padding == Padding::same ? " with overlap and padding" : "";
    // max_pool_select first appears in a second derivative.
    cases.push_back({"max_pool" + kind, {{-1, -5, 3, 2}}, [=](X x) { return max_pool(x[0], options); }, -2, 2, 3});
    cases.push_back({"average_pool" + kind, {{-1, -5, 3, 2}}, [=](X x) { return average_pool(x[0], options); }});
  }
}

void add_networks(Cases& cases) {
  const auto product = [](X x) { return matmul(x[0], x[1]); };
  const auto normalized = [](X x) {
    const auto [output, mean, variance] = batch_norm(x[0], x[1], x[2], 0.1);
    return Tensors{output, mean, variance};
  };
  cases.insert(
      cases.end(),
      {{"matmul", {{-2, -3}, {-3, 4}}, product, -1, 1, 3},
       {"matmul of a batch and a matrix", {{-2, -2, 3}, {3, 2}}, product, -1, 1},
       {"matmul of batches", {{-2, 2, 3}, {-2, 3, 1}}, product, -1, 1},
       {"batch_norm", {{-4, 2}, {2}, {2}}, [](X x) { return batch_norm(x[0], x[1], x[2], 0.1).output; }},
       {"batch_norm with its statistics", {{-2, -2, 2, 2}, {2}, {2}}, normalized},
       {"batch_norm's variance alone", {{-4, 2}, {2}, {2}}, [=](X x) { return normalized(x)[2]; }},
       {"softmax", {{-2, 3}}, [](X x) { return softmax(x[0]); }},
       {"softmax over the first axis", {{-3, 2}}, [](X x) { return softmax(x[0], 0); }},
       {"log_softmax", {{-2, 3}}, [](X x) { return log_softmax(x[0]); }},
       {"softmax_cross_entropy", {{-2, 3}, {-2, 3}}, [](X x) { return softmax_cross_entropy(x[0], x[1]); }, 0.1, 1},
       {"sparse_softmax_cross_entropy",
        {{-3, 3}},
        [](X x) { return sparse_softmax_cross_entropy(x[0], alternating(x[0])); }},
       {"projected_cross_entropy",
        {{-3, 2}, {3, 2}, {3}},
        [](X x) {
          const Tensor labels = alternating(x[0]);
          return Tensors{by_name("projected_cross_entropy", {x[0], equal(labels, 0), labels + 1, x[1], x[2]},
                                 {{"transposed", true}, {"has_bias", true}})[0]};
        }},
       {"projected_cross_entropy with scales",
        {{-3, 2}, {2, 3}, {3}},
        [](X x) {
          const Tensor labels = alternating(x[0]);
          return Tensors{
              by_name("projected_cross_entropy", {x[0], labels < 2, labels, x[1], x[2]}, {{"has_scales", true}})[0]};
        }},
       {"sgd_step", {{3}, {3}, {}}, [](X x) { return by_name("sgd_step", x); }},
       {"momentum_step",
        {{3}, {3}, {}, {3}},
        [](X x) {
          return by_name("momentum_step", x, {{"momentum", 0.9}, {"nesterov", true}});
        }},
       {"adam_step",
        {{3}, {3}, {}, {3}, {3}},
        [](X x) {
          return by_name("adam_step", x, {{"beta_1", 0.8}, {"beta_2", 0.9}});
        },
        0.5}});
}

void add_transformer_parts(Cases& cases) {
  const auto attention = [&](const char* name, const std::vector<Ints>& shapes,
                             const DotProductAttentionOptions& options) {
    cases.push_back({name, shapes, [options](X x) { return dot_product_attention(x[0], x[1], x[2], options); }, -1, 1});
  };
  // The second query sees no key.
  const Tensors masks = {tensor({{1}, {0}, {1}}, DType::boolean), tensor({1, 1, 0}, DType::boolean)};
  attention("attention", {{-2, -2, 1, 2}, {-2, -3, 1, 2}, {-2, -3, 1, 1}}, {});
  attention("causal attention with shared heads", {{-1, -3, 4, 1}, {-1, -3, 2, 1}, {-1, -3, 2, 2}},
            {.is_causal = true, .window = 2});
  attention("masked attention", {{-1, 3, 1, 2}, {-1, 3, 1, 2}, {-1, 3, 1, 2}}, {.masks = masks});
  attention("masked attention with zeros", {{-1, 3, 1, 2}, {-1, 3, 1, 2}, {-1, 3, 1, 2}},
            {.masks = masks, .zeroes_blind_queries = true});
  cases.push_back(
      {"attention with dropout", {{-2, 3, 2, 2}, {-2, 3, 1, 2}, {-2, 3, 1, 2}}, [masks](X x) {
         const Tensor mask = reshape(masks[1], {1, 1, 1, 3});
         return by_name("attention", {x[0], x[1], x[2], mask, tensor({7, 0}, DType::int64)}, {{"dropout", 0.4}});
       }});
  cases.push_back({"layer_norm", {{-2, 2, 3}, {3}, {3}}, [](X x) { return layer_norm(x[0], x[1], x[2], 0.1); }});
  cases.push_back({"rms_norm", {{-2, 3}, {3}}, [](X x) { return rms_norm(x[0], x[1], 0.1); }});
  cases.push_back(
      {"einsum", {{-2, -3, -2, 2}, {2, -2, 2}}, [](X x) { return einsum("...bd,dbe->e...b", x[0], x[1]); }});
}

}  // namespace

Tensors GradientCase::inputs() const {
  Tensors all;
  for (const Ints& lengths : shapes) {
    Shape shape;
    for (const int64_t length : lengths) shape.emplace_back(std::abs(length));
    all.push_back(seeded(shape, all.size(), low, high, DType::float64));
  }
  return all;
}

Specs GradientCase::signature() const {
  Specs all;
  for (const Ints& lengths : shapes) {
    Shape shape;
    for (const int64_t length : lengths) shape.push_back(length < 0 ? unknown : Dim(length));
    all.push_back({shape, DType::float64});
  }
  return all;
}

const Cases& gradient_cases() {
  static const Cases all = [] {
    Cases cases;
    for (const auto add : {add_elementwise, add_arranging, add_reductions, add_windows, add_networks,
                           add_transformer_parts, add_composed_cases, add_control_cases})
      add(cases);
    return cases;
  }();
  return all;
}

const std::vector<std::string>& ops_without_gradient() {
  static const std::vector<std::string> names = {"arange",      "argmax", "equal",      "floor",
                                                 "hash_bucket", "less",   "less_equal", "random_uniform",
                                                 "set_rows",    "sign",   "size",       "stop_gradient"};
  return names;
}

}  // namespace lamina::test
