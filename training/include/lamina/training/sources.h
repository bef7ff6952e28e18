#pragma once

// Data other than arrays: tables, series, texts and folders of pictures.

#include <lamina/training/dataset.h>
#include <lamina/training/model.h>

namespace lamina {

/// One name or several.
struct Names : std::vector<std::string> {
  Names() = default;
  Names(const char* name) : vector{name} {}
  Names(std::string name) : vector{std::move(name)} {}
  Names(std::initializer_list<std::string> names) : vector(names) {}
  Names(std::vector<std::string> names) : vector(std::move(names)) {}
  static Names from_config(const Config& config);
  Config config() const;
};

/// One horizon or several.
struct Horizons : std::vector<int> {
  Horizons() = default;
  Horizons(int horizon) : vector{horizon} {}
  Horizons(std::initializer_list<int> horizons) : vector(horizons) {}
  Horizons(std::vector<int> horizons) : vector(std::move(horizons)) {}
  static Horizons from_config(const Config& config);
  Config config() const;
};

struct WindowOptions {
  LAMINA_OPTIONS(  //
      (std::optional<int>, length, {}, positive,
       "The number of rows in a window; without it, the series' season and size decide."),
      (int, stride, 1, positive, "The rows from the start of one window to the start of the next."),
      (int, sampling_rate, 1, positive, "The distance between a window's rows; 2 takes every other row."),
      (Horizons, horizon, 1, non_negative,
       "How many rows after a window's last row its target lies. Several are the output's last axis."))
};

/// A source of data, which is one of `csv`, `texts`, `text_file` and `images`, and how to read it.
/// docs/reference/data.md has the details.
struct Source {
  LAMINA_OPTIONS(  //
      (std::string, csv, {}, "The path of a table with a row for each sample or time step."),
      (std::string, texts, {}, "The path of a folder with a subfolder of .txt files for each class."),
      (std::string, images, {}, "The path of a folder with a subfolder of pictures for each class."),
      (Names, text, {}, "The table's columns of text, one for each text input of the model."),
      (Names, target, {}, "The columns to predict."),
      (Names, positive, {}, "The target's value that is class 1; all others are class 0."),
      (Names, features, {}, "The input columns, in order; without it, all usable columns but the target."),
      (Names, drop, {}, "The columns to leave out of the input."),
      (Names, categorical, {}, "The columns whose numbers or dates are categories, the target included."),
      (std::optional<std::string>, missing, {}, one_of("error", "mean", "drop", "previous"),
       "Refuses missing values, fills in the mean, drops their rows, or repeats a series' previous number; null fills "
       "in the mean and flags them."),
      (bool, standardize, true, "Scales numbers to mean 0 and variance 1; false passes them on as they are."),
      (std::string, sample_weight, {}, "The column that holds each row's weight in the loss."),
      (std::string, split, "auto", one_of("auto", "last", "random"),
       "Which rows validation_split takes: the last, a random share of each class, or what suits the data."),
      (std::optional<WindowOptions>, window, {}, "Reads the table as a series, cut into windows of rows."),
      (std::string, time, {}, "The column that orders a series; without it, the first that holds times."),
      (std::vector<int>, size, {}, between(1, 16384), "The height and width that pictures are stretched to."),
      (std::string, color, "rgb", one_of("rgb", "gray"), "Whether pictures are read with three channels or one."),
      (std::string, separator, {}, "The character between a table's cells; without it, the file decides."),
      (std::optional<std::string>, decimal, {}, one_of(".", ","),
       "The decimal mark, where the table's numbers leave it open."),
      (std::optional<bool>, day_first, {}, "Whether 01/02/2024 is 1 February, where the table leaves it open."),
      (std::optional<Names>, na, {}, "The cells that mean a missing value, in place of the usual ones."),
      (std::optional<bool>, header, {}, "Whether the table's first row names its columns; null lets the file decide."),
      (bool, robust, false, "Scales numbers by their median and quartiles, and clips outliers smoothly."),
      (int, bins, 0, between(0, 256), "Also encodes each number piecewise linearly, in up to this many bins."),
      (bool, calendar, false, "Also gives the weekday, month and hour of each column of dates."),
      (bool, weigh_columns, false,
       "Scales each input column by how much it tells about the target, and gathers its bins where the target "
       "changes."),
      (Names, group, {}, "The columns that tell several series in one table apart, such as a store."),
      (bool, weigh_groups, false,
       "Divides each series' loss by its mean change from row to row, so that under mae small series count like large "
       "ones."),
      (std::string, masks, {}, "The path of a folder with a mask for each picture of `images`, under the same stem."),
      (Config, mask_classes, {},
       "Maps each class's name to its value, its colour or `other`; without it, the masks' values are the classes."),
      (std::optional<Names>, mask_ignore, {},
       "The values or colours of pixels that have no class; null takes 255 beside small class numbers."),
      (std::string, image, {}, "The table's column with the paths of pictures, relative to the table's folder."),
      (std::string, label_separator, {},
       "The text between a picture's labels, where one target column has several; without it, `;` and `|` are found."),
      (std::vector<Layer>, augment, {},
       "The augmentation layers that change the training pictures at random, together with their targets."),
      (bool, look_back, false,
       "Lets a series' validation windows begin in the training rows, so that all validation rows can be targets."),
      (std::string, text_file, {}, "The path of one long text, whose next tokens a language model learns."),
      (std::string, prompt, {},
       "The table's column with what a language model reads before `text`, and does not learn."),
      (std::optional<int>, length, {}, between(2, 1 << 20),
       "The most tokens that a language model reads at once; a longer text is cut into windows of this length."))
};

struct SplitOptions {
  /// The share of the rows to validate on: a table's last rows, or its classes' if it is sorted by class. Class folders
  /// and `split: random` give this share of each class, drawn at random.
  double validation_split = 0;
  /// The seed of that draw.
  int64_t seed = 0;
  /// The folder of the run that `fit` is to resume. If lamina 0.1.0 began it, the data is prepared as it was then.
  std::string resumes = {};
};

struct PreparedData {
  Dataset train;
  std::optional<Dataset> validation = {};
};

namespace detail {
class TrainingSamples;
}

/// A source to train on, and the encoding that its training rows give.
class TrainingSource {
 public:
  explicit TrainingSource(const Source& source, const SplitOptions& options = {});

