#include <lamina/layers/given_values.h>

#include "options/nested_numbers.h"

namespace lamina {

GivenValues GivenValues::from_config(const Config& config) {
  GivenValues given;
  if (!config.is_null()) given.values = tensor(detail::read_nested_numbers(config), DType::float64);
  return given;
}

Config GivenValues::config() const {
  return values.defined() ? detail::write_nested_numbers(values.to_vector<double>(), values.shape()) : Config();
}

}  // namespace lamina
