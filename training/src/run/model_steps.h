#pragma once

#include "core/fit/steps.h"

namespace lamina::detail {

/// The steps of a model's own `fit`. The model must outlive them.
std::unique_ptr<Steps> steps_for(const Model& model);

}  // namespace lamina::detail
