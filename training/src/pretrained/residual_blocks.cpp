#include "pretrained/residual_blocks.h"

#include <lamina/layers/activations.h>
#include <lamina/layers/convolution.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>
#include <lamina/layers/pooling.h>
#include <lamina/layers/resizing.h>

#include <algorithm>
#include <limits>

namespace lamina::detail {

ResidualChain::ResidualChain(Assembly& net, Tensor pixels, std::string activation)
    : net_(net), x_(std::move(pixels)), activation_(std::move(activation)) {}

Tensor ResidualChain::convolved(const Tensor& x, const NormalizedConv& unit, const std::string& name) const {
  // With a stride, `same` would put more zeros at the end than at the start.
  const bool pads_itself = unit.stride == 1;
  const int margin = pads_itself ? 0 : unit.kernel_size / 2;
  const Tensor padded = margin > 0 ? ZeroPadding2D({.padding = margin, .name = name + "_pad"})(x) : x;
  const Conv2D conv({.filters = unit.filters,
                     .kernel_size = unit.kernel_size,
                     .strides = unit.stride,
                     .padding = pads_itself ? "same" : "valid",
                     .groups = unit.groups,
                     .use_bias = false,
                     .name = name});
  // Keras's momentum is the share that stays, and PyTorch's 0.1 the share that is new.
  const BatchNormalization norm({.momentum = 0.9, .epsilon = 1e-5, .name = name + "_norm"});
  net_.keep(unit.norm + ".num_batches_tracked");
  return net_.add(norm, unit.norm, net_.add(conv, unit.conv, padded));
}

Tensor ResidualChain::activated(const Tensor& x, const std::string& name) const {
  return Activation({.activation = ActivationFunction::from_config(activation_), .name = name})(x);
}

void ResidualChain::add_stem(const std::vector<NormalizedConv>& convs) {
  for (size_t i = 0; i < convs.size(); ++i) {
    const std::string name = format_text("stem_conv{}", i + 1);
    x_ = activated(convolved(x_, convs[i], name), name + "_activation");
  }
  // PyTorch's padding never wins the pool. After a ReLU, zeros do as well.
  const Config none = Config::list({0, 0}), one = Config::list({1, 1});
  x_ = activation_ == "relu" ? Tensor(ZeroPadding2D({.padding = 1, .name = "stem_pool_pad"})(x_))
                             : keras_op("Pad", "stem_pool_pad", {x_},
                                        {{"pad_width", Config::list({none, one, one, none})},
                                         {"constant_values", double{std::numeric_limits<float>::lowest()}}});
  x_ = MaxPooling2D({.pool_size = 3, .strides = 2, .name = "stem_pool"})(x_);
}

void ResidualChain::add_block(int stage, int index, const ResidualBlock& block) {
  const std::string name = format_text("stage{}_block{}", stage + 1, index + 1);
  Tensor y = x_;
  int stride = 1;
  for (size_t i = 0; i < block.convs.size(); ++i) {
    const std::string own = format_text("{}_conv{}", name, i + 1);
    y = convolved(y, block.convs[i], own);
    if (i + 1 < block.convs.size()) y = Activation({.activation = "relu", .name = own + "_activation"})(y);
    stride *= block.convs[i].stride;
  }
  if (const int filters = block.convs.back().filters; stride > 1 || x_.shape().back() != filters) {
    if (block.averages_shortcut && stride > 1)
      x_ = AveragePooling2D(
          {.pool_size = std::exchange(stride, 1), .padding = "same", .name = name + "_shortcut_pool"})(x_);
    x_ = convolved(x_, {block.shortcut_conv, block.shortcut_norm, filters, 1, stride}, name + "_shortcut");
  }
  x_ = activated(Add({.name = name + "_sum"})({y, x_}), name + "_output");
}

Encoded ResidualChain::finish(const Tensor& input) const {
  const Tensor places = named_result(x_, "tokens");
  return {input, places, GlobalAveragePooling2D({.name = "features"})(places)};
}

std::vector<int> per_stage(const Config& settings, const char* key, std::vector<int> fallback, int most) {
  constexpr size_t most_stages = 16;
  const Config* given = settings.find(key);
  if (given == nullptr || given->is_null()) return fallback;
  read_value(*given, fallback);
  if (fallback.empty() || fallback.size() > most_stages || std::ranges::min(fallback) < 1 ||
      std::ranges::max(fallback) > most)
    refuse_at(given->where(), "'{}' needs 1 to {} numbers from 1 to {}, got {}.", key, most_stages, most, *given);
  return fallback;
}

}  // namespace lamina::detail
