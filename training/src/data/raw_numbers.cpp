#include "data/raw_numbers.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <array>

namespace lamina::detail {
namespace {

bool needs_raw_numbers(const Layer& layer) {
  if (layer.class_name() == "Discretization") return layer.config().arguments().take("num_bins").is_null();
  return layer.class_name() == "CategoryEncoding" || layer.class_name() == "Hashing";
}

bool only_moves_values(const CallSummary& call) {
  constexpr std::array classes = {"Flatten",     "Identity",  "Reshape",   "ops.ExpandDims", "ops.GetItem",
                                  "ops.Reshape", "ops.Slice", "ops.Split", "ops.Squeeze",    "ops.Take"};
  return std::ranges::count(classes, call.class_name) > 0;
}

/// `is_scaled` says which of the network's inputs hold the standardized numbers. It goes on for each call.
void check_readers(const Network& network, std::vector<bool> is_scaled) {
  const std::vector<CallSummary> calls = calls_of(network);
  is_scaled.resize(network.inputs().size());
  for (size_t i = is_scaled.size(); i < calls.size(); ++i) {
    const CallSummary& call = calls[i];
    std::vector<bool> taken;
    taken.reserve(call.sources.size());
    for (const size_t source : call.sources) taken.push_back(is_scaled[source]);
    const bool reads_them = !taken.empty() && taken[0];
    if (call.nested) check_readers(*call.nested, taken);
    if (reads_them && call.layer && needs_raw_numbers(*call.layer)) {
      refuse("{} '{}' needs the numbers as the table has them, but they are standardized. Write `standardize: false`.",
             call.class_name, call.name);
    }
    is_scaled.push_back(reads_them && only_moves_values(call));
  }
}

}  // namespace

void require_raw_numbers_where_needed(const Model& model, const Encoding& encoding) {
  const auto is_scaled = [](const ColumnEncoding& column) { return column.center != 0 || column.scale != 1; };
  if (!model.built() || std::ranges::none_of(encoding.features, is_scaled)) return;
  std::vector<bool> inputs(model.inputs().size());
  inputs.back() = true;
  check_readers(model, inputs);
}

}  // namespace lamina::detail
