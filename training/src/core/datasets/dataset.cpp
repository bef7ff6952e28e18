#include <fmt/format.h>
#include <lamina/graph/random.h>
#include <lamina/io/internal/containers.h>

#include <algorithm>

#include "core/datasets/batches.h"

namespace lamina {
namespace {

using detail::DatasetState;
using detail::named;
using detail::RowRequest;

/// Refuses what a user's function gave in place of `count` rows.
Data checked_rows(Data batch, size_t count, const char* giver) {
  try {
    detail::check_rows(named(batch.x, "x"), named(batch.y, "y"), named(batch.sample_weight, "sample_weight"));
    require(batch.x[0].shape()[0] == static_cast<int64_t>(count), "it gave {}.", batch.x[0].shape()[0]);
  } catch (Error& error) {
    error.add_context(format_text("the dataset's {} must give {} {}, but ", giver, count, count == 1 ? "row" : "rows"));
    throw;
  }
  return batch;
}

DatasetState state_of(int64_t rows, Dataset::Reader read, const std::string& version) {
  require(rows > 0, "a dataset needs at least one row, got {}.", rows);
  require(read != nullptr, "a dataset needs a function that reads its rows.");
  const auto read_rows = [read = std::move(read)](const RowRequest& request, Data& batch) {
    batch = checked_rows(read(request.rows), request.rows.size(), "reader");
  };
  DatasetState state = {read_rows, rows, [version] { return Config::map({{"version", version}}); }};
  state.runs_users_code = true;
  return state;
}

DatasetState copy_of(const Dataset& dataset) {
  detail::require_rows(dataset);
  return dataset.state();
}

Ints source_rows(const DatasetState& state, std::span<const int64_t> rows) {
  require(!rows.empty(), "a dataset needs the number of at least one row.");
  Ints numbers;
  numbers.reserve(rows.size());
  for (const int64_t row : rows) {
    require(row >= 0 && row < state.rows, "the dataset has the rows 0 to {}, and no row {}.", state.rows - 1, row);
    numbers.push_back(state.source_row(row));
  }
  return numbers;
}

}  // namespace

Dataset::Dataset(DatasetState state) : state_(std::make_shared<const DatasetState>(std::move(state))) {}

Dataset::Dataset(int64_t rows, Reader read, const std::string& version)
    : Dataset(state_of(rows, std::move(read), version)) {}

Dataset Dataset::shuffle(std::optional<int64_t> seed) const {
  DatasetState state = copy_of(*this);
  state.shuffles = true;
  state.seed = seed;
  return Dataset(std::move(state));
}

Dataset Dataset::batch(int size, bool drop_remainder) const {
  DatasetState state = copy_of(*this);
  require(size > 0, "a batch needs at least one row, got {}.", size);
  require(state.batch_size.value_or(size) == size, "the dataset has batches of {} already.",
          state.batch_size.value_or(0));
  state.batch_size = size;
  state.drops_remainder = drop_remainder;
  return Dataset(std::move(state));
}

Dataset Dataset::map(std::function<Data(const Data&)> change) const {
  require(change != nullptr, "map needs a function.");
  return map([change = std::move(change)](const Data& batch, int64_t /*seed*/) { return change(batch); });
}

Dataset Dataset::map(std::function<Data(const Data&, int64_t)> change) const {
  require(change != nullptr, "map needs a function.");
  DatasetState state = copy_of(*this);
  state.read = [read = std::move(state.read), change = std::move(change)](const RowRequest& request, Data& batch) {
    // New tensors, since the function may keep them; and another seed, so that two maps do not draw alike.
    Data given;
    read({.rows = request.rows, .seed = detail::derived_seed(request.seed, 0), .trains = request.trains}, given);
    batch = checked_rows(change(given, request.seed), request.rows.size(), "map");
  };
  state.arrays.reset();
  state.names.reset();
  state.sparse_input = nullptr;
  state.runs_users_code = true;
  return Dataset(std::move(state));
}

Dataset Dataset::prefetch(int batches) const {
  require(batches >= 0, "prefetch needs a number of batches of at least 0, got {}.", batches);
  DatasetState state = copy_of(*this);
  state.prefetch = batches;
  return Dataset(std::move(state));
}

Dataset Dataset::take(int64_t count) const {
  require(count > 0, "take needs at least one row, got {}.", count);
  DatasetState state = copy_of(*this);
  state.rows = std::min(count, state.rows);
  return Dataset(std::move(state));
}

Dataset Dataset::skip(int64_t count) const {
  DatasetState state = copy_of(*this);
  require(count >= 0 && count < state.rows, "skip takes 0 to {} of the dataset's rows, got {}.", state.rows - 1, count);
  state.first += count;
  state.rows -= count;
  return Dataset(std::move(state));
}

Dataset Dataset::select(std::span<const int64_t> rows) const {
  DatasetState state = copy_of(*this);
  state.picks = std::make_shared<const Ints>(source_rows(*state_, rows));
  state.first = 0;
  state.rows = std::ssize(rows);
  return Dataset(std::move(state));
}

int64_t Dataset::rows() const { return state_->rows; }

Data Dataset::read(std::span<const int64_t> rows) const {
  detail::require_rows(*this);
  Data batch;
  state_->read({source_rows(*state_, rows)}, batch);
  return batch;
}

void Dataset::for_each_batch(const std::function<void(const Data&)>& use, int epoch) const {
  require(state_->batch_size.has_value(), "for_each_batch needs a dataset with a batch size. Call batch first.");
  detail::Batches batches(*this, *state_->batch_size);
  batches.start({.seed = state_->shuffles && !state_->seed ? next_random_seed() : 0,
                 .number = epoch,
                 .shuffles = state_->shuffles,
                 .trains = true});
  for (int64_t index = 0; index < batches.count(); ++index) use(batches.take(index));
}

Config detail::identity_of(const Dataset& dataset) {
  const DatasetState& state = dataset.state();
  Config identity = Config::map({{"rows", state.rows}});
  const Config source = state.identity();
  for (const std::string& key : source.keys()) identity.set(key, source.at(key));
  if (state.first > 0) identity.set("first_row", state.first);
  if (state.picks != nullptr) {
    const std::string_view bytes(reinterpret_cast<const char*>(state.picks->data()),
                                 state.picks->size() * sizeof(int64_t));
    identity.set("selection", fmt::format("{:08x}", io::checksum(bytes)));
  }
  if (state.drops_remainder) identity.set("drop_remainder", true);
  if (state.seed) identity.set("seed", *state.seed);
  return identity;
}

}  // namespace lamina
