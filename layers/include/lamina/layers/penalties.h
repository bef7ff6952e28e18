#pragma once

// Regularizers and constraints.

#include <lamina/graph/ops.h>
#include <lamina/graph/options.h>
#include <lamina/graph/registry.h>

#include <functional>

namespace lamina {

/// A function of one tensor that a config can name; by default, none.
class NamedFunction {
 public:
  using Apply = std::function<Tensor(const Tensor&)>;

  NamedFunction() = default;
  /// Makes your own function. `description` is what a saved model holds; add its class to the registry to load that.
  NamedFunction(Config description, Apply apply) : description_(std::move(description)), apply_(std::move(apply)) {}

  explicit operator bool() const { return apply_ != nullptr; }
  Tensor operator()(const Tensor& x) const { return apply_(x); }
  const Config& config() const { return description_; }

 private:
  Config description_;
  Apply apply_;
};

/// Gives a scalar that is added to the loss.
struct Regularizer : NamedFunction {
  using NamedFunction::NamedFunction;
  /// Makes the regularizer of this Keras name: "l2", "l1_l2", …
  Regularizer(const char* name) : Regularizer(from_config(name)) {}
  static Regularizer from_config(const Config& config);
};
Registry<Regularizer>& regularizer_registry();

/// Gives what a weight becomes after each step of the optimizer.
struct Constraint : NamedFunction {
  using NamedFunction::NamedFunction;
  /// Makes the constraint of this Keras name: "non_neg", "max_norm", …
  Constraint(const char* name) : Constraint(from_config(name)) {}
  static Constraint from_config(const Config& config);
};
Registry<Constraint>& constraint_registry();

namespace regularizers {

struct L1Options {
  LAMINA_OPTIONS((double, l1, 0.01, non_negative, "The penalty's factor on the sum of absolute values."))
};
struct L2Options {
  LAMINA_OPTIONS((double, l2, 0.01, non_negative, "The penalty's factor on the sum of squares."))
};
struct L1L2Options {
  LAMINA_OPTIONS(  //
      (double, l1, 0, non_negative, "The penalty's factor on the sum of absolute values."),
      (double, l2, 0, non_negative, "The penalty's factor on the sum of squares."))
};
struct OrthogonalOptions {
  LAMINA_OPTIONS(  //
      (double, factor, 0.01, non_negative, "Scales the penalty, which grows with the cosines between vectors."),
      (std::string, mode, "rows", one_of("rows", "columns"),
       "Whether the matrix's rows or its columns are pushed to be orthogonal."))
};

/// Penalizes the sum of absolute values.
Regularizer L1(const L1Options& options = {});
/// Penalizes the sum of squares.
Regularizer L2(const L2Options& options = {});
/// Penalizes both the sum of absolute values and the sum of squares.
Regularizer L1L2(const L1L2Options& options = {});
/// Penalizes a matrix whose rows, or columns, are not orthogonal to each other.
Regularizer OrthogonalRegularizer(const OrthogonalOptions& options = {});

}  // namespace regularizers

namespace constraints {

struct MaxNormOptions {
  LAMINA_OPTIONS(  //
      (double, max_value, 2, non_negative, "Vectors with a larger norm are scaled down to this one."),
      (IntList, axis, 0, "The axes over which each norm is taken; 0 gives one for each unit of a Dense."))
};
struct UnitNormOptions {
  LAMINA_OPTIONS((IntList, axis, 0, "The axes over which each norm is taken; 0 gives one for each unit of a Dense."))
};
struct MinMaxNormOptions {
  LAMINA_OPTIONS(  //
      (double, min_value, 0, "Vectors with a smaller norm are scaled up toward this one."),
      (double, max_value, 1, "Vectors with a larger norm are scaled down toward this one."),
      (double, rate, 1, between(0, 1), "The share of the way to the allowed range that each step goes."),
      (IntList, axis, 0, "The axes over which each norm is taken; 0 gives one for each unit of a Dense."))
};

/// Sets negative values to 0.
Constraint NonNeg();
/// Scales down each vector along `axis` whose norm exceeds `max_value`.
Constraint MaxNorm(const MaxNormOptions& options = {});
/// Scales each vector along `axis` to the norm 1.
Constraint UnitNorm(const UnitNormOptions& options = {});
/// Moves the norm of each vector along `axis` into the range from `min_value` to `max_value`.
Constraint MinMaxNorm(const MinMaxNormOptions& options = {});

}  // namespace constraints
}  // namespace lamina
