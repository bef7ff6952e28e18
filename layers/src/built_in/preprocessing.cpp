#include <lamina/graph/internal/ir.h>
#include <lamina/layers/preprocessing.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

struct RescalingBody : LayerBody<RescalingOptions> {
  static constexpr auto class_name = "Rescaling";
  static constexpr bool passes_mask = true;

  void set_up() override { require(options.offset.values.defined(), "Rescaling's 'offset' needs a number."); }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Tensor scaled = ops::cast(x, options.dtype) * constant(options.scale);
    const bool shifts = options.offset.values.to_vector<double>() != std::vector<double>{0};
    return shifts ? scaled + constant(options.offset) : scaled;
  }

  Tensor constant(const GivenValues& numbers) const { return detail::converted(numbers.values, options.dtype); }
};

}  // namespace

Rescaling::Rescaling(RescalingOptions options) : Layer(detail::make_built_in<RescalingBody>(std::move(options))) {}

void detail::add_preprocessing_layers(Registry<Layer>& registry) { add_layers<RescalingBody>(registry); }

}  // namespace lamina
