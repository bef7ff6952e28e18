#include "data/sparse_features.h"

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <cmath>

#include "core/datasets/dataset_state.h"
#include "data/feature_rows.h"

namespace lamina::detail {
namespace {

/// A cast on the way would build the dense rows after all.
bool has_only_dense_readers(const Network& network) {
  if (network.inputs().size() != 1 || network.inputs()[0].dtype() != DType::float32) return false;
  return std::ranges::all_of(calls_of(network), [](const CallSummary& call) {
    if (std::ranges::count(call.sources, 0) == 0) return call.class_name != "Input" || !call.is_output;
    if (call.nested) return has_only_dense_readers(*call.nested);
    if (!call.layer || call.class_name != "Dense") return false;
    const Config dtype = call.layer->config().arguments().at("dtype");
    return dtype == Config("float32") || dtype == Config("int8_weights_from_float32");
  });
}

/// The rows with the largest input, and with the extremes of each target.
Ints extreme_rows(const Examples& examples) {
  const FeatureRows& features = *examples.features;
  Ints rows = {0};
  float largest = 0;
  features.values.for_each_piece([&](size_t first, std::span<const float> piece) {
    for (size_t i = 0; i < piece.size(); ++i) {
      if (std::abs(piece[i]) <= largest) continue;
      largest = std::abs(piece[i]);
      rows[0] = static_cast<int64_t>((first + i) / features.cells.size());
    }
  });
  for (const Tensor& target : examples.targets) {
    const std::vector<double> values = target.to_vector<double>();
    const auto [low, high] = std::ranges::minmax_element(values);
    rows.insert(rows.end(), {low - values.begin(), high - values.begin()});
  }
  return rows;
}

}  // namespace

bool pays_to_be_sparse(const Model& model, const Encoding& encoding, const Examples& examples) {
  // A gathered row costs about as much as 32 columns of a dense product. The sums also round in another way, which a
  // run that lamina 0.1.0 began must not see.
  constexpr int64_t least_slots_for_each_cell = 32;
  return examples.features != nullptr && !encoding.source.window && !FirstDefaults::apply() &&
         encoding.shape()[0] >= least_slots_for_each_cell * examples.features->listed_slots() &&
         has_only_dense_readers(model);
}

Dataset with_sparse_input(const Dataset& checked, const Examples& examples) {
  // Only dense rows have their values checked as they are read.
  checked.read(extreme_rows(examples));
  DatasetState state = checked.state();
  state.sparse_input = [features = examples.features](std::span<const int64_t> rows) -> Tensors {
    const int64_t cells = features->listed_slots();
    Tensor values = allocate_tensor({{rows.size(), cells}}),
           slots = allocate_tensor({{rows.size(), cells}, DType::int32});
    for (int64_t i = 0; i < std::ssize(rows); ++i)
      features->list(rows[i], elements_of<float>(values) + i * cells, elements_of<int32_t>(slots) + i * cells);
    return {values, slots};
  };
  return Dataset(std::move(state));
}

}  // namespace lamina::detail
