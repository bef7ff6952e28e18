#include <lamina/layers/core.h>

#include <algorithm>

#include "built_in/built_in.h"
#include "built_in/masks.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

struct MaskingBody : LayerBody<MaskingOptions> {
  static constexpr auto class_name = "Masking";
  static constexpr bool makes_mask = true;

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    require(x.rank() >= 2, "it needs inputs of shape (batch, …, features), got {}.", x.shape());
    // The inputs were rounded, and would no longer equal a value that 16 bits cannot hold.
    const detail::Precision precision = options.dtype.precision();
    const Tensor mask =
        detail::any_along_last(precision == detail::Precision::full
                                   ? ops::not_equal(x, options.mask_value)
                                   : ops::not_equal(x, detail::rounded(tensor(options.mask_value), precision)));
    return ops::where(ops::expand_dims(mask, -1), x, 0).with_mask(mask);
  }
};

struct IdentityBody : LayerBody<IdentityOptions> {
  static constexpr auto class_name = "Identity";
  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    if (options.adds_to_loss) std::ranges::for_each(inputs, add_loss);
    return inputs;
  }
};

struct ActivityRegularizationBody : LayerBody<ActivityRegularizationOptions> {
  static constexpr auto class_name = "ActivityRegularization";

  void set_up() override {
    detail::state_of(*this).activity_regularizer = regularizers::L1L2({options.l1, options.l2});
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x; }
};

}  // namespace

Masking::Masking(MaskingOptions options) : Layer(detail::make_built_in<MaskingBody>(std::move(options))) {}
Identity::Identity(IdentityOptions options) : Layer(detail::make_built_in<IdentityBody>(std::move(options))) {}
ActivityRegularization::ActivityRegularization(ActivityRegularizationOptions options)
    : Layer(detail::make_built_in<ActivityRegularizationBody>(std::move(options))) {}

void detail::add_core_layers(Registry<Layer>& registry) {
  add_layers<ActivityRegularizationBody, IdentityBody, MaskingBody>(registry);
}

}  // namespace lamina
