#include "batches.h"

#include <lamina/graph/detail/storage.h>

#include <cstring>
#include <numeric>
#include <random>

namespace lamina::detail {
namespace {

Data allocate_rows(const Data& data, int64_t rows) {
  return map_arrays(data, [rows](const Tensor& array) {
    Spec spec = array.spec();
    spec.shape[0] = rows;
    return allocate_tensor(std::move(spec));
  });
}

void copy_rows(const Tensors& arrays, const Tensors& batch, const std::vector<int64_t>& order, int64_t first) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    const int64_t rows = batch[i].shape()[0];
    const size_t row_bytes = batch[i].spec().bytes() / rows;
    const std::byte* from = bytes_of(arrays[i]);
    std::byte* to = bytes_of(batch[i]);
    if (order.empty()) {
      std::memcpy(to, from + first * row_bytes, rows * row_bytes);
      continue;
    }
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + row * row_bytes, from + order[first + row] * row_bytes, row_bytes);
  }
}

}  // namespace

std::vector<int64_t> shuffled_rows(int64_t rows, int64_t seed, int epoch) {
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  // The standard fixes the engine's output, but not what std::shuffle makes of it.
  std::seed_seq seeds{seed, seed >> 32, int64_t{epoch}};
  std::mt19937_64 engine(seeds);
  for (uint64_t left = rows; left > 1; --left) std::swap(order[left - 1], order[engine() % left]);
  return order;
}

Data map_arrays(const Data& data, const std::function<Tensor(const Tensor&)>& change) {
  Data changed = data;
  for (TensorList* arrays : {&changed.x, &changed.y, &changed.sample_weight}) {
    for (Tensor& array : *arrays) array = change(array);
  }
  return changed;
}

Batches::Batches(Data data, int batch_size, const Tensors& inputs)
    : data_(std::move(data)), rows_(data_.x.at(0).shape()[0]), batch_size_(std::min<int64_t>(batch_size, rows_)) {
  require(batch_size > 0, "'batch_size' must be more than 0, got {}.", batch_size);
  for (const Tensor& input : inputs) {
    const Dim fixed = input.shape()[0];
    require(!fixed.known() || (fixed == batch_size_ && rows_ % batch_size_ == 0),
            "the model takes only batches of {}, but there are {} rows in batches of {}.", fixed, rows_, batch_size);
  }
  full_batch_ = allocate_rows(data_, batch_size_);
  last_batch_ = allocate_rows(data_, rows_ % batch_size_);
}

const Data& Batches::get(int64_t index) {
  const int64_t first = index * batch_size_;
  const Data& batch = first + batch_size_ <= rows_ ? full_batch_ : last_batch_;
  copy_rows(data_.x, batch.x, order_, first);
  copy_rows(data_.y, batch.y, order_, first);
  copy_rows(data_.sample_weight, batch.sample_weight, order_, first);
  return batch;
}

}  // namespace lamina::detail
