#pragma once

#include <lamina/graph/processes.h>

namespace lamina {

struct DataParallelOptions {
  /// Makes every BatchNormalization `synchronized`.
  bool sync_batch_norm = false;
};

/// While a DataParallel lives, this thread's `fit`, `evaluate` and jobs share each batch among the processes that
/// mpirun has started. All of them must make the same calls, with the same model and data. In a process that was
/// started alone it changes nothing.
class DataParallel {
 public:
  /// Waits for all ranks, and gives them the random seed of the first.
  explicit DataParallel(const DataParallelOptions& options = {});
  ~DataParallel();
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;

 private:
  DataParallelOptions options_;
  const DataParallelOptions* outer_;
};

}  // namespace lamina
