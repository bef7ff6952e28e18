#include <lamina/graph/network_ops.h>
#include <lamina/layers/merging.h>

#include <algorithm>

#include "built_in/built_in.h"
#include "built_in/masks.h"
#include "built_in/unit_norm.h"

namespace lamina {
namespace {

void require_two(const Tensors& inputs) {
  require(inputs.size() == 2, "it needs two inputs, got {}. In a config, name them: `inputs: [a, b]`.", inputs.size());
}

bool has_mask(const Tensor& x) { return x.mask().defined(); }

/// Keras lines up the batch axes, and then the last ones.
Tensor with_rank(Tensor x, int rank) {
  while (x.rank() > 0 && x.rank() < rank) x = ops::expand_dims(x, 1);
  return x;
}

int highest_rank(const Tensors& tensors) {
  int rank = 0;
  for (const Tensor& tensor : tensors) rank = std::max(rank, tensor.rank());
  return rank;
}

/// Combines the masks of the inputs that have one; undefined if none has.
Tensor combined_masks(const Tensors& inputs, Tensor (*combine)(const Tensor&, const Tensor&)) {
  Tensors masks;
  for (const Tensor& input : inputs) {
    // A mask that all inputs share stays the very same, which tells saving that Keras 2 and 3 agree on it.
    if (has_mask(input) && (masks.empty() || masks[0].identity() != input.mask().identity()))
      masks.push_back(input.mask());
  }
  Tensor joint;
  for (const Tensor& mask : masks) {
    const Tensor aligned = with_rank(mask, highest_rank(masks));
    joint = joint.defined() ? combine(joint, aligned) : aligned;
  }
  return joint;
}

/// Where any input counts; undefined if one counts everywhere.
Tensor joint_mask(const Tensors& inputs) {
  return std::all_of(inputs.begin(), inputs.end(), has_mask) ? combined_masks(inputs, ops::logical_or) : Tensor();
}

/// Combines its inputs element by element, from the left.
struct MergeBody : LayerBody<MergeOptions> {
  static constexpr auto input_form = InputForm::list;
  static constexpr bool merges_inputs = true;

  /// The operands have their masks. So has the result, from which `merge` goes on.
  virtual Tensor combine(const Tensor& a, const Tensor& b) const = 0;

  Tensor merge(const Tensors& inputs) const {
    const int rank = highest_rank(inputs);
    Tensor result = with_rank(inputs[0], rank);
    for (auto input = inputs.begin() + 1; input != inputs.end(); ++input) {
      const Tensor next = with_rank(*input, rank);
      result = combine(result, next).with_mask(joint_mask({result, next}));
    }
    return result;
  }

  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    if (options.keras2_masks) {
      Tensors bare;
      for (const Tensor& input : inputs) bare.push_back(input.with_mask({}));
      return {merge(bare).with_mask(combined_masks(inputs, ops::logical_and))};
    }
    const Tensor result = merge(inputs);
    return {has_mask(result) ? result : result.with_mask(joint_mask(inputs))};
  }
};

/// `x`, and `other` where it is masked.
Tensor filled(const Tensor& x, const Operand& other) {
  return has_mask(x) ? ops::where(detail::mask_over(x), x, other) : x;
}

struct AddBody : MergeBody {
  static constexpr auto class_name = "Add";
  Tensor combine(const Tensor& a, const Tensor& b) const override { return a + b; }
};

struct AverageBody : AddBody {
  static constexpr auto class_name = "Average";
  Tensors call_many(const Tensors& inputs, const CallArgs& args) override {
    const Tensor sum = AddBody::call_many(inputs, args)[0];
    return {(sum / static_cast<double>(inputs.size())).with_mask(sum.mask())};
  }
};

struct SubtractBody : MergeBody {
  static constexpr auto class_name = "Subtract";
  /// It takes exactly two.
  static constexpr bool merges_inputs = false;

