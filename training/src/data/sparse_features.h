#pragma once

// A step on a table of many categories costs its cells, not its one-hot width.

#include "data/samples.h"

namespace lamina::detail {

/// Whether the rows are mostly zeros, and only Dense layers read them.
bool pays_to_be_sparse(const Model& model, const Encoding& encoding, const Examples& examples);

/// The checked dataset of these examples, from which a model's own steps can take the input as values and slots.
Dataset with_sparse_input(const Dataset& checked, const Examples& examples);

}  // namespace lamina::detail
