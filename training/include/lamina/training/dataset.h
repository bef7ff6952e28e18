#pragma once

#include <lamina/graph/tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace lamina {

namespace detail {
struct DatasetState;
}

/// Arrays with a row for each sample: one for each input, and one for each output. A Trainer takes any number of each.
struct Data {
  TensorList x = {}, y = {};
  /// The weights of the rows, or of each step of each row: none, one array for all outputs, or one for each.
  TensorList sample_weight = {};
};

/// The arrays of a Data, named as sources of `load_array`.
struct DataFiles {
  std::vector<std::string> x = {}, y = {}, sample_weight = {};
};

/// Numbered rows, and how to deal them out. It never changes: each method gives a new one, which shares the rows.
/// A batch follows from the seed, the epoch and its index alone, so a run can go on at any step.
class Dataset {
 public:
  /// Gives the rows with these numbers, in this order.
  using Reader = std::function<Data(std::span<const int64_t> rows)>;

  Dataset(Data arrays);
  /// Holds rows that `read` makes on demand. A run refuses to resume if `version` has changed.
  Dataset(int64_t rows, Reader read, const std::string& version = {});
  /// Opens arrays in files. Large ones stay on the disk, and are read a batch at a time.
  static Dataset from_files(const DataFiles& files);

  /// Gives all rows another order for each epoch of `fit`. Without a seed, `fit` draws one.
  Dataset shuffle(std::optional<int64_t> seed = {}) const;
  /// Groups the rows into batches, which `fit` takes as they are: its own `batch_size` and `shuffle` are for a dataset
  /// without this.
  Dataset batch(int size, bool drop_remainder = false) const;
  /// Transforms the rows. `change` gets several rows at once, before or after `batch`, and must give as many.
  Dataset map(std::function<Data(const Data&)> change) const;
  /// Transforms the rows at random: `seed` differs for each batch and epoch, and is the same when a run is resumed.
  Dataset map(std::function<Data(const Data&, int64_t seed)> change) const;
  /// Reads this many batches ahead, during the step. With more than 1, readers and maps run on several threads at once.
  Dataset prefetch(int batches = 1) const;

  /// These three methods count rows, in the order before any shuffling.
  Dataset take(int64_t count) const;
  Dataset skip(int64_t count) const;
  Dataset select(std::span<const int64_t> rows) const;

  int64_t rows() const;
  Data read(std::span<const int64_t> rows) const;
  /// Calls `use` on each batch of an epoch, for a loop of your own. The dataset needs `batch`.
  void for_each_batch(const std::function<void(const Data&)>& use, int epoch = 0) const;

  explicit Dataset(detail::DatasetState state);
  const detail::DatasetState& state() const { return *state_; }

 private:
  std::shared_ptr<const detail::DatasetState> state_;
};

}  // namespace lamina
