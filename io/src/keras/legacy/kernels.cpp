// Kernels that Keras 2 stored in the layout of the library that ran them.

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/ops.h>

#include <algorithm>

#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

/// "conv/kernel:0" is "kernel".
std::string own_name(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  return name.substr(0, name.find(':'));
}

/// 4 if a CuDNNLSTM's kernel, recurrent kernel and bias begin at `first`, 3 for a CuDNNGRU's, and else 0. Only those
/// have two biases for each gate in one vector.
int64_t cudnn_gates(const Tensors& values, size_t first) {
  if (first + 3 > values.size() || values[first].rank() != 2 || values[first + 1].rank() != 2) return 0;
  const int64_t units = values[first + 1].shape()[0], width = values[first + 1].shape()[1];
  const bool fits = values[first].shape()[1] == width && values[first + 2].shape() == Shape{2 * width};
  return fits && units > 0 && (width == 3 * units || width == 4 * units) ? width / units : 0;
}

bool starts_cudnn_layer(const LegacyLayer& layer, size_t first) {
  return cudnn_gates(layer.values, first) > 0 &&
         own_name(layer.weight_names[first + 1]).starts_with("recurrent_kernel");
}

/// cuDNN takes the numbers of a gate's matrix, in row-major order, for a matrix of shape (units, inputs).
Tensor from_cudnn_kernel(const Tensor& kernel, int64_t gates) {
  const int64_t inputs = kernel.shape()[0], units = kernel.shape()[1] / gates;
  const Tensor by_gate = ops::moveaxis(ops::reshape(kernel, {inputs, gates, units}), 1, 0);
  return ops::reshape(ops::moveaxis(ops::reshape(by_gate, {gates, units, inputs}), 2, 0), kernel.shape());
}

/// An LSTM adds its two biases. They get the same gradients, so their slots are alike.
void convert_cudnn_layer(Tensors& values, size_t first, bool are_slots) {
  const int64_t gates = cudnn_gates(values, first);
  for (const size_t i : {first, first + 1}) values[i] = from_cudnn_kernel(values[i], gates);
  Tensor& bias = values[first + 2];
  bias = ops::reshape(bias, {2, -1});
  if (gates == 4) bias = are_slots ? ops::mean(bias, {.axis = 0}) : ops::sum(bias, {.axis = 0});
}

/// Theano convolves where all others correlate. Keras itself flipped the depthwise kernels that it gave to Theano.
bool is_theano_kernel(const LegacyLayer& layer, size_t index) {
  if (layer.values[index].rank() < 3) return false;
  const std::string name = own_name(layer.weight_names[index]);
  require(
      !name.starts_with("param_"),
      "the layer '{}' was trained with Theano, whose kernels are flipped, and the file does not say whether '{}' is "
      "one. Load it in Keras 2 on TensorFlow, and save it again.",
      layer.name, name);
  return name.starts_with("kernel") || name.starts_with("recurrent_kernel");
}

Tensor flipped(Tensor kernel) {
  for (int axis = 0; axis < kernel.rank() - 2; ++axis) {
    const int64_t length = kernel.shape()[axis];
    Tensors taps;
    for (int64_t tap = length; tap > 0; --tap)
      taps.push_back(ops::slice(kernel, {.axis = axis, .start = tap - 1, .stop = tap}));
    if (length > 1) kernel = ops::concatenate(taps, axis);
  }
  return kernel;
}

}  // namespace

bool has_foreign_kernels(const std::vector<LegacyLayer>& layers, const KerasRelease& release) {
  return release.backend == "theano" || std::ranges::any_of(layers, [](const LegacyLayer& layer) {
           for (size_t i = 0; i < layer.values.size(); ++i) {
             if (starts_cudnn_layer(layer, i)) return true;
           }
           return false;
         });
}

void convert_kernels(std::vector<LegacyLayer>& layers, Tensors& slots, const KerasRelease& release) {
  const detail::EagerScope outside_traces;
  std::vector<Shape> flipped_shapes;
  for (LegacyLayer& layer : layers) {
    for (size_t i = 0; i < layer.values.size(); ++i) {
      if (starts_cudnn_layer(layer, i)) convert_cudnn_layer(layer.values, i, false);
      if (release.backend != "theano" || !is_theano_kernel(layer, i)) continue;
      layer.values[i] = flipped(layer.values[i]);
      flipped_shapes.push_back(layer.values[i].shape());
    }
  }
  // The slots of those releases have no names of use, but follow each other as their weights do.
  for (size_t i = 0; i < slots.size(); ++i) {
    if (cudnn_gates(slots, i) > 0) convert_cudnn_layer(slots, i, true);
    if (std::ranges::count(flipped_shapes, slots[i].shape()) > 0) slots[i] = flipped(slots[i]);
  }
}

}  // namespace lamina::io
