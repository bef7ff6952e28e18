#include "core/checks/dataset_check.h"

#include <utility>

#include "core/checks/data_check.h"
#include "core/checks/learnable.h"
#include "core/checks/run_start.h"
#include "core/checks/value_check.h"
#include "core/parallel/strategy.h"

namespace lamina::detail {
namespace {

/// Gives the arrays of a batch their names.
struct Namer {
  NamedData operator()(const Data& batch, std::span<const int64_t> rows) const {
    const auto with_names = [&](const Tensors& arrays, NamedArrays NamedData::*part, const char* name) {
      NamedArrays list = files ? (*files).*part : named(arrays, prefix + name);
      list.resize(arrays.size());
      for (size_t i = 0; i < list.size(); ++i) {
        list[i].values = arrays[i];
        list[i].rows = rows;
      }
      return list;
    };
    if (!has_targets) return {with_names(batch.x, &NamedData::x, "x")};
    return {with_names(batch.x, &NamedData::x, "x"), with_names(batch.y, &NamedData::y, "y"),
            with_names(batch.sample_weight, &NamedData::sample_weight, "sample_weight")};
  }

  std::optional<NamedData> files;
  std::string prefix;
  bool has_targets;
};

/// One pass over all rows of the source, which checks them and gives their identity.
Config surveyed(DatasetState source) {
  source.first = 0;
  source.rows = source.source_rows;
  source.picks = nullptr;
  DataDigest digest;
  for_each_piece(Dataset(std::move(source)), [&](const Data& piece) { digest.add(piece); });
  return digest.config();
}

}  // namespace

Dataset checked_dataset(const Model& model, const Dataset& dataset, const DatasetCheckOptions& options) {
  DatasetState state = dataset.state();
  const Namer name = {state.names, options.prefix, options.has_targets};
  const bool starts_run = options.has_targets && RunStart::is_new_run();
  if (state.arrays) {
    const NamedData arrays = name(*state.arrays, {});
    Data checked = DataCheck(model, arrays, options.has_targets)(arrays);
    if (starts_run) require_learnable(model, checked);
    ValueCheck(model, state)(arrays, checked);
    return with_arrays(dataset, std::move(checked));
  }

  const Ints first_row = {state.source_row(0)};
  Data sample;
  state.read({first_row}, sample);
  NamedData named_sample = name(sample, first_row);
  for (NamedArray& array : named_sample.x) array.all_rows = state.source_rows;
  const DataCheck check(model, named_sample, options.has_targets);
  const Data checked = check(named_sample);
  if (starts_run) require_learnable(model, checked);
  const ValueCheck check_values(model, state);
  check_values(named_sample, checked);
  state.read = [read = std::move(state.read), name, check, check_values](const RowRequest& request, Data& batch) {
    Data given;
    read(request, given);
    const NamedData arrays = name(given, request.rows);
    batch = check(arrays);
    check_values(arrays, batch);
  };
  if (state.names && current_ranks().own == 0 && !std::exchange(state.is_surveyed, true))
    state.identity = [identity = surveyed(state)] { return identity; };
  return Dataset(std::move(state));
}

}  // namespace lamina::detail
