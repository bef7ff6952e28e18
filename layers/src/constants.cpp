#include "constants.h"

#include <lamina/graph/detail/storage.h>
#include <lamina/graph/ops.h>
#include <lamina/graph/options.h>

namespace lamina::detail {
namespace {

struct ConstantOptions {
  LAMINA_OPTIONS((Config, value, {}, required), (DType, dtype, {}))
};

void collect_values(const Config& config, const Shape& shape, size_t axis, std::vector<double>& values) {
  if (axis == shape.size()) {
    values.push_back(config.kind() == Config::Kind::boolean ? static_cast<double>(config.as_bool()) : config.as_real());
    return;
  }
  require(shape[axis] == config.items().size(), "the rows of a constant must have one length.");
  for (const Config& item : config.items()) collect_values(item, shape, axis + 1, values);
}

Tensor array_of(const Config& config, DType dtype) {
  Shape shape;
  for (const Config* row = &config; row->is_list(); row = row->items().data()) {
    require(!row->items().empty(), "a constant cannot be empty.");
    shape.emplace_back(row->items().size());
  }
  std::vector<double> values;
  collect_values(config, shape, 0, values);
  return detail::converted(tensor(values, shape), dtype);
}

Config nested_values(const Spec& spec, size_t axis, const double*& next) {
  if (axis == spec.shape.size()) {
    const double value = *next++;
    if (spec.dtype == DType::boolean) return value != 0;
    return is_floating(spec.dtype) ? Config(value) : Config(static_cast<int64_t>(value));
  }
  Config list = Config::list();
  for (int64_t i = 0; i < spec.shape[axis]; ++i) list.push_back(nested_values(spec, axis + 1, next));
  return list;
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
  const std::vector<double> values = constant.to_vector<double>();
  const double* next = values.data();
  return write_options(ConstantOptions{nested_values(constant.spec(), 0, next), constant.dtype()});
}

}  // namespace lamina::detail
