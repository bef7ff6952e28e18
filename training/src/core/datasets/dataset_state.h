#pragma once

#include <lamina/graph/config.h>
#include <lamina/io/internal/arrays.h>
#include <lamina/training/dataset.h>

namespace lamina::detail {

/// An array, with what to call it in an error and where the user named it.
struct NamedArray {
  Tensor values;
  std::string name;
  Location where = {};
  /// In the place of `values`, for an array that stays on the disk.
  std::shared_ptr<const io::ArrayRows> stream = {};
  /// The numbers of the rows in `values`, if they are only some of the array's.
  std::span<const int64_t> rows = {};
  /// How many the array has then, if messages are to say so.
  std::optional<int64_t> all_rows = {};

  const Shape& shape() const { return stream != nullptr ? stream->shape() : values.shape(); }
  /// The number of the row that has this element of `values`.
  int64_t row_of(int64_t element) const;
};
using NamedArrays = std::vector<NamedArray>;

struct NamedData {
  NamedArrays x = {}, y = {}, sample_weight = {};
};

/// "x", or "x[0]", "x[1]", …
NamedArrays named(const Tensors& arrays, const std::string& name);
/// Loads a source of `load_array`, or streams it if it is large.
NamedArray open_array(const std::string& source, std::optional<DType> dtype);
/// Refuses arrays that do not all have the same number of rows, and data with no input or no row.
void check_rows(const NamedArrays& x, const NamedArrays& y, const NamedArrays& sample_weight);

struct SeriesWindows;

struct RowRequest {
  /// Numbers in the source, whatever a dataset has selected of it.
  std::span<const int64_t> rows;
  int64_t seed = 0;
  /// Without this, a source may leave `x` empty.
  bool needs_inputs = true;
  /// Whether a training step gets the rows. Only then are they augmented.
  bool trains = false;
};

struct DatasetState {
  /// May write into the tensors that an earlier call left in `batch`.
  std::function<void(const RowRequest& request, Data& batch)> read;
  int64_t source_rows = 0;
  /// What tells the source from others: a map, for a checkpoint. It may take a pass over the rows.
  std::function<Config()> identity = {};
  /// All rows of the source, if they are in memory.
  std::optional<Data> arrays = {};
  /// What to call the arrays, if they come straight from files.
  std::optional<NamedData> names = {};
  /// Whether a check has been through all rows of such files.
  bool is_surveyed = false;
  /// The fingerprints of the table's rows, or of the files, that it is made of. Null for any other source.
  std::shared_ptr<const std::vector<uint32_t>> items = {};
  /// The one input of these rows as the arguments of `sparse_rows`, if most of it is zeros.
  std::function<Tensors(std::span<const int64_t> rows)> sparse_input = {};
  /// Each batch has one row, whatever its size should be, since rows would change each other's results.
  bool has_rows_alone = false;
  /// The tokens in each row of the source, if a batch is padded to its longest. Null for any other source.
  std::shared_ptr<const Ints> row_lengths = {};
  /// Where the source's rows lie, if they are the windows of a series. Null for any other source.
  std::shared_ptr<const SeriesWindows> series = {};
  /// A user's reader or map makes the rows, so a row may differ between epochs, or with the others in its batch.
  bool runs_users_code = false;

  /// The dataset has `rows` rows: from `first` on in `picks`, or without those in the source.
  int64_t first = 0, rows = source_rows;
  std::shared_ptr<const Ints> picks = {};

  std::optional<int> batch_size = {};
  bool drops_remainder = false, shuffles = false;
  std::optional<int64_t> seed = {};
  int prefetch = 0;

  int64_t source_row(int64_t row) const { return picks != nullptr ? (*picks)[first + row] : first + row; }
  bool is_whole() const { return picks == nullptr && rows == source_rows; }
};

Dataset dataset_of(const NamedData& arrays);
/// The same dataset, with its rows read from these arrays. They stand for all rows of its source.
Dataset with_arrays(const Dataset& dataset, Data arrays);
/// Refuses arrays that are no rows. `prefix` goes before their names.
void require_rows(const Dataset& dataset, const std::string& prefix = "");

/// The dataset's rows from the shortest to the longest, which is the order that needs the least padding. Empty if it
/// has no `row_lengths`.
Ints rows_by_length(const Dataset& dataset);

/// Goes through the rows in order, some megabytes at a time, or all at once where they are in memory.
void for_each_piece(const Dataset& dataset, const std::function<void(const Data& piece)>& use,
                    bool needs_inputs = true);

/// The types, shapes and checksums of arrays that come piece by piece.
class DataDigest {
 public:
  void add(const Data& piece);
  Config config() const;

 private:
  struct Array {
    std::string name;
    Spec spec;
    uint32_t checksum = 0;
  };
  std::vector<Array> arrays_;
};

/// The identity of the source, with the selection and the ways of dealing it out.
Config identity_of(const Dataset& dataset);

}  // namespace lamina::detail
