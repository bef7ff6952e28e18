#pragma once

#include <lamina/layers/transformer.h>

namespace lamina::detail {

/// A layer, or several calls.
using BlockStep = std::function<Tensor(const Tensor&)>;

/// The residual connection and the normalization around a block's attention or its feed-forward part.
struct BlockResidual {
  Tensor operator()(const Tensor& x, const BlockStep& part) const;

  bool normalizes_first = false;
  /// Follow the part's result, in this order. At first that is only any dropout.
  std::vector<BlockStep> steps;
  Layer sum, norm;
};
/// Those around the attention and the feed-forward part of the block `name`. The second's result is named NAME_output.
std::pair<BlockResidual, BlockResidual> block_residuals(const std::string& name, bool normalizes_first, double dropout,
                                                        const std::function<Layer(const std::string&)>& make_sum,
                                                        const std::function<Layer(const std::string&)>& make_norm);

/// The layers of one transformer block, whose names begin with that in the options. TransformerEncoder calls them in a
/// model of their own, and a pretrained model among its others. A member may be replaced or emptied before the call.
struct EncoderBlock {
  EncoderBlock(const TransformerEncoderOptions& options, int64_t width);

  /// Its result is named NAME_output. `attention_mask` may be undefined.
  Tensor operator()(const Tensor& x, const Tensor& attention_mask = {}) const;

  Layer attention, up, down;
  /// Between `up` and `down`, for a function that no Dense has. It may be empty.
  BlockStep activation;
  BlockResidual around_attention, around_feed_forward;
};

/// A call of `ops.NAME`, which unlike lamina's own ops is sure to have a form in Keras's files.
Tensor keras_op(const std::string& op, const std::string& name, const Tensors& inputs,
                const std::vector<Config::Entry>& arguments = {});

/// ConvNeXt's layers in Keras: a learned factor for each channel, and dropout of whole rows.
Layer layer_scale(int64_t channels, const std::string& name);
Layer stochastic_depth(double rate, const std::string& name);

/// 0, 1, 2, … for each row of `steps`, which is (batch, steps).
Tensor positions_of(const Tensor& steps, const std::string& name);

}  // namespace lamina::detail
