#include "network/constants.h"

#include <lamina/graph/ops.h>
#include <lamina/graph/options.h>

#include "options/nested_numbers.h"

namespace lamina::detail {
namespace {

struct ConstantOptions {
  LAMINA_OPTIONS((Config, value, {}, required), (DType, dtype, {}))
};

Tensor array_of(const Config& config, DType dtype) {
  return tensor(read_nested_numbers(config, /*takes_bools=*/true), dtype);
}

DType type_of_number(const Config& number, std::optional<DType> beside) {
  if (number.kind() == Config::Kind::boolean) return beside.value_or(DType::boolean);
  if (number.kind() == Config::Kind::integer) return beside.value_or(DType::int32);
  return beside && is_floating(*beside) ? *beside : DType::float32;
}

}  // namespace

Tensor read_constant(const Config& config, std::optional<DType> beside) {
  return located(config.where(), [&] {
    require(!config.is_null() && !config.is_list(), "expected a name, a number or {{value, dtype}}, got {}.", config);
    if (!config.is_map()) return array_of(config, type_of_number(config, beside));
    const auto options = read_options<ConstantOptions>(config, "a constant");
    return array_of(options.value, options.dtype);
  });
}

Config write_constant(const Tensor& constant) {
  const Config value = write_nested_numbers(constant.to_vector<double>(), constant.shape(), constant.dtype());
  return write_options(ConstantOptions{value, constant.dtype()});
}

}  // namespace lamina::detail
