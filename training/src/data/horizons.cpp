#include "data/horizons.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "core/datasets/series_windows.h"
#include "data/forecast_times.h"

namespace lamina::detail {
namespace {

/// (windows × horizons, columns), or nothing for an output that is not laid out as its targets are.
Tensor by_horizon(const Tensor& output, int64_t horizons, int64_t targets, bool has_classes) {
  const int64_t windows = output.shape()[0], width = output.shape().elements() / windows;
  if (has_classes && output.rank() == 3 && output.shape()[1] == horizons)
    return ops::reshape(output, {windows * horizons, width / horizons});
  if (width != targets * horizons) return {};
  return ops::reshape(ops::transpose(ops::reshape(output, {windows, targets, horizons}), {0, 2, 1}),
                      {windows * horizons, targets});
}

/// Leaves the outputs as they are, and gives false, unless all of them have a place for each horizon.
bool give_each_horizon_a_row(Tensors& outputs, const Encoding& encoding) {
  if (outputs.size() != 1 && outputs.size() != encoding.targets.size()) return false;
  Tensors rows;
  for (size_t i = 0; i < outputs.size(); ++i) {
    rows.push_back(by_horizon(outputs[i], encoding.horizons(), outputs.size() == 1 ? std::ssize(encoding.targets) : 1,
                              encoding.targets[i].is_category()));
    if (!rows.back().defined()) return false;
  }
  outputs = std::move(rows);
  return true;
}

}  // namespace

Dim class_units_of(const Shape& output, const Encoding& encoding) {
  // With several horizons, (rows, horizons) has one unit for each, and (rows, horizons, classes) one for each class.
  return output.rank() > (encoding.horizons() > 1 ? 2 : 1) ? output.back() : Dim(1);
}

Tensor joined_targets(const Tensors& columns, const Shape& output, const Encoding& encoding) {
  const int64_t horizons = encoding.horizons(), count = std::ssize(columns);
  Tensor flat = count == 1 ? columns[0] : ops::concatenate(columns, 1);
  const Shape row(output.begin() + std::min(1, output.rank()), output.end());
  if (horizons == 1 || !row.known() || row == Shape{count * horizons}) return flat;
  if (row == Shape{count, horizons} || (count == 1 && row == Shape{horizons, 1})) {
    Shape shape = output;
    shape[0] = flat.shape()[0];
    return ops::reshape(flat, shape);
  }
  refuse("the window has {} horizons{}, so the model's output needs {} units{}; it has shape {}.", horizons,
         count > 1 ? format_text(" for each of {} targets", count) : "", count * horizons,
         count > 1 ? format_text(" or the shape {}", Shape{unknown, count, horizons}) : "", output);
}

Tensors weights_by_output(const Tensor& weights, const Model& model) {
  if (weights.rank() == 1) return {weights};
  if (model.outputs().size() == 1) {
    // A loss has one value for all of the last axis, in which the largest target counts most.
    return {model.outputs()[0].rank() == 3 ? weights : ops::min(weights, {.axis = 1})};
  }
  Tensors columns;
  for (int64_t i = 0; i < weights.shape()[1]; ++i)
    columns.push_back(ops::squeeze(ops::slice(weights, {1, i, i + 1}), 1));
  return columns;
}

void spell_out_forecasts(const SeriesWindows& windows, const Encoding& encoding, std::vector<io::TextColumn>& texts,
                         Tensors& outputs) {
  // A model of the first release writes the columns that it wrote then.
  if (encoding.version == 1) return;
  const bool forecasts =
      !encoding.targets.empty() && (encoding.horizons() == 1 || give_each_horizon_a_row(outputs, encoding));
  const size_t horizons = forecasts ? windows.horizons.size() : 1, rows = windows.last.size() * horizons;
  const auto has = [&](const std::string& name) { return std::ranges::count(texts, name, &io::TextColumn::name) > 0; };
  const auto column_of = [&](const std::string& name, const auto& cell_of) {
    io::TextColumn column = {name, {}};
    column.cells.reserve(rows);
    for (size_t row = 0; row < rows; ++row) column.cells.push_back(cell_of(row / horizons, row % horizons));
    return column;
  };
  for (io::TextColumn& kept : texts)
    kept = column_of(kept.name, [&](size_t window, size_t) { return kept.cells[window]; });
  for (size_t i = 0; i < windows.group_names.size(); ++i) {
    if (has(windows.group_names[i])) continue;
    texts.push_back(column_of(windows.group_names[i], [&](size_t window, size_t) {
      return windows.series[windows.series_of[window]].group[i];
    }));
  }
  const auto free_name = [&](const std::string& name) { return has(name) ? "forecast_" + name : name; };
  if (forecasts && !windows.times.empty()) {
    texts.push_back({free_name(windows.time_name), with_warnings([&](Advice& advice) {
                       return forecast_times(windows, encoding.skipped_weekdays, advice);
                     })});
  }
  if (horizons > 1)
    texts.push_back(
        column_of(free_name("horizon"), [&](size_t, size_t horizon) { return to_text(windows.horizons[horizon]); }));
}

}  // namespace lamina::detail
