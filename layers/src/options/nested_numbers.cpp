#include "options/nested_numbers.h"

namespace lamina::detail {
namespace {

Config number_of(double value, DType dtype) {
  if (dtype == DType::boolean) return value != 0;
  return is_floating(dtype) ? Config(value) : Config(static_cast<int64_t>(value));
}

/// The part of `values` that begins at `next`, from this axis on.
Config rows_from(const std::vector<double>& values, size_t& next, const Shape& shape, int axis, DType dtype) {
  if (axis == shape.rank()) return number_of(values.at(next++), dtype);
  Config list = Config::list();
  for (int64_t i = 0; i < shape[axis]; ++i) list.push_back(rows_from(values, next, shape, axis + 1, dtype));
  return list;
}

}  // namespace

NestedValues read_nested_numbers(const Config& config, bool takes_bools) {
  if (takes_bools && config.kind() == Config::Kind::boolean) return config.as_bool() ? 1.0 : 0.0;
  if (!config.is_list()) return config.as_real();
  const std::vector<Config>& items = config.items();
  if (items.empty()) refuse_at(config.where(), "expected numbers, got an empty list.");
  NestedValues all = read_nested_numbers(items[0], takes_bools);
  for (auto item = items.begin() + 1; item != items.end(); ++item) {
    const NestedValues row = read_nested_numbers(*item, takes_bools);
    if (row.shape != all.shape)
      refuse_at(item->where(), "expected rows of one length, got shapes {} and {}.", all.shape, row.shape);
    all.values.insert(all.values.end(), row.values.begin(), row.values.end());
  }
  all.shape.insert(all.shape.begin(), items.size());
  return all;
}

Config write_nested_numbers(const std::vector<double>& values, const Shape& shape, DType dtype) {
  size_t next = 0;
  return rows_from(values, next, shape, 0, dtype);
}

}  // namespace lamina::detail
