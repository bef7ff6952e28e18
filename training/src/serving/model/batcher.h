#pragma once

// One thread runs the model, on the rows that have gathered while it ran the last batch. So a lone request never waits,
// and there is one arena of working memory however many clients there are.

#include <lamina/training/predictor.h>

#include <condition_variable>
#include <list>
#include <thread>

#include "serving/limits/allowance.h"
#include "serving/model/served_graph.h"

namespace lamina::detail {

/// For each row, a tensor for each of the model's inputs or outputs. Its first axis has the length 1.
using ServedRows = std::vector<Tensors>;

class Batcher {
 public:
  Batcher(const Model& model, int batch_size);
  /// No call of `predict` may be in progress.
  ~Batcher();
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;

  /// Waits for the answers. Rows may differ in shape. Any number of threads may call it.
  ServedRows predict(const ServedRows& rows, Allowance& allowance);

 private:
  struct Work;
  struct Seat;
  using Seats = std::span<const Seat>;

  std::shared_ptr<Work> work_for(ServedRows rows, Allowance& allowance) const;
  void wait_for(const std::shared_ptr<Work>& work, const Allowance& allowance);
  void serve();
  /// Moves the works that give rows from `queue_` to `taken`.
  std::vector<Seat> next_batch(std::list<std::shared_ptr<Work>>& taken);
  /// A refusal reaches only the work whose row has caused it.
  void run_apart(Seats seats) const;
  void run(Seats seats) const;

  ServedGraph graph_;
  Predictor predictor_;
  int64_t batch_size_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::list<std::shared_ptr<Work>> queue_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace lamina::detail
