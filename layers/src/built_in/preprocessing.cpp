#include <lamina/layers/preprocessing.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

struct RescalingBody : LayerBody<RescalingOptions> {
  static constexpr auto class_name = "Rescaling";

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Tensor scaled = ops::cast(x, options.dtype) * constant(options.scale);
    return options.offset.values == std::vector<double>{0} ? scaled : scaled + constant(options.offset);
  }

  Tensor constant(const PerChannel& numbers) const {
    const size_t count = numbers.values.size();
    return ops::cast(tensor(numbers.values, count == 1 ? Shape{} : Shape{count}), options.dtype);
  }
};

}  // namespace

PerChannel PerChannel::from_config(const Config& config) {
  PerChannel numbers;
  read_value(config, numbers.values);
  require(!numbers.values.empty(), "expected a number, or one for each channel.");
  return numbers;
}

Config PerChannel::config() const { return values.size() == 1 ? Config(values[0]) : write_value(values); }

Rescaling::Rescaling(RescalingOptions options) : Layer(detail::make_built_in<RescalingBody>(std::move(options))) {}

void detail::add_preprocessing_layers(Registry<Layer>& registry) { add_layers<RescalingBody>(registry); }

}  // namespace lamina
