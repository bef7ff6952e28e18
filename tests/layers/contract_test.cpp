// What every built-in layer and initializer must do.

#include <lamina/graph/device.h>
#include <lamina/io/yaml.h>
#include <lamina/training/model.h>

#include <cmath>
#include <set>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "built_in/built_in.h"

namespace lamina::test {
namespace {

/// Shapes leave out the batch axis.
struct LayerCase {
  std::string yaml;
  std::vector<Shape> inputs;
  Shape output;
  int64_t params = 0;
};

const std::vector<LayerCase>& layer_cases() {
  static const std::vector<LayerCase> cases = {
      {"Activation: {activation: tanh}", {{3}}, {3}},
      {"ActivityRegularization: {l1: 0.1}", {{3}}, {3}},
      {"Add", {{2, 3}, {3}, {2, 1}}, {2, 3}},
      {"AdditiveAttention: {dropout: 0.1}", {{2, 3}, {4, 5}, {4, 3}}, {2, 5}, 3},
      {"AlphaDropout: {rate: 0.25}", {{3}}, {3}},
      {"Attention: {use_scale: true}", {{2, 3}, {4, 3}}, {2, 3}, 1},
      {"Average", {{2, 3}, {3}}, {2, 3}},
      {"AveragePooling1D: {pool_size: 3, strides: 2}", {{7, 2}}, {3, 2}},
      {"AveragePooling2D: {pool_size: [2, 3], padding: same}", {{5, 7, 2}}, {3, 3, 2}},
      {"AveragePooling3D: {pool_size: [1, 2, 3], data_format: channels_first}", {{2, 3, 4, 6}}, {2, 3, 2, 2}},
      {"BatchNormalization: {momentum: 0.5, epsilon: 0.1}", {{4, 3}}, {4, 3}, 12},
      {"BatchNormalization: {axis: 1, scale: false}", {{4, 3}}, {4, 3}, 12},
      {"CenterCrop: {height: 2, width: 3}", {{5, 4, 2}}, {2, 3, 2}},
      {"Concatenate: {axis: 1}", {{2, 3}, {4, 3}}, {6, 3}},
      {"Conv1D: {filters: 2, kernel_size: 3, padding: causal, dilation_rate: 2}", {{5, 3}}, {5, 2}, 20},
      {"Conv1DTranspose: {filters: 2, kernel_size: 4, strides: 3, padding: same, output_padding: 0}",
       {{3, 1}},
       {6, 2},
       10},
      {"Conv2D: {filters: 4, kernel_size: [3, 2], strides: 2, activation: relu}", {{7, 6, 3}}, {3, 3, 4}, 76},
      {"Conv2D: {filters: 4, kernel_size: 3, dilation_rate: 2, groups: 2, padding: same, use_bias: false}",
       {{5, 5, 2}},
       {5, 5, 4},
       36},
      {"Conv2DTranspose: {filters: 2, kernel_size: [3, 1], strides: 2, data_format: channels_first}",
       {{3, 2, 4}},
       {2, 5, 8},
       20},
      {"Conv3D: {filters: 2, kernel_size: 2, kernel_regularizer: l2, bias_constraint: non_neg}",
       {{3, 4, 2, 1}},
       {2, 3, 1, 2},
       18},
      {"Conv3DTranspose: {filters: 1, kernel_size: 2, strides: [2, 1, 1], padding: same}",
       {{2, 3, 2, 2}},
       {4, 3, 2, 1},
       17},
      {"Cropping1D", {{5, 2}}, {3, 2}},
      {"Cropping2D: {cropping: [1, [0, 2]], data_format: channels_first}", {{2, 4, 5}}, {2, 2, 3}},
      {"Cropping3D", {{3, 4, 5, 2}}, {1, 2, 3, 2}},
      {"Dense: {units: 5, activation: softmax, kernel_initializer: {HeNormal: {seed: 3}}}", {{3}}, {5}, 20},
      {"Dense: {units: 2, use_bias: false, trainable: false}", {{4, 3}}, {4, 2}, 6},
      {"Dot: {axes: [1, 2], normalize: true}", {{3, 2}, {4, 3}}, {2, 4}},
      {"DepthwiseConv1D: {kernel_size: 2, depth_multiplier: 3, data_format: channels_first}", {{2, 5}}, {6, 4}, 18},
      {"DepthwiseConv2D: {kernel_size: 3, strides: 2, padding: same}", {{5, 4, 3}}, {3, 2, 3}, 30},
      {"Dropout: {rate: 0.25, noise_shape: [null, 1, 3], seed: 4}", {{2, 3}}, {2, 3}},
      {"ELU: {alpha: 0.5}", {{3}}, {3}},
      {"EinsumDense: {equation: 'abc,cde->abde', output_shape: [null, 2, 4], bias_axes: d}", {{5, 3}}, {5, 2, 4}, 26},
      {"Embedding: {input_dim: 4, output_dim: 2}", {{3}}, {3, 2}, 8},
      {"Flatten", {{2, 3, 4}}, {24}},
      {"Flatten", {Shape{}}, {1}},
      {"GaussianDropout: {rate: 0.25}", {{3}}, {3}},
      {"GaussianNoise: {stddev: 0.25}", {{3}}, {3}},
      {"GlobalAveragePooling1D: {data_format: channels_first}", {{3, 4}}, {3}},
      {"GlobalAveragePooling2D: {keepdims: true}", {{3, 4, 2}}, {1, 1, 2}},
      {"Bidirectional: {layer: {LSTM: {units: 2, return_sequences: true}}, merge_mode: sum}", {{4, 3}}, {4, 2}, 96},
      {"ConvLSTM1D: {filters: 2, kernel_size: 3, data_format: channels_first}", {{2, 3, 5}}, {2, 3}, 128},
      {"ConvLSTM2D: {filters: 1, kernel_size: 2, strides: 2, return_sequences: true, dropout: 0.5}",
       {{2, 4, 4, 1}},
       {2, 2, 2, 1},
       36},
      {"ConvLSTM3D: {filters: 1, kernel_size: 1, use_bias: false}", {{2, 2, 1, 2, 3}}, {2, 1, 2, 1}, 16},
      {"GRU: {units: 2, go_backwards: true}", {{4, 3}}, {2}, 42},
      {"LSTM: {units: 2, activation: relu, recurrent_dropout: 0.5}", {{4, 3}}, {2}, 48},
      {"RNN: {cell: {StackedRNNCells: {cells: [LSTMCell: {units: 2}, GRUCell: {units: 1}, SimpleRNNCell: {units: "
       "2}]}}}",
       {{4, 3}},
       {2},
       71},
      {"SimpleRNN: {units: 2, return_sequences: true}", {{4, 3}}, {4, 2}, 12},
      {"TimeDistributed: {layer: {Dense: {units: 2}}}", {{4, 3}}, {4, 2}, 8},
      {"GroupNormalization: {groups: 2}", {{3, 4}}, {3, 4}, 8},
      {"GroupQueryAttention: {head_dim: 2, num_query_heads: 2, num_key_value_heads: 1}", {{2, 3}, {4, 3}}, {2, 3}, 47},
      {"Identity", {{3}}, {3}},
      {"LayerNormalization: {axis: [1, 2]}", {{2, 3}}, {2, 3}, 12},
      {"LeakyReLU", {{3}}, {3}},
      {"Masking", {{2, 3}}, {2, 3}},
      {"Maximum", {{3}, {3}}, {3}},
      {"Minimum", {{3}, {3}}, {3}},
      {"MultiHeadAttention: {num_heads: 2, key_dim: 2, use_bias: false}", {{2, 3}, {4, 5}}, {2, 3}, 64},
      {"Multiply", {{2, 3}, {2, 1}}, {2, 3}},
      {"Normalization", {{2, 3}}, {2, 3}, 7},
      {"Normalization: {mean: [1, 2], variance: [3, 4]}", {{2}}, {2}},
      {"PReLU: {shared_axes: 1}", {{2, 3}}, {2, 3}, 3},
      {"Permute: {dims: [2, 1]}", {{2, 3}}, {3, 2}},
      {"RMSNormalization", {{2, 3}}, {2, 3}, 3},
      {"GlobalAveragePooling3D", {{2, 3, 4, 2}}, {2}},
      {"GlobalMaxPooling1D", {{3, 4}}, {4}},
      {"GlobalMaxPooling2D: {keepdims: true, data_format: channels_first}", {{3, 4, 2}}, {3, 1, 1}},
      {"GlobalMaxPooling3D", {{2, 3, 4, 2}}, {2}},
      {"MaxPooling1D: {padding: same}", {{5, 2}}, {3, 2}},
      {"MaxPooling2D: {pool_size: 3, strides: [1, 2]}", {{5, 7, 2}}, {3, 3, 2}},
      {"MaxPooling3D", {{4, 5, 2, 3}}, {2, 2, 1, 3}},
      {"RandomBrightness: {factor: 0.1, value_range: [-9, 9]}", {{3, 4, 2}}, {3, 4, 2}},
      {"RandomContrast: {factor: [0.1, 0.2], value_range: [-9, 9]}", {{3, 4, 2}}, {3, 4, 2}},
      {"RandomCrop: {height: 2, width: 3}", {{5, 4, 2}}, {2, 3, 2}},
      {"RandomFlip: {mode: vertical, seed: 2}", {{3, 4, 2}}, {3, 4, 2}},
      {"RandomRotation: {factor: [0, 0.3], data_format: channels_first}", {{2, 3, 4}}, {2, 3, 4}},
      {"RandomTranslation: {height_factor: 0, width_factor: 0.3, fill_mode: wrap}", {{3, 4, 2}}, {3, 4, 2}},
      {"RandomZoom: {height_factor: 0.2}", {{3, 4, 2}}, {3, 4, 2}},
      {"ReLU: {max_value: 0.5, negative_slope: 0.1, threshold: 0.2}", {{6}}, {6}},
      {"RepeatVector: {n: 2}", {{3}}, {2, 3}},
      {"Rescaling: {scale: [1, 2, 3], offset: -1}", {{2, 3}}, {2, 3}},
      {"Reshape: {target_shape: [-1, 2]}", {{3, 4}}, {6, 2}},
      {"Resizing: {height: 3, width: 7, interpolation: bicubic, antialias: true}", {{5, 4, 2}}, {3, 7, 2}},
      {"SeparableConv1D: {filters: 2, kernel_size: 2, dilation_rate: 2, use_bias: false}", {{5, 3}}, {3, 2}, 12},
      {"SeparableConv2D: {filters: 3, kernel_size: 2, depth_multiplier: 2}", {{3, 4, 2}}, {2, 3, 3}, 31},
      {"Softmax: {axis: [1, 2]}", {{2, 3}}, {2, 3}},
      {"SpatialDropout1D: {rate: 0.25}", {{2, 3}}, {2, 3}},
      {"SpatialDropout2D: {rate: 0.25}", {{2, 2, 3}}, {2, 2, 3}},
      {"SpatialDropout3D: {rate: 0.25}", {{2, 2, 2, 3}}, {2, 2, 2, 3}},
      {"SpectralNormalization: {layer: {Dense: {units: 2}}}", {{3}}, {2}, 10},
      {"Subtract", {{3}, {3}}, {3}},
      {"UnitNormalization", {{3}}, {3}},
      {"UpSampling1D: {size: 3}", {{2, 2}}, {6, 2}},
      {"UpSampling2D: {size: [1, 2], interpolation: bilinear, data_format: channels_first}", {{2, 3, 4}}, {2, 3, 8}},
      {"UpSampling3D", {{1, 2, 3, 2}}, {2, 4, 6, 2}},
      {"ZeroPadding1D: {padding: [0, 2]}", {{3, 2}}, {5, 2}},
      {"ZeroPadding2D", {{3, 4, 2}}, {5, 6, 2}},
      {"ZeroPadding3D: {padding: [0, 1, [2, 0]]}", {{1, 2, 3, 2}}, {1, 4, 5, 2}},
  };
  return cases;
}

Shape with_batch(Dim rows, Shape shape) {
  shape.insert(shape.begin(), rows);
  return shape;
}

Tensors batch_for(const LayerCase& each, int rows) {
  Tensors batch;
  for (const Shape& shape : each.inputs) batch.push_back(seeded(with_batch(rows, shape), batch.size()));
  return batch;
}

TEST_CASE("each built-in layer keeps the contract", "[layers]") {
  const LayerCase& each = GENERATE(from_range(layer_cases()));
  CAPTURE(each.yaml);
  const Config given = parse_yaml(each.yaml);
  const Layer layer = layer_registry().make(given);
  const Config arguments = layer.config().arguments();
  CHECK(to_text(layer_registry().make(layer.config()).config()) == to_text(layer.config()));

  Tensors inputs;
  for (const Shape& shape : each.inputs) inputs.push_back(Input({.shape = shape}));
  const Model model(inputs, layer(inputs));
  CHECK(to_text(model.outputs().at(0).shape()) == to_text(with_batch(unknown, each.output)));
  CHECK(layer.count_params() == each.params);
  CHECK(layer(batch_for(each, 1), {.training = true})[0].shape() == with_batch(1, each.output));
  for (const Variable& weight : layer.weights()) weight.assign(seeded(weight.shape(), 9, 0.1, 1));

  const Tensors batch = batch_for(each, 5);
  const Tensors predicted = model.predict(batch, {.batch_size = 3});
  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  CHECK(loaded.get_layer(layer.name()).config().arguments() == arguments);
  CHECK(mismatch(loaded.predict(batch, {.batch_size = 3}), predicted) == "");

  const DeviceScope device("reference");
  CHECK(mismatch(predicted, layer(batch), 1e-5) == "");
}

/// Keras's other name for a pool or a convolution.
std::string spatial_alias(std::string name) {
  for (const auto& [part, alias] : {std::pair<std::string, std::string>{"AveragePooling", "AvgPool"},
                                    {"MaxPooling", "MaxPool"},
                                    {"Conv", "Convolution"}}) {
    if (const size_t at = name.find(part); at != std::string::npos) name.replace(at, part.size(), alias);
  }
  return name;
}

TEST_CASE("the contract covers every built-in layer", "[layers]") {
  std::set<std::string> covered;
  // These are in the case of RNN.
  covered.insert({"GRUCell", "LSTMCell", "SimpleRNNCell", "StackedRNNCells"});
  for (const LayerCase& each : layer_cases()) covered.insert(parse_yaml(each.yaml).class_name());
  for (const std::string& name : std::set(covered)) covered.insert(spatial_alias(name));
  // Other tests add their own classes to the process's registry.
  const Registry<Layer> built_in("layer", detail::add_built_in_layers);
  for (const std::string& name : built_in.names()) {
    CAPTURE(name);
    CHECK(covered.contains(name));
  }
}

Tensor initial(const std::string& yaml, const Shape& shape) {
  return Initializer::from_config(parse_yaml(yaml))(shape);
}

TEST_CASE("random initializers have Keras's spread and bounds", "[layers]") {
  struct Distribution {
    std::string yaml;
    double mean, stddev;
    /// How far from the mean values reach, in standard deviations; 0 if there is no bound.
    double reach;
  };
  // Cutting a normal distribution at two leaves it this standard deviation.
  constexpr double cut = 0.8796256610342398, truncated = 2 / cut, fan_in = 9 * 40, fan_out = 9 * 120;
  const double uniform = std::sqrt(3);
  set_random_seed(1);
  for (const auto& [yaml, mean, stddev, reach] :
       std::vector<Distribution>{{"glorot_uniform", 0, std::sqrt(2 / (fan_in + fan_out)), uniform},
                                 {"glorot_normal", 0, std::sqrt(2 / (fan_in + fan_out)), truncated},
                                 {"he_uniform", 0, std::sqrt(2 / fan_in), uniform},
                                 {"he_normal", 0, std::sqrt(2 / fan_in), truncated},
                                 {"lecun_uniform", 0, std::sqrt(1 / fan_in), uniform},
                                 {"lecun_normal", 0, std::sqrt(1 / fan_in), truncated},
                                 {"VarianceScaling: {scale: 3, mode: fan_out, distribution: untruncated_normal}", 0,
                                  std::sqrt(3 / fan_out), 0},
                                 {"random_normal", 0, 0.05, 0},
                                 {"TruncatedNormal: {mean: 1, stddev: 2}", 1, 2 * cut, truncated},
                                 {"RandomUniform: {minval: 1, maxval: 3}", 2, 1 / uniform, uniform}}) {
    CAPTURE(yaml);
    const Tensor z = (ops::cast(initial(yaml, {3, 3, 40, 120}), DType::float64) - mean) / stddev;
    // Five standard errors of 43,200 values are 0.024 for the mean, and at most 0.034 for the variance.
    CHECK(ops::mean(z).item<double>() == Approx(0).margin(0.024));
    CHECK(ops::var(z).item<double>() == Approx(1).margin(0.034));
    const auto furthest = ops::max(ops::abs(z)).item<double>();
    CHECK((reach == 0 ? furthest > 3.5 : furthest > 0.99 * reach && furthest < 1.00001 * reach));
  }
}

TEST_CASE("the other initializers give their exact values", "[layers]") {
  CHECK(mismatch(initial("zeros", {2}), tensor({0, 0})) == "");
  CHECK(mismatch(initial("ones", {2}), tensor({1, 1})) == "");
  CHECK(mismatch(initial("Constant: {value: 0.1}", {2}), tensor({0.1, 0.1})) == "");
  CHECK(mismatch(initial("Identity: {gain: 2}", {2, 3}), tensor({{2, 0, 0}, {0, 2, 0}})) == "");
  for (const Tensor& tall :
       {initial("Orthogonal: {gain: 2}", {5, 2}), ops::transpose(initial("Orthogonal: {gain: 2}", {2, 5}))})
    CHECK(mismatch(ops::matmul(ops::transpose(tall), tall), tensor({{4, 0}, {0, 4}}), 1e-5) == "");
}

TEST_CASE("an initializer repeats itself only with a seed of its own", "[layers]") {
  CHECK(mismatch(initial("HeNormal: {seed: 1}", {4, 4}), initial("HeNormal: {seed: 1}", {4, 4})) == "");
  CHECK(mismatch(initial("HeNormal", {4, 4}), initial("HeNormal", {4, 4})) != "");
}

}  // namespace
}  // namespace lamina::test
