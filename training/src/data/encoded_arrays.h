#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// Refuses the array sources `x` for a model that was trained on a table, since they would hardly hold its encoded
/// numbers. `option` is how the user says that they do.
void require_no_raw_arrays(const Model& model, const std::vector<std::string>& x, std::string_view option);

}  // namespace lamina::detail
