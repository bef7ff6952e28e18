#include "core/datasets/batches.h"

#include <lamina/graph/error.h>

#include <algorithm>

namespace lamina::detail {

namespace {

/// Where the share of a rank begins. The first ranks take what is left over.
int64_t first_of_share(int64_t rows, int rank, int ranks) {
  return rows / ranks * rank + std::min<int64_t>(rank, rows % ranks);
}

int64_t own_rows(int64_t rows, Ranks ranks) { return rows / ranks.count + (ranks.own < rows % ranks.count ? 1 : 0); }

}  // namespace

Batches::Batches(const Dataset& dataset, int batch_size, const Tensors& inputs, Ranks ranks)
    : dataset_(dataset), rows_(dataset.rows()), ranks_(ranks) {
  require(batch_size > 0, "'batch_size' must be more than 0, got {}.", batch_size);
  const int size = dataset.state().has_rows_alone ? 1 : dataset.state().batch_size.value_or(batch_size);
  if (dataset.state().drops_remainder) {
    require(rows_ >= size, "'drop_remainder' leaves none of the {} rows for batches of {}.", rows_, size);
    rows_ -= rows_ % size;
  }
  batch_size_ = std::min<int64_t>(size, rows_);
  for (const Tensor& input : inputs) {
    const Dim fixed = input.shape()[0];
    if (!fixed.known() || (fixed.code() * ranks.count == batch_size_ && rows_ % batch_size_ == 0)) continue;
    refuse(
        "the model takes only batches of {}{}, but there are {} rows in batches of {}.", fixed,
        ranks.count > 1 ? format_text(" on each of {} ranks, {} in all", ranks.count, fixed.code() * ranks.count) : "",
        rows_, size);
  }
}

void Batches::allow_sparse_input() {
  DatasetState state = dataset_.state();
  if (!state.sparse_input) return;
  state.read = [read = std::move(state.read), input = state.sparse_input](const RowRequest& request, Data& batch) {
    read({request.rows, request.seed, false, request.trains}, batch);
    batch.x = input(request.rows);
  };
  dataset_ = Dataset(std::move(state));
}

void Batches::start(const Pass& pass) {
  settle();
  pass_ = pass;
  pass_.seed = dataset_.state().seed.value_or(pass.seed);
  pass_.end = std::min(pass.end, count());
  order_ = pass.shuffles ? RowOrder(dataset_.rows(), pass_.seed, pass.number) : RowOrder();
}

void Batches::list_places(int64_t index, Ints& rows) const {
  const int64_t all = rows_in(index);
  int64_t place = index * batch_size_ + std::min(first_of_share(all, ranks_.own, ranks_.count), all - 1);
  rows.resize(std::max<int64_t>(own_rows(all, ranks_), 1));
  for (int64_t& row : rows) row = order_[place++];
}

void Batches::list_rows(int64_t index, Ints& rows) const {
  list_places(index, rows);
  for (int64_t& row : rows) row = dataset_.state().source_row(row);
}

double Batches::share_of(int64_t index) const {
  return static_cast<double>(own_rows(rows_in(index), ranks_)) / static_cast<double>(rows_in(index));
}

Replication Batches::replication_of(int64_t index) const {
  // The statistics of fewer rows are too noisy to normalize by, and those of one row leave nothing of it.
  constexpr int64_t least_rows = 16;
  if (replication() != Replication::plain) return replication();
  if (keeps_own_statistics_) return Replication::with_own_statistics;
  return rows_in(index) / ranks_.count < least_rows ? Replication::with_batch_norm : Replication::plain;
}

int64_t Batches::seed_of(int64_t index) const {
  const int64_t seed = derived_seed(derived_seed(pass_.seed, pass_.number), index);
  return ranks_.own == 0 ? seed : derived_seed(seed, ranks_.own);
}

Data& Batches::filled(int64_t index) {
  Data& batch = (index + 1) * batch_size_ <= rows_ ? full_batch_ : last_batch_;
  if (index != next_) settle();
  if (ahead_.empty()) {
    list_rows(index, batch_rows_);
    dataset_.state().read({.rows = batch_rows_, .seed = seed_of(index), .trains = pass_.trains}, batch);
  } else {
    batch = ahead_.front().take();
    ahead_.pop_front();
  }
  next_ = index + 1;
  while (std::ssize(ahead_) < std::min<int64_t>(dataset_.state().prefetch, pass_.end - next_))
    read_ahead(next_ + std::ssize(ahead_));
  return batch;
}

void Batches::read_ahead(int64_t index) {
  Ints rows;
  list_rows(index, rows);
  ahead_.emplace_back([dataset = dataset_, rows = std::move(rows), seed = seed_of(index), trains = pass_.trains] {
    Data batch;
    dataset.state().read({.rows = rows, .seed = seed, .trains = trains}, batch);
    return batch;
  });
}

}  // namespace lamina::detail
