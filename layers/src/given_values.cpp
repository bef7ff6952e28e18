#include <lamina/layers/given_values.h>

namespace lamina {
namespace {

NestedValues numbers_of(const Config& config) {
  if (!config.is_list()) return config.as_real();
  if (config.items().empty()) refuse_at(config.where(), "expected numbers, got an empty list.");
  NestedValues all = numbers_of(config.items()[0]);
  for (auto item = config.items().begin() + 1; item != config.items().end(); ++item) {
    const NestedValues row = numbers_of(*item);
    if (row.shape != all.shape) refuse_at(item->where(), "expected rows of one length, got {}.", config);
    all.values.insert(all.values.end(), row.values.begin(), row.values.end());
  }
  all.shape.insert(all.shape.begin(), config.items().size());
  return all;
}

/// The part of `values` that begins at `next`, from this axis on.
Config nested_list(const Tensor& values, int axis, size_t& next) {
  if (axis == values.rank()) return values.values<double>()[next++];
  Config list = Config::list();
  for (int64_t i = 0; i < values.shape()[axis]; ++i) list.push_back(nested_list(values, axis + 1, next));
  return list;
}

}  // namespace

GivenValues GivenValues::from_config(const Config& config) {
  GivenValues given;
  if (!config.is_null()) given.values = tensor(numbers_of(config), DType::float64);
  return given;
}

Config GivenValues::config() const {
  size_t next = 0;
  return values.defined() ? nested_list(values, 0, next) : Config();
}

}  // namespace lamina
