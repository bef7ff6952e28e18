#include <lamina/graph/internal/base.h>
#include <lamina/layers/penalties.h>

namespace lamina {
namespace {

constexpr double keras_epsilon = 1e-7;

using detail::described;
using detail::NoOptions;

template <class Made, Options T>
void add_function(Registry<Made>& registry, const char* name, const char* alias, Made (*make)(const T&)) {
  registry.template add<T>(name, make);
  registry.add_alias(alias, name);
}

Regularizer::Apply weighted_norms(double l1, double l2) {
  return [=](const Tensor& x) {
    if (l1 == 0) return ops::sum(ops::square(x)) * l2;
    return l2 == 0 ? ops::sum(ops::abs(x)) * l1 : ops::sum(ops::abs(x)) * l1 + ops::sum(ops::square(x)) * l2;
  };
}

Tensor norms_of(const Tensor& x, const IntList& axis) { return ops::sqrt(ops::sum(ops::square(x), {axis, true})); }

Constraint::Apply with_norms(const IntList& axis, const std::function<Operand(const Tensor&)>& desired) {
  return [=](const Tensor& weight) {
    const Tensor norms = norms_of(weight, axis);
    return weight * (desired(norms) / (norms + keras_epsilon));
  };
}

}  // namespace

namespace regularizers {

Regularizer L1(const L1Options& options) {
  return {described("regularizers", "L1", options), weighted_norms(options.l1, 0)};
}

Regularizer L2(const L2Options& options) {
  return {described("regularizers", "L2", options), weighted_norms(0, options.l2)};
}

Regularizer L1L2(const L1L2Options& options) {
  return {described("regularizers", "L1L2", options), weighted_norms(options.l1, options.l2)};
}

Regularizer OrthogonalRegularizer(const OrthogonalOptions& options) {
  return {described("regularizers", "OrthogonalRegularizer", options), [options](const Tensor& x) {
            require(x.rank() == 2, "OrthogonalRegularizer needs a matrix, got shape {}.", x.shape());
            const Tensor rows = options.mode == "rows" ? x : ops::transpose(x);
            const Tensor units = rows / ops::maximum(norms_of(rows, 1), keras_epsilon);
            const Tensor index = ops::arange(rows.shape()[0]), count = ops::size(rows, 0, x.dtype());
            const Tensor cosines = ops::abs(ops::matmul(units, ops::transpose(units)));
            const Tensor of_pairs = ops::where(ops::equal(ops::expand_dims(index, 1), index), 0, cosines);
            return ops::sum(of_pairs) * options.factor / (count * (count - 1));
          }};
}

}  // namespace regularizers

namespace constraints {

Constraint NonNeg() {
  return {described("constraints", "NonNeg", NoOptions{}),
          [](const Tensor& weight) { return ops::maximum(weight, 0); }};
}

Constraint MaxNorm(const MaxNormOptions& options) {
  return {described("constraints", "MaxNorm", options),
          with_norms(options.axis, [options](const Tensor& norms) { return ops::minimum(norms, options.max_value); })};
}

Constraint UnitNorm(const UnitNormOptions& options) {
  return {described("constraints", "UnitNorm", options), with_norms(options.axis, [](const Tensor&) { return 1.0; })};
}

Constraint MinMaxNorm(const MinMaxNormOptions& options) {
  return {described("constraints", "MinMaxNorm", options), with_norms(options.axis, [options](const Tensor& norms) {
            return ops::clip(norms, options.min_value, options.max_value) * options.rate + norms * (1 - options.rate);
          })};
}

}  // namespace constraints

Regularizer Regularizer::from_config(const Config& config) {
  return config.is_null() ? Regularizer() : regularizer_registry().make(config);
}

Constraint Constraint::from_config(const Config& config) {
  return config.is_null() ? Constraint() : constraint_registry().make(config);
}

Registry<Regularizer>& regularizer_registry() {
  static Registry<Regularizer> all("regularizer", [](Registry<Regularizer>& registry) {
    add_function(registry, "L1", "l1", regularizers::L1);
    add_function(registry, "L2", "l2", regularizers::L2);
    add_function(registry, "L1L2", "l1_l2", regularizers::L1L2);
    add_function(registry, "OrthogonalRegularizer", "orthogonal_regularizer", regularizers::OrthogonalRegularizer);
  });
  return all;
}

Registry<Constraint>& constraint_registry() {
  static Registry<Constraint> all("constraint", [](Registry<Constraint>& registry) {
    add_function(
        registry, "NonNeg", "non_neg", +[](const NoOptions&) { return constraints::NonNeg(); });
    add_function(registry, "MaxNorm", "max_norm", constraints::MaxNorm);
    add_function(registry, "UnitNorm", "unit_norm", constraints::UnitNorm);
    add_function(registry, "MinMaxNorm", "min_max_norm", constraints::MinMaxNorm);
  });
  return all;
}

}  // namespace lamina
