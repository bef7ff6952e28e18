#include <lamina/graph/detail/storage.h>
#include <lamina/layers/preprocessing.h>

#include "built_in/built_in.h"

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
  if (!config.is_list()) return config.as_real();
  require(!config.items().empty(), "expected a number, or one for each channel.");
  PerChannel numbers;
  for (const Config& item : config.items()) {
    const PerChannel part = from_config(item);
    require(numbers.values.empty() || part.shape == numbers.shape, "expected lists of equal length, got {}.", config);
    numbers.values.insert(numbers.values.end(), part.values.begin(), part.values.end());
    numbers.shape = part.shape;
  }
  numbers.shape.insert(numbers.shape.begin(), config.items().size());
  return numbers;
}

Config PerChannel::config() const {
  std::vector<Config> items(values.begin(), values.end());
  if (items.empty()) return Config::list();
  for (auto length = shape.rbegin(); length != shape.rend(); ++length) {
    std::vector<Config> lists;
    for (auto first = items.begin(); first != items.end(); first += int64_t{*length})
      lists.push_back(Config::list({first, first + int64_t{*length}}));
    items = std::move(lists);
  }
  return items[0];
}

Rescaling::Rescaling(RescalingOptions options) : Layer(detail::make_built_in<RescalingBody>(std::move(options))) {}

void detail::add_preprocessing_layers(Registry<Layer>& registry) { add_layers<RescalingBody>(registry); }

}  // namespace lamina
