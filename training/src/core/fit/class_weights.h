#pragma once

#include <lamina/training/model.h>

#include "core/losses/output_losses.h"

namespace lamina::detail {

inline constexpr auto no_class_named = "'class_weight' names no class that the training targets have.";

/// The weights with the numbers of these classes in the place of their names.
ClassWeight by_class_number(const ClassWeight& given, const std::vector<std::string>& names);

/// The data with its classes' weights, which go by number, as sample weights. Refuses data that has none of the classes
/// named, unless it is one part of several: `finds_class` is then set if it has one.
Dataset with_class_weights(const Dataset& data, const ClassWeight& class_weight, const OutputLosses& losses,
                           bool* finds_class = nullptr);

}  // namespace lamina::detail
