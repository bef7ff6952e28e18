// Convolutions, pools and picture layers, where the conformance cases do not reach: open lengths, training, refusals.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/augmentation.h>
#include <lamina/layers/preprocessing.h>
#include <lamina/layers/resizing.h>

#include <set>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "compiler/kernel_registry.h"
#include "compiler/lower.h"
#include "keras/legacy/legacy.h"

namespace lamina::test {
namespace {

Layer make(const std::string& yaml) { return layer_registry().make(parse_yaml(yaml)); }
Tensor picture(const NestedValues& rows) { return ops::expand_dims(ops::expand_dims(tensor(rows), -1), 0); }
Tensor trained(const std::string& yaml, const Tensor& x) { return make(yaml)(x, {.training = true}); }
Tensor row_of(const Tensor& x, int64_t row) { return ops::slice(x, {.start = row, .stop = row + 1}); }

/// The outputs in training, and the gradients of the input.
Tensors forward_and_back(const Layer& layer, const Tensor& x) {
  const GradientTape tape;
  const Tensor y = layer(x, {.training = true});
  return {y, tape.gradient(ops::square(y), x)};
}

TEST_CASE("spatial layers compiled for any lengths agree with their eager selves, in both data formats", "[spatial]") {
  const std::string start = GENERATE(
      "Conv2DTranspose: {filters: 2, kernel_size: [4, 3], strides: 2, padding: same, kernel_initializer: {HeNormal: "
      "{seed: 1}}",
      "DepthwiseConv2D: {kernel_size: 2, depth_multiplier: 2, depthwise_initializer: {HeNormal: {seed: 1}}",
      "AdaptiveMaxPooling2D: {output_size: [3, 2]", "AdaptiveAveragePooling2D: {output_size: [2, 9]",
      "RandomPerspective: {factor: [1, 1], seed: 1", "RandAugment: {num_ops: 3, value_range: [-1, 1], seed: 1",
      "ZeroPadding2D: {padding: [[0, 1], [2, 3]]", "Cropping2D: {cropping: [[0, 1], [1, 0]]",
      "UpSampling2D: {size: [2, 3]", "UpSampling2D: {interpolation: bilinear",
      "Resizing: {height: 4, width: 3, pad_to_aspect_ratio: true", "CenterCrop: {height: 4, width: 4",
      "RandomCrop: {height: 4, width: 4, seed: 1", "RandomFlip: {seed: 1", "RandomRotation: {factor: 0.3, seed: 1",
      "RandomZoom: {height_factor: 0.3, seed: 1", "RandomTranslation: {height_factor: 0.3, width_factor: 0.2, seed: 1",
      "RandomContrast: {factor: 0.3, value_range: [-1, 1], seed: 1");
  CAPTURE(start);
  for (const Shape& shape : {Shape{2, 7, 5, 3}, Shape{3, 3, 6, 3}}) {
    const Tensor x = seeded(shape, 1);
    const Tensors expected = forward_and_back(make(start + "}"), x);
    const Layer layer = make(start + ", data_format: channels_first}");
    const auto compiled = function([&](const Tensor& input) { return forward_and_back(layer, input); },
                                   {.input_signature = Specs{{{unknown, 3, unknown, unknown}}}});
    const Tensors found = compiled(ops::moveaxis(x, -1, 1));
    CHECK(mismatch({ops::moveaxis(found[0], 1, -1), ops::moveaxis(found[1], 1, -1)}, expected, 1e-5) == "");
  }
}

TEST_CASE("no spatial layer falls from the cpu to the reference backend, forward or back", "[spatial]") {
  const Shape sequences = {2, 5, 3}, pictures = {2, 5, 4, 3}, volumes = {2, 3, 5, 4, 3};
  const std::string cpu = "cpu";
  for (const auto& [yaml, shape] : std::vector<std::pair<std::string, Shape>>{
           {"Conv1D: {filters: 2, kernel_size: 2, padding: causal, dilation_rate: 512}", sequences},
           {"Conv2D: {filters: 2, kernel_size: 2, padding: same, dilation_rate: 999}", pictures},
           {"Conv3D: {filters: 2, kernel_size: 2, data_format: channels_first}", volumes},
           {"Conv3DTranspose: {filters: 2, kernel_size: 3, strides: 2}", volumes},
           {"SeparableConv2D: {filters: 2, kernel_size: 3, depth_multiplier: 4}", pictures},
           {"MaxPooling3D", volumes},
           {"AveragePooling3D: {padding: same}", volumes},
           {"GlobalMaxPooling3D", volumes},
           {"ZeroPadding3D", volumes},
           {"Cropping3D", volumes},
           {"UpSampling3D", volumes},
           {"Resizing: {height: 2, width: 9}", pictures},
           {"RandomFlip", pictures},
           {"RandomRotation: {factor: 1}", pictures},
           {"RandomCrop: {height: 2, width: 2}", pictures},
           {"RandomContrast: {factor: 1}", pictures}}) {
    const Layer layer = make(yaml);
    const Specs inputs = {Spec{shape}};
    detail::Trace trace;
    const detail::Graph traced = trace.finish(forward_and_back(layer, trace.add_inputs(inputs)[0]));
    const detail::Graph lowered = detail::lower(traced, inputs, cpu, detail::rules_for(cpu));
    for (const detail::Node& node : lowered.nodes) {
      CAPTURE(yaml, node.op->name());
      if (!KernelTable("reference").find(node.op->name())) continue;
      CHECK(detail::plan_kernel({*node.op, specs_of(node.inputs), specs_of(node.outputs), cpu}).has_value());
    }
  }
}

TEST_CASE("random motions with a fixed factor move pixels as in Keras", "[spatial]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor square = picture({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}), line = picture({{1, 2, 3, 4}});
  const auto moved = [&](const std::string& rest) {
    return trained("RandomTranslation: {height_factor: 0, " + rest + "}", line);
  };
  const std::string half = "width_factor: [0.5, 0.5], fill_value: 9, fill_mode: ";
  CHECK(mismatch(moved(half + "reflect"), picture({{2, 1, 1, 2}})) == "");
  CHECK(mismatch(moved(half + "wrap"), picture({{3, 4, 1, 2}})) == "");
  CHECK(mismatch(moved(half + "nearest"), picture({{1, 1, 1, 2}})) == "");
  CHECK(mismatch(moved(half + "constant"), picture({{9, 9, 1, 2}})) == "");
  const std::string bit = "width_factor: [-0.0625, -0.0625], fill_mode: constant";
  CHECK(mismatch(moved(bit), picture({{1.25, 2.25, 3.25, 3}})) == "");
  CHECK(mismatch(moved(bit + ", interpolation: nearest"), line) == "");
  CHECK(mismatch(trained("RandomTranslation: {height_factor: [0.5, 0.5], width_factor: 0, fill_mode: constant}",
                         picture({{1, 2}, {3, 4}})),
                 picture({{0, 0}, {1, 2}})) == "");
  CHECK(mismatch(trained("RandomRotation: {factor: [0.25, 0.25]}", square), picture({{3, 6, 9}, {2, 5, 8}, {1, 4, 7}}),
                 1e-5) == "");
  CHECK(mismatch(trained("RandomZoom: {height_factor: [-0.5, -0.5]}", square),
                 picture({{3, 3.5, 4}, {4.5, 5, 5.5}, {6, 6.5, 7}})) == "");
  CHECK(mismatch(trained("RandomZoom: {height_factor: 0, width_factor: [1, 1], fill_mode: constant}", square),
                 picture({{0, 2, 0}, {0, 5, 0}, {0, 8, 0}})) == "");
  CHECK(mismatch(trained("RandomBrightness: {factor: [0.25, 0.25], value_range: [0, 4]}", line),
                 picture({{2, 3, 4, 4}})) == "");
}

TEST_CASE("RandomFlip flips about half of the pictures, along the axes of its mode", "[spatial]") {
  const Tensor one = picture({{1, 2}, {3, 4}});
  for (const auto& [mode, flipped] :
       std::vector<std::pair<std::string, Tensor>>{{"horizontal", picture({{2, 1}, {4, 3}})},
                                                   {"vertical", picture({{3, 4}, {1, 2}})},
                                                   {"horizontal_and_vertical", picture({{4, 3}, {2, 1}})}}) {
    const Tensor y = RandomFlip({.mode = mode, .seed = 3})(ops::broadcast_to(one, {400, 2, 2, 1}), {.training = true});
    int flips = 0;
    for (int row = 0; row < 400; ++row) {
      const bool is_flipped = mismatch(row_of(y, row), flipped).empty();
      REQUIRE((is_flipped || mismatch(row_of(y, row), one).empty()));
      flips += is_flipped;
    }
    // Five standard deviations.
    CHECK(flips == Approx(200).margin(50));
  }
}

TEST_CASE("each picture draws evenly from the interval, anew at each call and only in training", "[spatial]") {
  // In a ramp, the middle pixel of 21, or the one after it, tells the draw.
  const Tensor ramp = ops::broadcast_to(ops::reshape(ops::arange(21, DType::float32) - 10, {21, 1}), {2000, 1, 21, 1});
  struct Draw {
    std::string yaml;
    int64_t column;
    double low, high;
  };
  for (const auto& [yaml, column, low, high] :
       std::vector<Draw>{{"RandomTranslation: {height_factor: 0, width_factor: 0.2, seed: 1}", 10, -4.2, 4.2},
                         {"RandomZoom: {height_factor: [0.3, -0.1], seed: 2}", 11, 0.9, 1.3},
                         {"RandomContrast: {factor: [0.2, 0.5], value_range: [-20, 20], seed: 3}", 11, 0.8, 1.5},
                         {"RandomContrast: {factor: 0.5, value_range: [-20, 20], seed: 4}", 11, 1, 1.5},
                         {"RandomBrightness: {factor: 0.1, value_range: [-20, 20], seed: 5}", 10, -4, 4}}) {
    CAPTURE(yaml);
    const Layer layer = make(yaml);
    const auto step = function([&](const Tensor& x) { return layer(x, {.training = true}); });
    const Tensor y = step(ramp);
    const Tensor unit = (ops::slice(y, {.axis = 2, .start = column, .stop = column + 1}) - low) / (high - low);
    CHECK(ops::min(unit).item<double>() == Approx(0.005).margin(0.0051));
    CHECK(ops::max(unit).item<double>() == Approx(0.995).margin(0.0051));
    CHECK(ops::mean(unit).item<double>() == Approx(0.5).margin(0.033));
    CHECK(mismatch(step(ramp), y, 1e-3) != "");
    CHECK(mismatch(trained(yaml, ramp), y, 1e-5) == "");
    CHECK(mismatch(layer(ramp), ramp) == "");
  }
}

TEST_CASE("RandomCrop takes every window in training, and resizes the middle otherwise", "[spatial]") {
  const Tensor x = picture({{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}});
  const RandomCrop crop({.height = 2, .width = 2, .seed = 1});
  std::set<float> corners;
  for (int round = 0; round < 100; ++round) {
    const Tensor y = crop(x, {.training = true});
    const float corner = y.values<float>()[0];
    REQUIRE(mismatch(y - corner, picture({{0, 1}, {4, 5}})) == "");
    corners.insert(corner);
  }
  CHECK(corners == std::set<float>{0, 1, 2, 4, 5, 6});
  CHECK(mismatch(crop(x), picture({{1.25, 2.75}, {7.25, 8.75}})) == "");
}

TEST_CASE("Resizing averages areas, rounds integers and takes a single picture", "[spatial]") {
  const Resizing area({.height = 1, .width = 2, .interpolation = "area"});
  CHECK(mismatch(area(picture({{3, 6, 12}})), picture({{4, 10}}), 1e-6) == "");
  const Resizing halve({.height = 1, .width = 2});
  CHECK(mismatch(halve(ops::cast(picture({{0, 1, 1, 2}}), DType::int32)), picture({{0, 2}})) == "");
  CHECK(mismatch(halve(tensor({{{0}, {1}, {1}, {2}}})), tensor({{{0.5}, {1.5}}})) == "");
}

TEST_CASE("the nearest pixel on an edge is the one that Keras on TensorFlow takes", "[spatial]") {
  const Tensor x = ops::reshape(ops::arange(26, DType::float32), {1, 1, 26, 1});
  const Resizing nearest({.height = 1, .width = 11, .interpolation = "nearest"});
  CHECK(mismatch(nearest(x), picture({{1, 3, 5, 8, 10, 12, 15, 17, 20, 22, 24}})) == "");
}

TEST_CASE("Rescaling reaches channels that come first through nested lists", "[spatial]") {
  const Layer layer = make("Rescaling: {scale: [[2], [3]], offset: [0, 1]}");
  CHECK(mismatch(layer_registry().make(layer.config())(ops::ones({1, 2, 2})), tensor({{{2, 3}, {3, 4}}})) == "");
  CHECK_THROWS_WITH(make("Rescaling: {scale: [[2], 3]}"), Says("rows of one length, got shapes (1,) and ()"));
  CHECK_THROWS_WITH(make("Rescaling: {offset: 1}"), Says("needs the argument 'scale'"));
  CHECK_THROWS_WITH(make("Rescaling: {scale: 1, offset: null}"), Says("'offset' needs a number"));
  CHECK(mismatch(Rescaling({.scale = {2, 3}, .offset = 1})(ops::ones({1, 2})), tensor({{3, 4}})) == "");
}

TEST_CASE("GlobalAveragePooling1D leaves masked steps out, and ends the mask", "[spatial]") {
  const Tensor x = tensor({{{1}, {3}, {100}}, {{5}, {6}, {7}}}), mask = tensor({{1, 1, 0}, {0, 0, 1}}, DType::boolean);
  const Tensor y = make("GlobalAveragePooling1D")(make("Rescaling: {scale: 2}")(x.with_mask(mask)));
  CHECK(mismatch(y, tensor({{4}, {14}})) == "");
  CHECK_FALSE(y.mask().defined());
  const Layer first = make("GlobalAveragePooling1D: {data_format: channels_first}");
  CHECK(mismatch(first(ops::moveaxis(x, -1, 1), {.mask = mask}), tensor({{2}, {7}})) == "");
}

TEST_CASE("a single factor in a Keras 2 file keeps its meaning", "[spatial]") {
  const auto upgraded_factor = [](std::string class_name, double factor) {
    Config arguments = Config::map({{"name", "old"}, {"factor", factor}});
    io::upgrade_arguments(class_name, arguments);
    return layer_registry().make(Config::map({{class_name, arguments}})).config().arguments().at("factor");
  };
  CHECK(upgraded_factor("RandomContrast", 0.25) == Config::list({0.25, 0.25}));
  CHECK(upgraded_factor("RandomRotation", 30) == Config::list({-30, 30}));
}

TEST_CASE("spatial layers refuse bad arguments by name", "[spatial]") {
  for (const auto& [yaml, message] : std::vector<std::pair<std::string, std::string>>{
           {"Conv2D: {filters: 1, kernel_size: 1, padding: causal}", "only Conv1D"},
           {"Conv3D: {filters: 1, kernel_size: [1, 2]}", "Conv3D's 'kernel_size' needs 1 or 3 numbers"},
           {"Conv1DTranspose: {filters: 1, kernel_size: 1, output_padding: 1}", "'output_padding' must be less than"},
           {"MaxPooling1D: {data_format: channel_first}", "Did you mean 'channels_first'?"},
           {"MaxPooling3D: {padding: causal}", "MaxPooling3D's 'padding' cannot be"},
           {"ZeroPadding2D: {padding: [1, 2, 3]}", "'padding' needs one number, or 2 numbers or pairs"},
           {"Cropping1D: {cropping: [1, -1]}", "'cropping' must be at least 0"},
           {"UpSampling2D: {interpolation: cubic}", "UpSampling2D's 'interpolation' cannot be"},
           {"Resizing: {height: 1, width: 1, crop_to_aspect_ratio: true, pad_to_aspect_ratio: true}", "not both"},
           {"RandomRotation: {factor: 30}", "'factor' must be at least -1 and at most 1"},
           {"RandomRotation", "needs the argument 'factor'"},
           {"RandomZoom: {height_factor: [0, 0.1, 0.2]}", "one number or two"},
           {"RandomZoom: {height_factor: -1}", "must be more than -1"},
           {"RandomFlip: {bounding_box_format: xyxy}", "'bounding_box_format' is not supported"}}) {
    CHECK_THROWS_WITH(make(yaml), Says(message));
  }
  CHECK_THROWS_WITH(Cropping2D({.cropping = {0, 1}})(ops::ones({1, 3, 2, 1})), Says("leaves nothing of axis 2"));
  CHECK_THROWS_WITH(ZeroPadding3D()(ops::ones({1, 3, 2, 1})), Says("3 space axes"));
}

}  // namespace
}  // namespace lamina::test
