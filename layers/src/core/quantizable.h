#pragma once

// Kernels in int8, in Keras's scheme: each unit's weights are multiplied by a scale that takes the largest to ±127, and
// are rounded. Kernels in bfloat16 need no more of a layer than that it reads them through `product` or `gathered`.

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/layer.h>

#include <atomic>

namespace lamina::detail {

/// Which of a kernel's values share a scale.
struct ScaleLayout {
  /// The kernel's axes: first those along which a scale is shared, then the others in the order that the scales have.
  Ints order;
  int shared_axes = 1;
  /// The shape of the scales in Keras's files.
  Shape shape;
};

/// A second base for the body of a layer that can be quantized.
class Quantizable {
 public:
  virtual ~Quantizable() = default;

  /// A trace that asks is recorded again once the layer is quantized.
  Quantization quantization() const { return is_quantized_.get() ? mode_ : Quantization::none; }
  /// The mode in its config and in Keras's files, which hold a layer in floats if they cannot say what it computes.
  Quantization written_quantization() const;
  /// Whether it has an adapter that no config describes. That is merged in floats, since int8 would round it away.
  bool has_separate_adapter() const;

  /// Refuses a layer that cannot be quantized now.
  void require_quantizable() const;
  /// Without `keeps_values`, the int8 kernels are left for a file to fill.
  void quantize(Quantization mode, bool keeps_values = true);

  Variables kernels() const;
  /// The variables in the order of Keras's files: kernel, bias, scale.
  Variables saved_variables() const;
  /// These two turn the values that a file has for the layer from one form into the other. Values that are not of the
  /// first form, or do not fit the layer, stay as they are.
  Tensors in_floats(const Tensors& values) const;
  Tensors in_int8(const Tensors& values) const;

  /// The most rounding that leaves its results right, and the most that Keras's files can describe of it. What holds
  /// the layer or feeds it may lower them.
  std::atomic<Quantization> limit = Quantization::int8;
  std::atomic<bool> is_int8_in_keras = true, is_int8_weights_in_keras = true;

 protected:
  /// For `build`. `kernel` is the body's own member, which `quantize` replaces.
  void declare_kernel(Variable& kernel, ScaleLayout layout);
  /// For a matrix, with a scale for each place along `unit_axis`.
  void declare_kernel(Variable& kernel, int unit_axis);

  /// Whether it is held as its layer computes, so that any op can take it.
  bool is_plain(const Variable& kernel) const;
  /// x (…, k) times the kernel, taken as a matrix of (k, n), or (n, k) if it `is_transposed`.
  Tensor product(const Tensor& x, const Variable& kernel, bool is_transposed = false) const;
  Tensor gathered(const Variable& table, const Tensor& ids) const;
  /// These two serve any other product: the whole kernel in floats, and `x` as int8 would round it along `axes`.
  Tensor widened(const Variable& kernel) const;
  Tensor rounded_inputs(const Tensor& x, const Ints& axes) const;

 private:
  struct Kernel {
    Variable* values;
    ScaleLayout layout;
    Variable scale = {};
  };

  LayerState& own_state() const;
  const Kernel* find(const Variable& variable) const;
  bool rounds_inputs() const { return quantization() == Quantization::int8 && !has_separate_adapter(); }
  Variables without_scales() const;

  std::vector<Kernel> kernels_;
  /// The variables of a quantized layer, in the order that they had in floats.
  Variables float_order_;
  Quantization mode_ = Quantization::none;
  TracedFlag is_quantized_{false};
};

/// The result is null for any other layer.
inline Quantizable* as_quantizable(const Layer& layer) { return dynamic_cast<Quantizable*>(&layer.body()); }
/// It is `none` for any other layer too.
Quantization quantization_of(const Layer& layer);

/// "int8" or "int8_weights". Refuses any other name.
Quantization quantization_named(const std::string& name);
/// `mode` is not `none`.
std::string name_of(Quantization mode);

/// For a wrapper that goes past its layer's call in Keras, or shares its kernel.
void keep_in_floats(const Layer& layer);

/// As `Layer::quantize`, but only for kernels that are frozen.
void quantize_frozen(const Layer& root, const std::string& mode);
/// For a model that is made from another's config, which cannot say of every layer that it is quantized.
void copy_quantization(const Layer& original, const Layer& copy);
/// Refuses to thaw a kernel that is int8.
void require_thawable(const Layer& root);
/// The `dtype` that says what the layer is now.
DTypePolicy written_policy(const Layer& layer);

}  // namespace lamina::detail
