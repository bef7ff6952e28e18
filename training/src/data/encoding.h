#pragma once

#include <lamina/training/sources.h>

namespace lamina::detail {

struct ColumnEncoding {
  /// A number or a date becomes (value - center) / scale, and a missing one counts as `mean`.
  LAMINA_OPTIONS((std::string, name, {}), (std::string, kind, "number", one_of("number", "date", "category")),
                 (double, mean, 0), (double, center, 0), (double, scale, 1, positive), (Names, categories, {}))

  bool is_category() const { return kind == "category"; }
  int64_t width() const { return is_category() ? std::ssize(categories) : 1; }
};

/// How a source becomes a model's inputs and targets. It is saved with the model.
struct Encoding {
  /// `source` has no path. The model's inputs are one for each of `texts`, and then the features or the picture.
  LAMINA_OPTIONS((Source, source, {}), (bool, has_pictures, false), (Names, texts, {}),
                 (std::vector<ColumnEncoding>, features, {}), (std::vector<ColumnEncoding>, targets, {}))

  /// Of one row of the input that is not text.
  Shape shape() const;
};

std::optional<Encoding> encoding_of(const Model& model);
void set_encoding(const Model& model, const Encoding& encoding);
/// For a model that is cut from another: it has the same inputs, but other outputs.
void copy_input_encoding(const Model& from, const Model& to);

const std::string& path_of(const Source& source);
/// Refuses options that do not go together.
void check_source(const Source& source);
/// The encoding for another file, with what `source` says of that file. Refuses what would change the encoding.
Encoding adjusted(Encoding encoding, const Source& source);
/// Whether a model that has `saved` can go on training with data that gives `learned`.
bool serves_for(const Encoding& saved, const Encoding& learned);

}  // namespace lamina::detail
