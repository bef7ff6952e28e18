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

struct WindowOptions {
  /// A window has `length` rows, `sampling_rate` apart, and the next starts `stride` rows later. Its target is
  /// `horizon` rows after its last row.
  LAMINA_OPTIONS((int, length, {}, required, positive), (int, stride, 1, positive), (int, sampling_rate, 1, positive),
                 (int, horizon, 1, non_negative))
};

/// One of `csv`, `texts` and `images`, and how to read it. docs/data.md describes each option.
struct Source {
  LAMINA_OPTIONS((std::string, csv, {}), (std::string, texts, {}), (std::string, images, {}), (Names, text, {}),
                 (Names, target, {}), (Names, positive, {}), (Names, features, {}), (Names, drop, {}),
                 (Names, categorical, {}), (std::optional<std::string>, missing, {}, one_of("error", "mean", "drop")),
                 (bool, standardize, true), (std::string, sample_weight, {}),
                 (std::string, split, "auto", one_of("auto", "last", "random")),
                 (std::optional<WindowOptions>, window, {}), (std::string, time, {}),
                 (std::vector<int>, size, {}, between(1, 16384)), (std::string, color, "rgb", one_of("rgb", "gray")),
                 (std::string, separator, {}), (std::optional<std::string>, decimal, {}, one_of(".", ",")),
                 (std::optional<bool>, day_first, {}), (std::optional<Names>, na, {}),
                 (std::optional<bool>, header, {}))
};

struct SplitOptions {
  /// A table's last rows, or its classes' if it is sorted by class. Of class folders, and under `split: random`, this
  /// share of each class, drawn by `seed`.
  double validation_split = 0;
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

  /// Of one row of the input that is not text: an Input's `shape`. Empty if there is only text.
  Shape shape() const;
  /// Empty if the target is a number.
  std::vector<std::string> classes() const;

  /// Gives the encoding to a compiled model, which saves it with itself, and adapts the model's layers.
  PreparedData prepare(const Model& model) const;

 private:
  std::shared_ptr<const detail::TrainingSamples> samples_;
  std::optional<Config> first_attachments_;
};

/// Inputs and targets, encoded as the model's training data was. `source` needs only its path.
Dataset load_examples(const Model& model, const Source& source);
/// The same without targets, for `predict`.
Dataset load_inputs(const Model& model, const Source& source);
/// The same for a file's content in memory: a table with its header, one picture or one text. Any number of threads may
/// call it. Warnings are added to `warnings`, or else printed.
Tensors encode_inputs(const Model& model, std::string_view content, std::vector<std::string>* warnings = nullptr);

/// Adapts each Normalization and IntegerLookup that has no statistics yet, to what reaches it of this data.
void adapt_layers(const Model& model, const Dataset& data);

/// Those of the training data. Empty if it had none.
std::vector<std::string> class_names(const Model& model);
/// The likeliest class of each row of an output: its name, or else its number.
std::vector<std::string> labels_of(const Model& model, const Tensor& predictions, size_t output = 0);

struct PredictFileOptions {
  int batch_size = BatchOptions().batch_size;
  /// Writes classes in the place of probabilities.
  bool labels = false;
  /// Columns of the table to write in front.
  std::vector<std::string> keep = {};
  /// Arrays for a table's model hold its encoded numbers. Without this they are refused.
  bool encoded = false;
};
/// What `lamina predict` does. `x` has an array source for each input, or else one table, folder or picture.
void predict_file(const Model& model, const std::vector<std::string>& x, const std::string& output,
                  const PredictFileOptions& options = {});
/// What `lamina encode` does: writes what the model's inputs receive of a table, a folder or a picture.
void encode_file(const Model& model, const std::vector<std::string>& x, const std::string& output);

}  // namespace lamina
