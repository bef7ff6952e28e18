#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// Deals out checked data in batches, of which the last may be short.
class Batches {
 public:
  /// Refuses a batch size that does not suit a model whose Input has fixed it.
  Batches(const Model& model, Data data, int batch_size);

  int64_t count() const { return (rows_ + batch_size_ - 1) / batch_size_; }
  /// The order is a function of these two alone.
  void shuffle(int64_t seed, int epoch);
  /// The tensors are filled again by the next call.
  const Data& get(int64_t index);

 private:
  Data data_, full_batch_, last_batch_;
  int64_t rows_, batch_size_;
  /// Empty for the data's own order.
  std::vector<int64_t> order_;
};

}  // namespace lamina::detail
