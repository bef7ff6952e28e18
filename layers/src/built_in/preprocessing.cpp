#include <lamina/graph/detail/storage.h>
#include <lamina/layers/preprocessing.h>

#include "built_in/built_in.h"
#include "nested_numbers.h"

namespace lamina {
namespace {

struct RescalingBody : LayerBody<RescalingOptions> {
  static constexpr auto class_name = "Rescaling";
  static constexpr bool passes_mask = true;

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Tensor scaled = ops::cast(x, options.dtype) * constant(options.scale);
    return options.offset.values == std::vector<double>{0} ? scaled : scaled + constant(options.offset);
  }

  Tensor constant(const PerChannel& numbers) const {
    return detail::converted(tensor(numbers.values, numbers.shape), options.dtype);
  }
};

}  // namespace

PerChannel PerChannel::from_config(const Config& config) {
  NestedValues read = detail::read_nested_numbers(config);
  PerChannel numbers;
  numbers.values = std::move(read.values);
  numbers.shape = std::move(read.shape);
  return numbers;
}

Config PerChannel::config() const { return detail::write_nested_numbers(values, shape); }

Rescaling::Rescaling(RescalingOptions options) : Layer(detail::make_built_in<RescalingBody>(std::move(options))) {}

void detail::add_preprocessing_layers(Registry<Layer>& registry) { add_layers<RescalingBody>(registry); }

}  // namespace lamina
