#include "core/quantizable.h"

#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/graph/internal/sparse_rows.h>
#include <lamina/graph/internal/stored_products.h>
#include <lamina/graph/math_ops.h>

#include <algorithm>
#include <cmath>

#include "core/layer_state.h"
#include "core/lora.h"

namespace lamina::detail {
namespace {

/// It keeps the axes, with length 1.
Tensor largest_magnitude(const Tensor& x, const Ints& axes) {
  if (axes.empty()) return ops::abs(x);
  return ops::max(ops::abs(x), {.axis = axes, .keepdims = true});
}

Tensor int8_scale(const Tensor& x, const Ints& axes) {
  return prim::QuantizeRows::limit / (largest_magnitude(x, axes) + prim::QuantizeRows::epsilon);
}

/// Visits a few rows at a time, in `dtype`. Each op on a language model's whole table would take more memory than int8
/// saves.
void for_each_piece(const Tensor& kernel, DType dtype, const std::function<void(const Tensor&, int64_t start)>& visit) {
  constexpr int64_t piece_elements = 1 << 18;
  const int64_t rows = kernel.shape()[0];
  const int64_t step = std::max<int64_t>(piece_elements * rows / std::max<int64_t>(kernel.shape().elements(), 1), 1);
  for (int64_t start = 0; start < rows; start += step)
    visit(ops::cast(ops::slice(kernel, {.axis = 0, .start = start, .stop = std::min(start + step, rows)}), dtype),
          start);
}

/// `dtype` is that of the scales.
std::pair<Tensor, Tensor> int8_and_scale(const Tensor& kernel, const ScaleLayout& layout, DType dtype) {
  const Ints shared(layout.order.begin(), layout.order.begin() + layout.shared_axes);
  Tensors largest;
  for_each_piece(kernel, dtype,
                 [&](const Tensor& piece, int64_t /*start*/) { largest.push_back(largest_magnitude(piece, shared)); });
  const Tensor scale = int8_scale(ops::concatenate(largest, 0), shared);

  const Tensor values = allocate_tensor({kernel.shape(), DType::int8});
  auto* next = elements_of<int8_t>(values);
  for_each_piece(kernel, dtype, [&](const Tensor& piece, int64_t start) {
    Tensor own = scale;
    if (scale.shape()[0] != 1)
      own = ops::slice(scale, {.axis = 0, .start = start, .stop = start + int64_t{piece.shape()[0]}});
    const Tensor whole_numbers = ops::cast(ops::round(piece * own), DType::int8);
    next = std::ranges::copy(whole_numbers.values<int8_t>(), next).out;
  });
  return {values, ops::reshape(ops::transpose(scale, layout.order), layout.shape)};
}

Tensor dequantized(const Tensor& values, const Tensor& scale, const ScaleLayout& layout) {
  Shape ordered;
  Ints back(layout.order.size());
  for (const int64_t axis : layout.order) {
    back[axis] = ordered.rank();
    ordered.push_back(ordered.rank() < layout.shared_axes ? Dim(1) : values.shape()[axis]);
  }
  return ops::cast(values, scale.dtype()) / ops::transpose(ops::reshape(scale, ordered), back);
}

/// `depth` is the product of the lengths of its first axes, or of its last ones.
Tensor as_matrix(const Tensor& kernel, int64_t depth, bool is_transposed) {
  if (kernel.rank() == 2 && kernel.shape()[is_transposed ? 1 : 0] == depth) return kernel;
  const int64_t units = int64_t{kernel.shape().elements()} / depth;
  if (is_transposed) return ops::reshape(kernel, {units, depth});
  return ops::reshape(kernel, {depth, units});
}

}  // namespace

LayerState& Quantizable::own_state() const { return state_of(dynamic_cast<const LayerBase&>(*this)); }

const Quantizable::Kernel* Quantizable::find(const Variable& variable) const {
  const auto found = std::ranges::find_if(kernels_, [&](const Kernel& each) { return *each.values == variable; });
  return found != kernels_.end() ? &*found : nullptr;
}

void Quantizable::declare_kernel(Variable& kernel, ScaleLayout layout) {
  // A build that failed may have declared it before.
  std::erase_if(kernels_, [&](const Kernel& each) { return each.values == &kernel; });
  kernels_.push_back({&kernel, std::move(layout)});
  allow_narrow(kernel);
}

void Quantizable::declare_kernel(Variable& kernel, int unit_axis) {
  declare_kernel(kernel, {{1 - unit_axis, unit_axis}, 1, {kernel.shape()[unit_axis]}});
}

Variables Quantizable::kernels() const {
  Variables all;
  for (const Kernel& kernel : kernels_) all.push_back(*kernel.values);
  return all;
}

bool Quantizable::has_separate_adapter() const {
  const AdapterBody* adapter = dynamic_cast<const LoraHost&>(*this).adapter();
  return adapter != nullptr && !adapter->settings.is_in_config;
}

Quantization Quantizable::written_quantization() const {
  const bool is_in_keras = quantization() == Quantization::int8 ? is_int8_in_keras : is_int8_weights_in_keras;
  return is_in_keras && !has_separate_adapter() ? quantization() : Quantization::none;
}

void Quantizable::require_quantizable() const {
  require(!kernels_.empty(), "it has no weights to quantize yet. Call it once first.");
  require(own_state().dtype.precision() != Precision::float16,
          "int8 does not go with mixed_float16, whose range its sums would leave. Use mixed_bfloat16 or float32.");
  const EagerScope outside_traces;
  for (const Variable& kernel : kernels()) {
    for_each_piece(stored_value(kernel), kernel.dtype(), [&](const Tensor& piece, int64_t /*start*/) {
      require(std::isfinite(ops::sum(piece * 0).item<double>()), "its {} holds NaN or infinity, which int8 cannot.",
              kernel.name());
    });
  }
}

void Quantizable::quantize(Quantization mode, bool keeps_values) {
  const EagerScope outside_traces;
  LayerState& state = own_state();
  const std::lock_guard lock(state.mutex);
  const auto add = [&](const Tensor& value, const std::string& name) {
    const Variable weight(value, {.trainable = false, .name = name, .container = state.container});
    set_weight_path(weight, state.outer_path + state.name + "/" + name);
    set_frozen(weight, !state.trainable.get());
    return state.other_weights.emplace_back(weight);
  };
  float_order_ = state.saved_variables();
  for (Kernel& kernel : kernels_) {
    const Variable old = *kernel.values;
    Tensor values, scale;
    if (keeps_values) {
      std::tie(values, scale) = int8_and_scale(stored_value(old), kernel.layout, old.dtype());
    } else {
      values = placeholder({old.shape(), DType::int8});
      scale = ops::ones(kernel.layout.shape, old.dtype());
      // Whatever has kept the old variable would otherwise compute with values that no file gave it.
      release_value(old);
    }
    *kernel.values = add(values, old.name());
    kernel.scale = add(scale, old.name() + "_scale");
    std::ranges::replace(float_order_, old, *kernel.values);
    std::erase(state.trainable_weights, old);
    std::erase_if(state.regularizers, [&](const auto& entry) { return entry.first == old; });
  }
  for (const Sublayer& sublayer : state.sublayers) {
    if (auto* adapter = dynamic_cast<AdapterBody*>(&sublayer.layer.body())) adapter->kernel = *kernels_[0].values;
  }
  mode_ = mode;
  is_quantized_.set(true);
}

Variables Quantizable::without_scales() const {
  return quantization() == Quantization::none ? own_state().saved_variables() : float_order_;
}

// In the three functions below, a kernel's scale comes before the next kernel, or else last.

Variables Quantizable::saved_variables() const {
  Variables all;
  Variable scale;
  for (const Variable& variable : without_scales()) {
    if (const Kernel* kernel = find(variable)) {
      if (scale.defined()) all.push_back(scale);
      scale = kernel->scale;
    }
    all.push_back(variable);
  }
  if (scale.defined()) all.push_back(scale);
  return all;
}

Tensors Quantizable::in_floats(const Tensors& values) const {
  const Variables variables = without_scales();
  if (kernels_.empty() || values.size() != variables.size() + kernels_.size()) return values;
  Tensors floats;
  for (size_t first = 0, scales = 0; first < variables.size(); ++scales) {
    size_t end = first + 1;
    while (end < variables.size() && find(variables[end]) == nullptr) ++end;
    const ScaleLayout& layout = find(variables[first])->layout;
    const Tensor &kernel = values[first + scales], &scale = values[end + scales];
    if (kernel.spec() != Spec{variables[first].shape(), DType::int8} || scale.shape() != layout.shape) return values;
    floats.push_back(dequantized(kernel, ops::cast(scale, own_state().dtype), layout));
    while (++first < end) floats.push_back(values[first + scales]);
  }
  return floats;
}

Tensors Quantizable::in_int8(const Tensors& values) const {
  const Variables variables = without_scales();
  if (kernels_.empty() || values.size() != variables.size()) return values;
  Tensors all;
  Tensor scale;
  for (size_t i = 0; i < values.size(); ++i) {
    Tensor value = values[i];
    if (const Kernel* kernel = find(variables[i])) {
      if (!is_floating(value.dtype()) || value.shape() != variables[i].shape()) return values;
      if (scale.defined()) all.push_back(scale);
      std::tie(value, scale) = int8_and_scale(value, kernel->layout, own_state().dtype);
    }
    all.push_back(value);
  }
  all.push_back(scale);
  return all;
}

bool Quantizable::is_plain(const Variable& kernel) const {
  return quantization() == Quantization::none && !is_narrow(kernel);
}

Tensor Quantizable::product(const Tensor& x, const Variable& kernel, bool is_transposed) const {
  const bool is_int8 = quantization() != Quantization::none;
  const Precision precision = own_state().dtype.precision();
  if (is_plain(kernel)) {
    return is_transposed ? widening_matmul(rounded(x, precision), rounded(kernel, precision), true)
                         : ops::matmul(x, kernel);
  }
  const int64_t depth = x.shape().back();
  const Tensor matrix = as_matrix(stored_value(kernel), depth, is_transposed);
  const Tensor scale =
      is_int8 ? ops::reshape(find(kernel)->scale, Shape{find(kernel)->layout.shape.elements()}) : Tensor();
  // The plain product gathers the kernel's rows for a table's sparse ones.
  const bool has_own_op = x.dtype() == DType::float32 && precision == Precision::full &&
                          depth <= prim::Int8MatMul::most_depth && !has_sparse_rows(x);
  if (has_own_op && rounds_inputs()) return int8_matmul(x, matrix, scale, is_transposed);
  const Tensor sums = has_own_op
                          ? widening_matmul(x, matrix, is_transposed)
                          : ops::matmul(rounded_inputs(x, {-1}), is_transposed ? ops::transpose(matrix) : matrix);
  return is_int8 ? sums / scale : sums;
}

Tensor Quantizable::gathered(const Variable& table, const Tensor& ids) const {
  if (quantization() == Quantization::none) {
    const Tensor picked = ops::gather(stored_value(table), ids);
    return is_narrow(table) ? ops::cast(picked, table.dtype()) : picked;
  }
  const Tensor scale = ops::gather(find(table)->scale, ids);
  return ops::cast(ops::gather(table, ids), scale.dtype()) / ops::expand_dims(scale, -1);
}

Tensor Quantizable::widened(const Variable& kernel) const {
  if (quantization() == Quantization::none) return kernel;
  return dequantized(kernel, find(kernel)->scale, find(kernel)->layout);
}

Tensor Quantizable::rounded_inputs(const Tensor& x, const Ints& axes) const {
  if (!rounds_inputs()) return x;
  const Tensor floats = ops::cast(x, own_state().dtype), fixed = ops::stop_gradient(floats);
  const Tensor scale = int8_scale(fixed, axes);
  // As in Keras, the gradient passes as if nothing were rounded.
  return ops::round(fixed * scale) / scale + (floats - fixed);
}

Quantization quantization_of(const Layer& layer) {
  const Quantizable* host = as_quantizable(layer);
  return host != nullptr ? host->quantization() : Quantization::none;
}

void keep_in_floats(const Layer& layer) {
  Quantizable* host = as_quantizable(layer);
  if (host == nullptr) return;
  host->limit = Quantization::none;
  host->is_int8_in_keras = host->is_int8_weights_in_keras = false;
}

}  // namespace lamina::detail
