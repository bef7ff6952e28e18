#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// An array, with what to call it in an error and where the user named it.
struct NamedArray {
  Tensor values;
  std::string name;
  Location where = {};
};
using NamedArrays = std::vector<NamedArray>;

/// "x", or "x[0]", "x[1]", …
NamedArrays named(const Tensors& arrays, const std::string& name);

/// Refuses arrays that do not all have the same number of rows, and data with no input or no row.
void check_rows(const NamedArrays& x, const NamedArrays& y, const NamedArrays& sample_weight);

/// The arrays in the types that the model's steps take, after every check that needs no step: their number, shapes and
/// rows, and each class label. Without `y`, the data is for predicting. Builds a Sequential that has no Input.
Data checked_data(const Model& model, const NamedArrays& x, const std::optional<NamedArrays>& y,
                  const NamedArrays& sample_weight = {});

/// Refuses another number of arrays than the model has inputs or outputs (`names`).
void require_array_count(size_t count, const std::vector<std::string>& names, const char* what, const Location& where);

}  // namespace lamina::detail
