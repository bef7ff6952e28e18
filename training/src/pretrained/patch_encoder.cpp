#include "pretrained/patch_encoder.h"

#include <lamina/io/internal/pictures.h>
#include <lamina/layers/attention.h>
#include <lamina/layers/convolution.h>
#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>
#include <lamina/layers/reshaping.h>

#include <algorithm>
#include <cmath>

#include "pretrained/picture_processor.h"

namespace lamina::detail {
namespace {

/// The patches along one side. A matrix for resizing the positions has the square of this many numbers.
constexpr int64_t most_patches_a_side = 256;

std::vector<int> sides_in(const Assembly& net, const char* key, int fallback) {
  const Config* given = net.config().find(key);
  return height_and_width(given != nullptr && !given->is_null() ? *given : Config(fallback), key);
}

/// The (outputs, inputs) matrix of PyTorch's bicubic `interpolate` along one axis. With antialiasing that is Pillow's
/// filter. Without, it is a steeper cubic over four places, which repeats the edges.
Tensor bicubic_matrix(int64_t inputs, int64_t outputs, bool antialiases) {
  std::vector<float> matrix(outputs * inputs);
  for (int64_t place = 0; place < outputs; ++place) {
    float* row = &matrix[place * inputs];
    if (antialiases) {
      const io::FilterTaps taps = io::filter_taps(io::ResampleFilter::bicubic, inputs, outputs, place);
      std::ranges::transform(taps.weights, row + taps.first, [](double weight) { return static_cast<float>(weight); });
      continue;
    }
    const double centre =
        (static_cast<double>(place) + 0.5) * static_cast<double>(inputs) / static_cast<double>(outputs) - 0.5;
    const auto before = static_cast<int64_t>(std::floor(centre));
    for (int64_t tap = before - 1; tap <= before + 2; ++tap) {
      row[std::clamp<int64_t>(tap, 0, inputs - 1)] +=
          static_cast<float>(io::keys_cubic(static_cast<double>(tap) - centre, -0.75));
    }
  }
  return tensor(matrix, {outputs, inputs});
}

Tensor joined_tokens(const Tensors& parts, const std::string& name) {
  return Concatenate({.axis = 1, .name = name})(parts);
}

}  // namespace

PatchEncoder::PatchEncoder(Assembly& net, const char* usual_processor, const PatchOptions& options)
    : net_(net),
      width_(net.size("hidden_size", 768, 1 << 14)),
      epsilon_(net.option("layer_norm_eps", options.epsilon)) {
  const Pixels pixels = transformers_pixels(net, usual_processor);
  input_ = pixels.input;
  const Tensor corner = keras_op("GetItem", "corner", {input_}, {{"key", Config::list({Config::map(), 0, 0, 0})}});
  zeros_ = keras_op("ZerosLike", "zeros", {corner}, {{"dtype", "int32"}});

  const std::vector<int> patch = sides_in(net, "patch_size", options.patch_size);
  require(input_.shape()[1] >= patch[0] && input_.shape()[2] >= patch[1],
          "pictures of {} by {} pixels are smaller than one of its patches of {} by {}.", input_.shape()[1],
          input_.shape()[2], patch[0], patch[1]);
  const Conv2D projection(
      {.filters = width_, .kernel_size = {patch[0], patch[1]}, .strides = {patch[0], patch[1]}, .name = "patch_grid"});
  const Tensor grid = net.add(projection, "embeddings.patch_embeddings.projection", pixels.scaled);
  const Shape sides = {grid.shape()[1], grid.shape()[2]};
  const Tensor patches = Reshape({.target_shape = {sides.elements(), width_}, .name = "patches"})(grid);
  const Tensor first = learned_tokens("class_token", "embeddings.cls_token", {1, 1, width_});
  x_ = Add({.name = "embeddings"})(
      {joined_tokens({first, patches}, "with_class_token"), positions(patch, sides, options.antialiases)});
  if (options.registers > 0) {
    const Tensor registers = learned_tokens("registers", "embeddings.register_tokens", {1, options.registers, width_});
    x_ = joined_tokens({token_range(x_, "before_registers", 0, 1), registers, token_range(x_, "after_registers", 1)},
                       "with_registers");
  }
  x_ = with_dropout(x_, net.rate("hidden_dropout_prob", 0), "embeddings_dropout");
  net.keep("embeddings.mask_token");
}

Tensor PatchEncoder::learned_tokens(const std::string& name, const std::string& tensor_name,
                                    const Shape& stored) const {
  // Keras has no layer that is only a weight, but an Embedding of one row does as well.
  const int64_t count = stored.elements();
  const Embedding table({.input_dim = 1, .output_dim = static_cast<int>(count), .name = name});
  const Tensor row = table(zeros_);
  net_.bind(table, 0, tensor_name, {stored});
  return Reshape({.target_shape = {count / width_, width_}, .name = name + "_rows"})(row);
}

// The table keeps the checkpoint's size and is resized in each call, so that it trains and goes back as in
// Transformers.
Tensor PatchEncoder::positions(const std::vector<int>& patch, const Shape& grid, bool antialiases) const {
  const std::vector<int> size = sides_in(net_, "image_size", 224);
  const Shape stored = {size[0] / patch[0], size[1] / patch[1]};
  for (const int64_t side : {stored[0], stored[1], grid[0], grid[1]}) {
    require(side >= 1 && side <= most_patches_a_side,
            "a side of its pictures has {} patches, and 1 to {} are supported.", side, most_patches_a_side);
  }
  Tensor table = learned_tokens("positions", "embeddings.position_embeddings", {1, stored.elements() + 1, width_});
  if (stored == grid) return table;
  Tensor places = Reshape({.target_shape = {stored[0], stored[1], width_}, .name = "position_grid"})(
      token_range(table, "patch_positions", 1));
  places = keras_op("Einsum", "positions_resized_in_height", {bicubic_matrix(stored[0], grid[0], antialiases), places},
                    {{"subscripts", "hy,byxc->bhxc"}});
  places = keras_op("Einsum", "positions_resized_in_width", {bicubic_matrix(stored[1], grid[1], antialiases), places},
                    {{"subscripts", "wx,bhxc->bhwc"}});
  places = Reshape({.target_shape = {grid.elements(), width_}, .name = "resized_patch_positions"})(places);
  return joined_tokens({token_range(table, "class_position", 0, 1), places}, "resized_positions");
}

EncoderBlock PatchEncoder::block(int index, int intermediate_size) const {
  return net_.encoder_block({.intermediate_dim = intermediate_size,
                             .num_heads = net_.size("num_attention_heads", 12),
                             .dropout = net_.rate("hidden_dropout_prob", 0),
                             .attention_dropout = net_.rate("attention_probs_dropout_prob", 0),
                             .layer_norm_epsilon = epsilon_,
                             .normalize_first = true,
                             .name = format_text("block_{}", index)},
                            width_, "hidden_act");
}

void PatchEncoder::add(EncoderBlock block, int index, const PatchBlockNames& own) {
  const BlockNames names = {.prefix = format_text("encoder.layer.{}.", index),
                            .query = "attention.attention.query",
                            .key = "attention.attention.key",
                            .value = "attention.attention.value",
                            .attention_output = "attention.output.dense",
                            .attention_norm = own.attention_norm,
                            .up = own.up,
                            .down = own.down,
                            .norm = own.norm};
  if (!net_.option("qkv_bias", true)) {
    // MultiHeadAttention has all four biases or none, so that of the output is added after it.
    Config attention = block.attention.config();
    attention.find(attention.class_name())->set("use_bias", false);
    block.attention = Layer::from_config(attention);
    const std::string name = block.attention.name();
    const Tensor bias = learned_tokens(name + "_bias", names.prefix + names.attention_output + ".bias", {width_});
    block.around_attention.steps.insert(block.around_attention.steps.begin(), [=](const Tensor& y) -> Tensor {
      return Add({.name = name + "_with_bias"})({y, bias});
    });
  }
  x_ = net_.add(block, names, x_);
}

Encoded PatchEncoder::finish() const {
  const Tensor tokens = net_.add(LayerNormalization({.epsilon = epsilon_, .name = "tokens"}), "layernorm", x_);
  return {input_, tokens, first_token(tokens, "features")};
}

Tensor token_range(const Tensor& x, const std::string& name, int start, std::optional<int> stop) {
  const Config range = Config::map({{"start", start}, {"stop", write_value(stop)}});
  return keras_op("GetItem", name, {x}, {{"key", Config::list({Config::map(), range})}});
}

}  // namespace lamina::detail