  Tensor combine(const Tensor& a, const Tensor& b) const override { return a - b; }
  Tensors call_many(const Tensors& inputs, const CallArgs& args) override {
    require_two(inputs);
    return MergeBody::call_many(inputs, args);
  }
};

struct MultiplyBody : MergeBody {
  static constexpr auto class_name = "Multiply";
  Tensor combine(const Tensor& a, const Tensor& b) const override {
    const Tensor product = filled(a, 1) * filled(b, 1);
    return filled(product.with_mask(joint_mask({a, b})), 0);
  }
};

template <Tensor (*Choose)(const Operand&, const Operand&)>
struct ExtremeBody : MergeBody {
  Tensor combine(const Tensor& a, const Tensor& b) const override {
    const Tensor second = filled(b, a);
    return Choose(filled(a, second), second);
  }
};
struct MaximumBody : ExtremeBody<ops::maximum> {
  static constexpr auto class_name = "Maximum";
};
struct MinimumBody : ExtremeBody<ops::minimum> {
  static constexpr auto class_name = "Minimum";
};

struct ConcatenateBody : LayerBody<ConcatenateOptions> {
  static constexpr auto class_name = "Concatenate";
  static constexpr auto input_form = InputForm::list;
  static constexpr bool merges_inputs = true;

  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    const Tensor joined = ops::concatenate(inputs, options.axis);
    if (joined.rank() < 2 || std::none_of(inputs.begin(), inputs.end(), has_mask)) return {joined};
    Tensors masks;
    for (const Tensor& input : inputs) masks.push_back(step_mask(input));
    const Tensor all = ops::concatenate(masks, options.axis);
    return {joined.with_mask(options.keras2_masks ? ops::min(all, {.axis = -1}) : detail::any_along_last(all))};
  }

  /// In the shape of `x`, but for a last axis of length 1.
  static Tensor step_mask(const Tensor& x) {
    Shape shape = x.shape();
    shape.back() = 1;
    if (!has_mask(x)) return ops::ones(shape, DType::boolean);
    return ops::broadcast_to(ops::max(detail::mask_over(x), {.axis = -1, .keepdims = true}), shape);
  }
};

struct DotBody : LayerBody<DotOptions> {
  static constexpr auto class_name = "Dot";
  static constexpr auto input_form = InputForm::list;

  void set_up() override { detail::spell_out(options.axes, 2, class_name, "axes"); }

  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    require_two(inputs);
    const Shape &a = inputs[0].shape(), &b = inputs[1].shape();
    const int in_a = a.axis(options.axes[0]), in_b = b.axis(options.axes[1]);
    require(in_a > 0 && in_b > 0 && compatible(a[in_a], b[in_b]),
            "its axes [{}] must be of equal length and not the batch axis, got shapes {} and {}.",
            static_cast<const Ints&>(options.axes), a, b);
    const auto operand = [&](const Tensor& x, int axis, int to) {
      return ops::moveaxis(options.normalize ? detail::with_unit_norm(x, axis) : x, axis, to);
    };
    const Tensor left = operand(inputs[0], in_a, -1), right = operand(inputs[1], in_b, 1);
    const Tensor product =
        ops::matmul(detail::merge_axes(left, 1, left.rank() - 1), detail::merge_axes(right, 2, right.rank()));
    Shape shape(left.shape().begin(), left.shape().end() - 1);
    shape.insert(shape.end(), right.shape().begin() + 2, right.shape().end());
    if (shape.rank() == 1) shape.emplace_back(1);
    return {ops::reshape(product, shape)};
  }
};

}  // namespace

Add::Add(MergeOptions options) : Layer(detail::make_built_in<AddBody>(std::move(options))) {}
Subtract::Subtract(MergeOptions options) : Layer(detail::make_built_in<SubtractBody>(std::move(options))) {}
Multiply::Multiply(MergeOptions options) : Layer(detail::make_built_in<MultiplyBody>(std::move(options))) {}
Average::Average(MergeOptions options) : Layer(detail::make_built_in<AverageBody>(std::move(options))) {}
Maximum::Maximum(MergeOptions options) : Layer(detail::make_built_in<MaximumBody>(std::move(options))) {}
Minimum::Minimum(MergeOptions options) : Layer(detail::make_built_in<MinimumBody>(std::move(options))) {}
Concatenate::Concatenate(ConcatenateOptions options)
    : Layer(detail::make_built_in<ConcatenateBody>(std::move(options))) {}
Dot::Dot(DotOptions options) : Layer(detail::make_built_in<DotBody>(std::move(options))) {}

void detail::add_merging_layers(Registry<Layer>& registry) {
  add_layers<AddBody, AverageBody, ConcatenateBody, DotBody, MaximumBody, MinimumBody, MultiplyBody, SubtractBody>(
      registry);
}

}  // namespace lamina