  /// The shape of one row of the input that is not text: an Input's `shape`. It is empty if there is only text. Beside
  /// a picture, `features` are a second input.
  Shape shape() const;
  /// The names of the classes; none if the target is a number.
  std::vector<std::string> classes() const;

  /// Gives the encoding to a compiled model, which saves it with itself, and adapts the model's layers. A language
  /// model also gets its loss, and reads bytes if it has no tokenizer.
  PreparedData prepare(const Model& model) const;

 private:
  std::shared_ptr<const detail::TrainingSamples> samples_;
  std::optional<Config> first_attachments_;
};

/// Loads inputs and targets, encoded as the model's training data was. `source` needs only its path. A language model
/// that is not compiled gets its loss.
Dataset load_examples(const Model& model, const Source& source);
/// Loads the inputs alone, encoded likewise, for `predict`.
Dataset load_inputs(const Model& model, const Source& source);
/// Encodes a file's content in memory: a table with its header, one picture or one text. Any number of threads may call
/// it. Warnings are added to `warnings`, or else printed.
Tensors encode_inputs(const Model& model, std::string_view content, std::vector<std::string>* warnings = nullptr);

/// Adapts each Normalization, IntegerLookup and Discretization that has no statistics yet, to what reaches it of this
/// data.
void adapt_layers(const Model& model, const Dataset& data);

/// The names of the training data's classes; none if it had no classes.
std::vector<std::string> class_names(const Model& model);
/// The likeliest class of each row of an output: its name, or else its number. Several labels are joined into one text.
std::vector<std::string> labels_of(const Model& model, const Tensor& predictions, size_t output = 0);

struct PredictFileOptions {
  /// The number of rows in each step.
  int batch_size = BatchOptions().batch_size;
  /// Writes classes in the place of probabilities.
  bool labels = false;
  /// The columns of the table to write in front.
  std::vector<std::string> keep = {};
  /// Says that arrays for a table's model hold its encoded numbers. Without this they are refused.
  bool encoded = false;
  /// With `labels`, writes the probabilities too.
  bool probabilities = false;
};
/// What `lamina predict` does. `x` has an array source for each input, or else one table, folder or picture. `-` is
/// standard input, or as `output` standard output, which gets CSV. For a segmenter, a folder as `output` gets masks as
/// PNG.
void predict_file(const Model& model, const std::vector<std::string>& x, const std::string& output,
                  const PredictFileOptions& options = {});
/// What `lamina encode` does: writes what the model's inputs receive of a table, a folder or a picture.
void encode_file(const Model& model, const std::vector<std::string>& x, const std::string& output);

}  // namespace lamina
