#pragma once

#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/tables.h>

#include <filesystem>
#include <map>

#include "core/datasets/splits.h"
#include "core/encoding/encoding.h"

namespace lamina::detail {

struct FeatureRows;
struct SeriesWindows;
class MaskRows;

/// Writes one row of an input as whole numbers. Several threads may call it at once.
using IdFill = std::function<void(int64_t row, int64_t* values)>;

/// What a model gets of a source, but for what depends on the model itself.
struct Examples {
  int64_t rows = 0;
  /// For each of the encoding's texts, one for each row.
  std::vector<std::vector<std::string>> texts = {};
  /// What a tokenizer gets in the place of `texts`, by text and row, where that differs. To it, every space counts.
  std::map<std::pair<size_t, int64_t>, std::string> verbatim_texts = {};
  /// Writes one row of the input that is not text. Several threads may call it at once.
  std::function<void(int64_t row, float* values)> fill = {};
  /// The checksum of all that `fill` works from. It also meets any error that `fill` would.
  std::function<uint32_t()> checksum = {};
  /// For a model that takes ids in an input of this dtype: what to use in the place of `fill`, if that would round
  /// them. Refuses ids that would not arrive unchanged. It may be called only while the `Samples` live.
  std::function<IdFill(DType input)> id_fill = {};
  /// What `fill` spreads, for a table.
  std::shared_ptr<const FeatureRows> features = {};
  /// For each of the encoding's targets: float32 (rows, horizons), or int32 class numbers (rows), which have the
  /// second axis too if there are several horizons.
  Tensors targets = {};
  Tensor weights = {};
  /// To write beside predictions.
  std::vector<io::TextColumn> kept = {};
  /// For a series. Only the rank that reads the table has it.
  std::shared_ptr<const SeriesWindows> series = {};
  /// In the place of `targets`, if each pixel has a class.
  std::shared_ptr<const MaskRows> masks = {};
};

enum class Purpose : uint8_t { learning, scoring, predicting };

/// An open source.
class Samples {
 public:
  virtual ~Samples() = default;

  /// The numbers of the rows or files that can be used, in order.
  virtual Ints items() const = 0;
  /// The items of each class. Without classes, all items are one class.
  virtual std::vector<Ints> items_by_class() const = 0;
  /// Whether a column of dates, in use or not, only rises or only falls.
  virtual bool is_in_time_order() const { return false; }
  /// A checksum of each item's inputs, which neither its place nor the file's spelling changes.
  virtual std::vector<uint32_t> fingerprints(const Ints& items) const = 0;
  virtual Location where(int64_t item) const = 0;
  /// The file of an item's picture. Empty for a source without pictures.
  virtual std::filesystem::path picture_of(int64_t /*item*/) const { return {}; }
  /// Completes the encoding with the statistics and categories of these items.
  virtual void learn(const Ints& /*training*/) {}
  virtual Examples examples(const Ints& items, const std::vector<std::string>& keep) const = 0;

  Encoding encoding;
  /// Warnings so far.
  mutable std::vector<std::string> notes;
};

/// For learning, `encoding` has only its `source`.
std::unique_ptr<Samples> open_table(const std::string& path, Encoding encoding, Purpose purpose);
/// Like `open_table`, but only the first rank reads the file. All ranks make the same calls of the result.
std::unique_ptr<Samples> open_table_on_first_rank(const std::string& path, const Encoding& encoding, Purpose purpose);
/// Like `open_table`, for a file's bytes. `origin` stands for its name.
std::unique_ptr<Samples> open_table_content(std::string_view bytes, const std::string& origin, Encoding encoding,
                                            Purpose purpose);
std::unique_ptr<Samples> open_folder(const std::string& path, Encoding encoding, Purpose purpose);
/// A warning for each class without a file. `members` has each one's files.
std::vector<std::string> notes_on_empty_classes(const std::string& path, const Encoding& encoding,
                                                const std::vector<Ints>& members);
/// To score a model that knows only how many classes it has. Refuses subfolders that do not show their numbers.
std::unique_ptr<Samples> open_folder_of_classes(const std::string& path, Encoding encoding, int64_t classes);
/// Several files or folders, in this order, to predict.
std::unique_ptr<Samples> open_files(const std::vector<std::string>& paths, Encoding encoding);

inline constexpr size_t largest_text_bytes = size_t{64} << 20;
/// What a text file says: without the spaces around it, and with one kind of line break.
std::string plain_text(std::string_view decoded);
/// What it says to a tokenizer: with LF for its line breaks, and without the one that ends its last line.
std::string verbatim_text(std::string_view decoded);
inline uint32_t fingerprint_of_text(std::string_view plain) { return io::checksum(plain, 1); }

}  // namespace lamina::detail
