#pragma once

// Several horizons in a model's outputs, and forecasts as rows that say what they are for.

#include "data/samples.h"

namespace lamina::detail {

/// The units that an output has for the classes of one target at one horizon.
Dim class_units_of(const Shape& output, const Encoding& encoding);

/// The columns of numbers, each (rows, horizons), as one output of this shape takes them: (rows, targets, horizons), or
/// flat and target after target. Refuses an output that has no place for each horizon.
Tensor joined_targets(const Tensors& columns, const Shape& output, const Encoding& encoding);

/// `Examples::weights` for each output. It has a second axis if each target has its own.
Tensors weights_by_output(const Tensor& weights, const Model& model);

/// Rewrites a series' predictions, which have a row for each window, to have one for each window and horizon. The
/// group, the time that a forecast is for and its horizon follow the `texts`.
void spell_out_forecasts(const SeriesWindows& windows, const Encoding& encoding, std::vector<io::TextColumn>& texts,
                         Tensors& outputs);

}  // namespace lamina::detail
