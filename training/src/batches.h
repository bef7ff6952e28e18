#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// The numbers of the rows, in an order that is a function of these three alone.
std::vector<int64_t> shuffled_rows(int64_t rows, int64_t seed, int epoch);

/// The data with `change` applied to each of its arrays.
Data map_arrays(const Data& data, const std::function<Tensor(const Tensor&)>& change);

/// Deals out checked data in batches, of which the last may be short.
class Batches {
 public:
  /// Refuses a batch size that does not suit a model's `inputs`, where they have fixed it.
  Batches(Data data, int batch_size, const Tensors& inputs = {});

  int64_t count() const { return (rows_ + batch_size_ - 1) / batch_size_; }
  void shuffle(int64_t seed, int epoch) { order_ = shuffled_rows(rows_, seed, epoch); }
  /// The tensors are filled again by the next call.
  const Data& get(int64_t index);

 private:
  Data data_, full_batch_, last_batch_;
  int64_t rows_, batch_size_;
  /// Empty for the data's own order.
  std::vector<int64_t> order_;
};

}  // namespace lamina::detail
