#pragma once

#include <lamina/io/detail/csv_writer.h>

#include "data/encoding.h"
#include "datasets/folds.h"

namespace lamina::detail {

/// What a model gets of a source, but for what depends on the model itself.
struct Examples {
  int64_t rows = 0;
  /// For each of the encoding's texts, one for each row.
  std::vector<std::vector<std::string>> texts = {};
  /// Writes one row of the input that is not text. Several threads may call it at once.
  std::function<void(int64_t row, float* values)> fill = {};
  /// Of all that `fill` works from. It also meets any error that `fill` would.
  std::function<uint32_t()> checksum = {};
  /// For each of the encoding's targets: float32 (rows, 1), or int32 class numbers (rows).
  Tensors targets = {};
  Tensor weights = {};
  /// To write beside predictions.
  std::vector<io::TextColumn> kept = {};
};

/// Rows of a table or files of a folder, by their numbers, in order.
struct ItemSplit {
  Ints train, validation;
};

enum class Purpose : uint8_t { learning, scoring, predicting };

/// An open source.
class Samples {
 public:
  virtual ~Samples() = default;

  virtual Ints items() const = 0;
  virtual ItemSplit split(double fraction, int64_t seed) const = 0;
  virtual ItemSplit split(const Fold& fold) const = 0;
  /// Completes the encoding with the statistics and categories of these items.
  virtual void learn(const Ints& /*training*/) {}
  virtual Examples examples(const Ints& items, const std::vector<std::string>& keep) const = 0;

  Encoding encoding;
  /// Warnings so far.
  mutable std::vector<std::string> notes;
};

/// For learning, `encoding` has only its `source`.
std::unique_ptr<Samples> open_table(const std::string& path, Encoding encoding, Purpose purpose);
/// The same of a file's bytes. `origin` stands for its name.
std::unique_ptr<Samples> open_table_content(std::string_view bytes, const std::string& origin, Encoding encoding,
                                            Purpose purpose);
std::unique_ptr<Samples> open_folder(const std::string& path, Encoding encoding, Purpose purpose);

inline constexpr size_t largest_text_bytes = size_t{64} << 20;
/// What a text file says: without the spaces around it, and with one kind of line break.
std::string plain_text(std::string_view decoded);

/// The first `floor(count * (1 - fraction))` of the items train, as in Keras. Refuses a part without any.
ItemSplit split_last(const Ints& items, double fraction);
/// Validates on this share of each class's items, and leaves each class one to train on. Refuses a part without any.
ItemSplit split_each_class(const std::vector<Ints>& classes, double fraction, int64_t seed, const char* items_name);
/// Deals the items of each class out to the folds.
ItemSplit fold_each_class(const std::vector<Ints>& classes, const Fold& fold);
Ints numbers_below(int64_t count);

}  // namespace lamina::detail
