#pragma once

#include <list>
#include <utility>

#include "core/datasets/dataset_state.h"
#include "core/datasets/prefetch.h"
#include "core/datasets/row_order.h"
#include "core/parallel/strategy.h"

namespace lamina::detail {

/// One pass over all rows.
struct Pass {
  /// Unless the dataset has its own.
  int64_t seed = 0;
  int number = 0;
  bool shuffles = false;
  /// No batch from this one on is read ahead.
  int64_t end = INT64_MAX;
  /// It is false for a pass that scores or predicts.
  bool trains = false;
};

/// Deals out a checked dataset in batches, of which the last may be short. Each follows from its pass and index alone.
class Batches {
 public:
  /// `batch_size` is for a dataset without one. Refuses a size that does not suit a model's `inputs`, where they have
  /// fixed it. Of each batch it gives only the share of `ranks.own`.
  Batches(const Dataset& dataset, int batch_size, const Tensors& inputs = {}, Ranks ranks = {});

  const Dataset& dataset() const { return dataset_; }
  int64_t batch_size() const { return batch_size_; }
  int64_t count() const { return (rows_ + batch_size_ - 1) / batch_size_; }
  /// In all batches.
  int64_t rows() const { return rows_; }

  /// This rank's part of a batch's rows. Where that is 0, it gets the batch's last row as a stand-in.
  double share_of(int64_t index) const;
  /// For the ReplicaScope of a step on that batch. Small shares have their BatchNormalization synchronized.
  Replication replication_of(int64_t index) const;
  /// From now on BatchNormalization keeps to its rank's statistics, as in the runs that lamina 0.1.0 began.
  void keep_own_statistics() { keeps_own_statistics_ = true; }

  /// For steps that take a sparse input as its two arrays.
  void allow_sparse_input();

  /// Until then, the rows come in their own order, and none is read ahead.
  void start(const Pass& pass);
  /// The numbers that a batch's rows have in the dataset.
  void list_places(int64_t index, Ints& rows) const;
  /// The numbers that they have in the dataset's source.
  void list_rows(int64_t index, Ints& rows) const;
  /// The tensors may be filled again by the next call.
  const Data& get(int64_t index) { return filled(index); }
  /// The caller may keep these.
  Data take(int64_t index) { return std::exchange(filled(index), {}); }
  /// Waits for what is being read ahead, and drops it.
  void settle() { ahead_.clear(); }

 private:
  Data& filled(int64_t index);
  int64_t seed_of(int64_t index) const;
  int64_t rows_in(int64_t index) const { return std::min(batch_size_, rows_ - index * batch_size_); }
  void read_ahead(int64_t index);

  Dataset dataset_;
  int64_t rows_, batch_size_;
  Ranks ranks_;
  bool keeps_own_statistics_ = false;
  Pass pass_ = {.end = 0};
  RowOrder order_;
  Ints batch_rows_;
  Data full_batch_, last_batch_;
  /// The batches from `next_` on.
  std::list<Prefetch> ahead_;
  int64_t next_ = 0;
};

}  // namespace lamina::detail
