#include "batches.h"

#include <lamina/graph/error.h>

#include <algorithm>

namespace lamina::detail {

Batches::Batches(const Dataset& dataset, int batch_size, const Tensors& inputs)
    : dataset_(dataset), rows_(dataset.rows()) {
  require(batch_size > 0, "'batch_size' must be more than 0, got {}.", batch_size);
  const int size = dataset.state().batch_size.value_or(batch_size);
  if (dataset.state().drops_remainder) {
    require(rows_ >= size, "'drop_remainder' leaves none of the {} rows for batches of {}.", rows_, size);
    rows_ -= rows_ % size;
  }
  batch_size_ = std::min<int64_t>(size, rows_);
  for (const Tensor& input : inputs) {
    const Dim fixed = input.shape()[0];
    require(!fixed.known() || (fixed == batch_size_ && rows_ % batch_size_ == 0),
            "the model takes only batches of {}, but there are {} rows in batches of {}.", fixed, rows_, size);
  }
}

void Batches::start(const Pass& pass) {
  settle();
  pass_ = pass;
  pass_.seed = dataset_.state().seed.value_or(pass.seed);
  pass_.end = std::min(pass.end, count());
  order_ = pass.shuffles ? RowOrder(dataset_.rows(), pass_.seed, pass.number) : RowOrder();
}

void Batches::list_rows(int64_t index, Ints& rows) const {
  const DatasetState& state = dataset_.state();
  int64_t place = index * batch_size_;
  rows.resize(std::min(batch_size_, rows_ - place));
  for (int64_t& row : rows) row = state.source_row(order_[place++]);
}

Data& Batches::filled(int64_t index) {
  Data& batch = (index + 1) * batch_size_ <= rows_ ? full_batch_ : last_batch_;
  if (index != next_) settle();
  if (ahead_.empty()) {
    list_rows(index, batch_rows_);
    dataset_.state().read({batch_rows_, seed_of(index)}, batch);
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
  ahead_.emplace_back([dataset = dataset_, rows = std::move(rows), seed = seed_of(index)] {
    Data batch;
    dataset.state().read({rows, seed}, batch);
    return batch;
  });
}

}  // namespace lamina::detail
