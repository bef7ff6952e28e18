// For `same`, Theano pads a convolution with half of its window on both sides. A pooling gets its window less 1, or
// less 2 where that is odd. TensorFlow pads only as much as the strides need, with the larger part at the end.

#include "run/saving/theano_padding.h"

#include <lamina/layers/internal/core.h>

namespace lamina::detail {
namespace {

int64_t along_axis(const Config& arguments, const char* key, size_t axis, int64_t otherwise) {
  const Config* given = arguments.find(key);
  if (given == nullptr || given->is_null()) return otherwise;
  const std::vector<Config> items = given->one_or_more();
  return items.at(std::min(axis, items.size() - 1)).as_integer();
}

/// `input` is the shape of the layer's input, or empty where that is not known.
bool pads_as_theano(const Layer& layer, const Shape& input) {
  if (layer.class_name().find("Conv") == std::string::npos && layer.class_name().find("Pooling") == std::string::npos)
    return true;
  const Config arguments = layer.config().arguments();
  const bool is_pooling = arguments.find("pool_size") != nullptr;
  const char* window_key = is_pooling ? "pool_size" : "kernel_size";
  if (arguments.find(window_key) == nullptr || arguments.find("padding") == nullptr ||
      arguments.at("padding") != "same")
    return true;
  const size_t axes = arguments.at(window_key).one_or_more().size();
  const Config* format = arguments.find("data_format");
  const size_t after = format != nullptr && *format == "channels_first" ? 0 : 1;
  const bool is_transposed = layer.class_name().ends_with("Transpose");
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t size = along_axis(arguments, window_key, axis, 1);
    const int64_t window = (size - 1) * along_axis(arguments, "dilation_rate", axis, 1) + 1;
    const int64_t stride = along_axis(arguments, "strides", axis, is_pooling ? size : 1);
    const int64_t theano = is_pooling ? size - (size > 2 && size % 2 == 1 ? 2 : 1) : window / 2;
    const Dim length = input.size() >= axes + 2 ? input[input.size() - after - axes + axis] : unknown;
    // What the last window covers of the input. Where the length is open, the worst case counts.
    const int64_t covered = length.known() && !is_transposed ? (length - 1) % stride + 1 : stride;
    if (std::max<int64_t>(window - covered, 0) / 2 != theano) return false;
  }
  return true;
}

void check_padding(const Layer& layer, const Shape& input) {
  require(pads_as_theano(layer, input),
          "{} '{}' was trained with Theano, which puts the padding 'same' elsewhere for this window and these strides. "
          "Build the model with that padding as a layer of its own, and load the weights into it.",
          layer.class_name(), layer.name());
  for (const Layer& inner : layer.layers()) check_padding(inner, input);
}

}  // namespace

void refuse_theano_padding(const Network& model) {
  const std::vector<CallSummary> calls = calls_of(model);
  for (const CallSummary& call : calls) {
    if (call.nested) {
      refuse_theano_padding(*call.nested);
    } else if (call.layer) {
      check_padding(*call.layer, call.sources.empty() ? Shape() : calls[call.sources[0]].outputs.at(0).shape);
    }
  }
}

}  // namespace lamina::detail
