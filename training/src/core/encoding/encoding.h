#pragma once

#include "core/encoding/column_encoding.h"
#include "core/encoding/picture_resizing.h"

namespace lamina::detail {

/// How a source becomes a model's inputs and targets. It is saved with the model.
struct Encoding {
  /// `source` has no path. The model's inputs are one for each of `texts`, and then the picture, the features, or both.
  /// `version` is 1 for what lamina 0.1.0 has stored, whose files are read as they were then.
  /// `left_out` has the columns that training itself left out, and `numbered_columns` counts those of a table without
  /// a header.
  /// `pictures_as_shown`: on white and with all 16 bits, and not as Keras reads them.
  /// `rounds_pixels`: a resized picture is rounded to its own bit depth, so that it can be held in that.
  /// `resizing`: a pretrained model's way to `source.size`. Without it, pictures are stretched as in Keras.
  /// `time_step`: from one row of a series to the next, in seconds if it is dated; 0 if there is no regular one.
  /// `skipped_weekdays`: those on which a series has no rows, such as a market's weekend. Sunday is 0.
  /// `masks`: a MaskEncoding (data/mask_encoding.h), if the target is a class for each pixel.
  /// `predicts_tokens`: the targets are the next tokens of the one text, as for a language model.
  LAMINA_OPTIONS((int, version, 2, between(1, 2)), (Source, source, {}), (bool, has_pictures, false),
                 (Names, texts, {}), (std::vector<ColumnEncoding>, features, {}),
                 (std::vector<ColumnEncoding>, targets, {}), (Names, left_out, {}),
                 (int, numbered_columns, 0, non_negative), (SavedSpelling, time_spelling, {}),
                 (bool, pictures_as_shown, false), (bool, rounds_pixels, false), (double, time_step, 0),
                 (bool, time_is_dated, false), (std::optional<PictureResizing>, resizing, {}),
                 (std::vector<int>, skipped_weekdays, {}, between(0, 6)), (Config, masks, {}),
                 (bool, predicts_tokens, false))

  /// The shape of one row of the input that is not text.
  Shape shape() const;
  /// Whether that input is only whole numbers as the table has them.
  bool gives_whole_numbers() const;
  /// Whether the targets lie after their windows, so that their own past may be an input.
  bool forecasts() const;
  /// How many values each target has: one for each horizon.
  int64_t horizons() const;
  /// The classes of the first target that has any.
  Names class_names() const;
};

/// As a model file's attachments hold it.
std::optional<Encoding> encoding_in(const Config& attachments);
Config with_encoding(Config attachments, const Encoding& encoding);
/// Version 1 as it is stored, but for its source's options, which a resumed run compares with the stored ones.
Config with_source(Config attachments, Source source);

const std::string& path_of(const Source& source);
/// The options in a config, which may give a column as its number.
Source read_source(Config config, std::string_view owner);
/// Refuses options that do not go together.
void check_source(const Source& source);
/// The encoding for another file, with what `source` says of that file. Refuses what would change the encoding.
Encoding adjusted(Encoding encoding, const Source& source);

/// How many of the model's inputs the encoding's texts go to. Two texts for one input with a tokenizer are a pair.
size_t text_input_count(const Encoding& encoding, const Model& model);

/// Adjusts the encoding to a model that takes pictures of another size, or longer windows, with the same weights. False
/// if its inputs differ in another way.
bool fit_to_inputs(Encoding& encoding, const Model& model);

}  // namespace lamina::detail
