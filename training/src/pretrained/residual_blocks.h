#pragma once

// What ResNet's forms in Transformers and in timm share. Padding, epsilon and momentum are PyTorch's.

#include "pretrained/family.h"

namespace lamina::detail {

/// A convolution without a bias, and the BatchNormalization after it.
struct NormalizedConv {
  /// Their modules in the checkpoint.
  std::string conv, norm;
  int filters, kernel_size = 1, stride = 1, groups = 1;
};

struct ResidualBlock {
  std::vector<NormalizedConv> convs;
  /// The modules of the shortcut, which it has only if the block changes the shape.
  std::string shortcut_conv, shortcut_norm;
  /// The shortcut averages in the place of a stride.
  bool averages_shortcut = false;
};

/// Adds a ResNet's layers one after the other.
class ResidualChain {
 public:
  /// `activation` follows the stem and each block. Inside a block, Transformers has a ReLU whatever it is.
  ResidualChain(Assembly& net, Tensor pixels, std::string activation);

  /// The convolutions, each with its activation, and then the max pool.
  void add_stem(const std::vector<NormalizedConv>& convs);
  /// Both numbers count from 0.
  void add_block(int stage, int index, const ResidualBlock& block);
  /// The last feature map, and its mean.
  Encoded finish(const Tensor& input) const;

 private:
  Tensor convolved(const Tensor& x, const NormalizedConv& unit, const std::string& name) const;
  Tensor activated(const Tensor& x, const std::string& name) const;

  Assembly& net_;
  Tensor x_;
  std::string activation_;
};

/// A list of at most 16 numbers from 1 to `most`, one for each stage. `settings` may lack it.
std::vector<int> per_stage(const Config& settings, const char* key, std::vector<int> fallback, int most);

}  // namespace lamina::detail
