#pragma once

// What the loops do for a DataParallel. Without one, or in a process that is alone, all of it does nothing.

#include <lamina/graph/config.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/variable.h>
#include <lamina/training/data_parallel.h>

namespace lamina::detail {

/// The ranks that share each batch.
struct Ranks {
  int own = 0, count = 1;
};
Ranks current_ranks();
inline bool is_data_parallel() { return current_ranks().count > 1; }
/// For the ReplicaScope of a step.
Replication replication();

/// While it lives, this thread works by itself, as a callback does.
class Alone {
 public:
  Alone();
  ~Alone();
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;

 private:
  const DataParallelOptions* outer_;
};

/// While it lives, a config's `sync_batch_norm` holds beside the DataParallel's own.
class BatchNormSync {
 public:
  explicit BatchNormSync(bool is_wanted);
  ~BatchNormSync();
  BatchNormSync(const BatchNormSync&) = delete;
  BatchNormSync& operator=(const BatchNormSync&) = delete;

 private:
  const DataParallelOptions* outer_;
};

/// `together`, `on_any_rank` and `from_first_rank` of those ranks.
void in_parallel(const std::function<void()>& work);
unsigned on_any_replica(unsigned bits);
std::string from_first_replica(std::string bytes);

/// Refuses a map of which a value is not that of the first rank.
void require_same_on_all_ranks(const Config& facts);
/// Gives each variable the first rank's value, but for carried state. Refuses lists that do not match.
void copy_from_first_rank(const Variables& variables);

}  // namespace lamina::detail
