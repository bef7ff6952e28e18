#pragma once

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// The default model of a series picks each target's past by its slot. Refuses such `layers` if the data, which may
/// have been edited since, has something else there: they would forecast from another column.
void check_forecaster_slots(const std::vector<Config>& layers, const Encoding& encoding);

}  // namespace lamina::detail
