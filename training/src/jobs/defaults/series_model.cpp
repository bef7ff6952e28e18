// The default model of a series. It forecasts the change from a window's last value, in units of the window's own
// spread, so that trends and series of any scale look alike to it. It starts as the last value, and a penalty keeps it
// there unless the training rows show something better.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/datasets/series_windows.h"
#include "data/season.h"
#include "data/table_layout.h"
#include "jobs/defaults/choice.h"
#include "jobs/defaults/spread_floor.h"

namespace lamina::detail {
namespace {

/// With fewer windows, a hidden layer learns them by heart.
constexpr int64_t fewest_windows_for_hidden_layer = 500;

/// What the training rows show.
struct SeriesLook {
  /// Its window is complete.
  Encoding encoding;
  /// For each target, the values of each series.
  std::vector<std::vector<std::vector<float>>> values = {};
  int64_t windows = 0;

  SeriesLook(const Problem& problem, Source source) {
    const WindowOptions given = *source.window;
    // The shortest window gives all training rows, from which the real length follows.
    source.window = {.length = 1, .horizon = std::ranges::min(given.horizon)};
    const TrainingSamples samples = problem.open(source);
    const SeriesWindows& rows = *samples.training_examples().series;
    for (const std::vector<float>& all : rows.values) {
      std::vector<std::vector<float>>& target = values.emplace_back();
      for (const SeriesWindows::Series& series : rows.series)
        target.emplace_back(all.begin() + series.first, all.begin() + series.end);
    }
    encoding = samples.encoding();
    encoding.source.window = given;
    if (!given.length) encoding.source.window->length = window_length_for(values[0], encoding);
    const int64_t span = int64_t{length() - 1} * given.sampling_rate + std::ranges::max(given.horizon);
    for (const std::vector<float>& series : values[0])
      windows += std::max<int64_t>(std::ssize(series) - span + given.stride - 1, 0) / given.stride;
    windows = std::max<int64_t>(windows, 1);
  }

  const WindowOptions& window() const { return *encoding.source.window; }
  int length() const { return window().length.value_or(1); }

  /// Where a target's own past is in the input, if it is there.
  std::optional<int64_t> slot_of(size_t target) const {
    int64_t slot = 0;
    for (const ColumnEncoding& column : encoding.features) {
      if (column.name == encoding.targets[target].name) return slot;
      slot += column.width();
    }
    return {};
  }
};

/// The lines of `model.layers`, with names that differ.
class SeriesLayers {
 public:
  /// `arguments` is YAML. Gives the layer's name, as YAML.
  std::string add(const char* class_name, const std::string& name, const std::string& arguments) {
    std::string quoted = '"' + head_name({.column = name}, taken_) + '"';
    text_ += format_text("  - {}: {{name: {}, {}}}\n", class_name, quoted, arguments);
    return quoted;
  }

  Config model(const Names& outputs) const {
    return config_of(
        format_text("layers:\n{}{}", text_, outputs.size() > 1 ? format_text("outputs: [{}]", to_text(outputs)) : ""));
  }

 private:
  std::string text_;
  std::set<std::string> taken_;
};

/// Two digits are all that a rule of thumb has.
double with_two_digits(double value) { return config_of(fmt::format("{:.2g}", value)).as_real(); }

std::vector<TargetHead> head_for_each_target(const Problem& problem, const Encoding& encoding) {
  if (problem.heads.size() == encoding.targets.size()) return problem.heads;
  std::vector<TargetHead> heads;
  for (const ColumnEncoding& target : encoding.targets) heads.push_back({1, problem.heads[0].activation, target.name});
  return heads;
}

std::string add_plain_head(SeriesLayers& layers, const TargetHead& head, const std::string& input, int64_t horizons) {
  if (head.units == 1 || horizons == 1)
    return layers.add(
        "Dense", head.column,
        format_text("inputs: {}, units: {}, activation: {}", input, head.units * horizons, head.activation));
  layers.add("Dense", head.column + "_scores", format_text("inputs: {}, units: {}", input, head.units * horizons));
  layers.add("Reshape", head.column + "_by_horizon", format_text("target_shape: [{}, {}]", horizons, head.units));
  return layers.add("Activation", head.column, "activation: softmax");
}

/// For each horizon, the window's rows that are whole seasons before the target, and before the last row. Empty if the
/// window holds none.
std::vector<Ints> seasonal_rows(const SeriesLook& look, size_t target) {
  const Horizons& horizons = look.window().horizon;
  std::vector<Ints> rows(horizons.size());
  const auto add_if_in_window = [&](const auto& rows_back) {
    if (std::ranges::any_of(horizons, [&](int horizon) { return rows_back(horizon) >= look.length(); })) return;
    for (size_t i = 0; i < horizons.size(); ++i) rows[i].push_back(look.length() - 1 - rows_back(horizons[i]));
  };
  for (const int64_t season :
       look.window().sampling_rate == 1 ? seasons_of(look.values[target], look.encoding) : Ints()) {
    const auto whole_seasons = [season](int64_t horizon) { return (horizon + season - 1) / season * season; };
    add_if_in_window([&](int64_t horizon) { return whole_seasons(horizon) - horizon; });
    add_if_in_window([&](int64_t horizon) { return whole_seasons(horizon) - horizon + season; });
    add_if_in_window(whole_seasons);
  }
  return rows[0].empty() ? std::vector<Ints>() : rows;
}

class Forecaster {
 public:
  explicit Forecaster(const SeriesLook& look) : look_(look), horizons_(look.encoding.horizons()) {
    last_ = layers_.add("ops.GetItem", "last_row", "key: [{}, {start: -1}]");
    const std::string changes = layers_.add("ops.Subtract", "changes", format_text("inputs: [input, {}]", last_));
    spread_ = layers_.add("ops.Std", "spread", "axis: 1, keepdims: true");
    scaled_ = layers_.add("ops.DivideNoNan", "scaled", format_text("inputs: [{}, {}]", changes, spread_));
    if (look.encoding.shape()[1] == 1) return;
    // All columns' latest rows, and their levels, which tanh keeps from running away with a trend.
    constexpr int recent_rows = 8;
    layers_.add("ops.GetItem", "recent",
                format_text("key: [{{}}, {{start: {}}}]", -std::min(recent_rows, look.length())));
    const std::string recent = layers_.add("Flatten", "recent_flat", "");
    layers_.add("Normalization", "levels", format_text("inputs: {}", last_));
    layers_.add("Activation", "levels_bounded", "activation: tanh");
    const std::string levels = layers_.add("Flatten", "levels_flat", "");
    columns_ = layers_.add("Concatenate", "columns", format_text("inputs: [{}, {}]", recent, levels));
  }

  /// Gives the output's name.
  std::string add_output(const TargetHead& head, size_t target, bool is_one_of_several) {
    const std::string prefix = is_one_of_several ? head.column + "_" : "";
    if (head.activation != "linear") {
      has_hidden_layer = true;
      const std::string hidden =
          layers_.add("Dense", prefix + "hidden", format_text("inputs: {}, units: 32, activation: relu", columns_));
      return add_plain_head(layers_, head, hidden, horizons_);
    }
    const auto column_of = [&](const std::string& all, const char* name) {
      return layers_.add("ops.GetItem", prefix + name,
                         format_text("inputs: {}, key: [\"...\", {}]", all, look_.slot_of(target).value_or(0)));
    };
    // `check_forecaster_slots` knows this model by the names `last_row` and `last_value`.
    const std::string last = column_of(last_, "last_value");
    const std::string unit = add_floor(prefix, column_of(spread_, "unit"), last, target);
    const std::string past = column_of(scaled_, "past");
    const Names terms = add_terms(prefix, past, target);
    const std::string sum =
        terms.size() > 1 ? layers_.add("Add", prefix + "sum", format_text("inputs: [{}]", to_text(terms))) : terms[0];
    const std::string change =
        layers_.add("ops.Multiply", prefix + "change", format_text("inputs: [{}, {}]", sum, unit));
    return layers_.add("ops.Add", head.column, format_text("inputs: [{}, {}]", last, change));
  }

  const SeriesLayers& layers() const { return layers_; }
  bool has_hidden_layer = false, has_pattern = false;

 private:
  /// Gives the name of the unit with its floor.
  std::string add_floor(const std::string& prefix, std::string unit, const std::string& last, size_t target) {
    const SpreadFloor least = spread_floor_for(look_.values[target], look_.window());
    const auto with_constant = [&](const char* op, const char* name, const std::string& input, double value) {
      return layers_.add(op, prefix + name,
                         format_text("inputs: [{}, {{value: {}, dtype: float32}}]", input, with_two_digits(value)));
    };
    if (least.absolute > 0) unit = with_constant("ops.Maximum", "floored_unit", unit, least.absolute);
    if (least.relative == 0) return unit;
    const std::string level = layers_.add("ops.Abs", prefix + "level", format_text("inputs: {}", last));
    const std::string share = with_constant("ops.Multiply", "share_of_level", level, least.relative);
    return layers_.add("ops.Maximum", prefix + "unit_for_level", format_text("inputs: [{}, {}]", unit, share));
  }

  /// As in the lasso, the penalty is a multiple of the noise in a weight's gradient, which falls with the data's root.
  std::string penalty(double strength) const {
    return format_text("{{L1: {{l1: {}}}}}", with_two_digits(strength / std::sqrt(look_.windows * horizons_)));
  }

  std::string add_term(const std::string& name, const std::string& input, int64_t units, double strength) {
    return layers_.add(
        "Dense", name,
        format_text("inputs: {}, units: {}, use_bias: false, kernel_initializer: zeros, kernel_regularizer: {}", input,
                    units, penalty(strength)));
  }

  /// The parts whose sum is the change. Their strengths did best over twenty real and made-up series.
  Names add_terms(const std::string& prefix, const std::string& past, size_t target) {
    const double evidence = evidence_of_pattern(look_.values[target], look_.encoding),
                 strength = std::pow(20, 1 - evidence);
    const bool is_predictable = evidence > 0;
    has_pattern |= is_predictable;
    Names terms =
        layers_.add("Dense", prefix + "linear",
                    format_text("units: {}, kernel_initializer: zeros, kernel_regularizer: {}, bias_regularizer: {}",
                                horizons_, penalty(strength), penalty(strength)));
    if (!columns_.empty()) terms.push_back(add_term(prefix + "from_columns", columns_, horizons_, 3));
    if (look_.windows >= fewest_windows_for_hidden_layer && (is_predictable || !columns_.empty())) {
      has_hidden_layer = true;
      const std::string all = columns_.empty() ? past
                                               : layers_.add("Concatenate", prefix + "all",
                                                             format_text("inputs: [{}, {}]", past, columns_));
      const std::string hidden =
          layers_.add("Dense", prefix + "hidden", format_text("inputs: {}, units: 32, activation: relu", all));
      terms.push_back(add_term(prefix + "nonlinear", hidden, horizons_, std::min(0.3 * strength, 3.0)));
    } else if (const std::vector<Ints> rows = seasonal_rows(look_, target); is_predictable && !rows.empty()) {
      // Few windows suffice for these few weights, which all horizons share.
      const std::string seasons =
          layers_.add("ops.Take", prefix + "seasons",
                      format_text("inputs: [{}, {{value: {}, dtype: int32}}], axis: 1", past, write_value(rows)));
      add_term(prefix + "from_seasons", seasons, 1, 0.3 * strength);
      terms.push_back(layers_.add("Flatten", prefix + "seasonal", ""));
    }
    return terms;
  }

  const SeriesLook& look_;
  int64_t horizons_;
  SeriesLayers layers_;
  /// The names of layers. `columns_` is empty if the target is the only input.
  std::string last_, spread_, scaled_, columns_;
};

/// Whether the input has the plain past of each numeric target, from which to go on.
bool can_go_on_from_last_values(const Problem& problem, const SeriesLook& look, const std::vector<TargetHead>& heads) {
  const Source& source = problem.source;
  const bool changes_numbers =
      source.robust || source.bins > 0 || (source.standardize && problem.train.find("standardize") != nullptr);
  bool has_number = false;
  for (size_t target = 0; target < heads.size(); ++target) {
    if (heads[target].activation != "linear") continue;
    if (!look.slot_of(target)) return false;
    has_number = true;
  }
  return has_number && !changes_numbers && look.length() > 1;
}

/// The model picks a target by its slot, which new categories in front of it would move when the data is next updated.
void put_targets_first(const Problem& problem, SeriesLook& look, Choice& choice) {
  std::vector<ColumnEncoding>& features = look.encoding.features;
  const auto is_target = [&](const ColumnEncoding& column) {
    return !column.is_category() && std::ranges::count(look.encoding.targets, column.name, &ColumnEncoding::name) > 0;
  };
  const auto first_category = std::ranges::find_if(features, &ColumnEncoding::is_category);
  if (!problem.source.features.empty() || std::none_of(first_category, features.end(), is_target)) return;
  std::stable_partition(features.begin(), features.end(), is_target);
  Names names;
  for (const ColumnEncoding& column : features) names.push_back(column.name);
  choice.train.set("features", names.config());
  // A source with `features` no longer says so itself.
  if (!look.encoding.left_out.empty())
    choice.summary = format_text(", without {}", quoted_names(look.encoding.left_out));
}

void set_series_losses(Choice& choice, const std::vector<TargetHead>& heads, int64_t horizons) {
  Config losses = Config::list(), metrics = Config::list();
  for (const TargetHead& head : heads) {
    const bool is_number = head.activation == "linear", is_binary = head.activation == "sigmoid";
    losses.push_back(is_number ? "mae" : (is_binary ? "binary_crossentropy" : "sparse_categorical_crossentropy"));
    metrics.push_back(Config::list({is_number ? "mae" : (is_binary && horizons > 1 ? "binary_accuracy" : "accuracy")}));
  }
  choice.compile.set("loss", heads.size() == 1 ? losses.items()[0] : losses);
  choice.compile.set("metrics", heads.size() == 1 ? metrics.items()[0] : metrics);
}

/// `may_overfit` keeps the best epoch. Without a hidden layer the last is better, since few validation rows pick by
/// luck.
void set_series_training(Choice& choice, const Problem& problem, int64_t windows, double rate, int64_t most_epochs,
                         bool may_overfit) {
  constexpr int64_t most_steps = 10'000;
  const int64_t batch_size = problem.fit_setting("batch_size", std::clamp<int64_t>(windows / 16, 8, 256));
  const int64_t pass = (windows + batch_size - 1) / batch_size,
                steps = std::min(pass, problem.fit_setting("steps_per_epoch", pass));
  const int64_t epochs = problem.fit_setting("epochs", std::clamp<int64_t>(most_steps / steps, 3, most_epochs));
  choice.compile.set(
      "optimizer",
      config_of(format_text("Adam: {{learning_rate: {{CosineDecay: {{initial_learning_rate: {}, decay_steps: {}}}}}}}",
                            with_two_digits(rate), std::max<int64_t>(epochs * steps, 1))));
  choice.fit.set("epochs", epochs);
  choice.fit.set("batch_size", batch_size);
  if (may_overfit && problem.validates())
    choice.fit.set("callbacks", config_of(format_text("[EarlyStopping: {{patience: {}, restore_best_weights: true}}]",
                                                      most_epochs / 2)));
}

void choose_forecaster(const Problem& problem, SeriesLook& look, const std::vector<TargetHead>& heads, Choice& choice) {
  put_targets_first(problem, look, choice);
  Forecaster forecaster(look);
  Names outputs;
  for (size_t target = 0; target < heads.size(); ++target)
    outputs.push_back(forecaster.add_output(heads[target], target, heads.size() > 1));
  choice.model = forecaster.layers().model(outputs);
  choice.train.set("standardize", false);
  choice.train.set("weigh_groups", true);
  choice.summary = format_text("a {} forecaster over {} rows{}", forecaster.has_hidden_layer ? "nonlinear" : "linear",
                               look.length(), choice.summary);
  choice.comment = format_text(
      "The forecast is the window's last value plus a change, which is learned in units of the window's own spread. "
      "The penalties keep that change small{}. The loss is the error as a share of each series' mean change from row "
      "to row. To try other columns, horizons or another window, change the config that has no model.",
      forecaster.has_pattern ? "" : ", and are strong here, because the training rows look like a random walk");
  // Adam moves all of a window's weights at once, and their sum must stay below the noise that the data has anyway.
  const double rate = std::min({0.02, 0.4 / look.length(), 0.2 / std::sqrt(look.windows)});
  set_series_training(choice, problem, look.windows, rate, 100, forecaster.has_hidden_layer);
}

void choose_recurrent(const Problem& problem, const SeriesLook& look, const std::vector<TargetHead>& heads,
                      Choice& choice) {
  SeriesLayers layers;
  const std::string state = layers.add("GRU", "state", "units: 32");
  const std::string last = layers.add("ops.GetItem", "last_row", "inputs: input, key: [{}, -1]");
  const std::string both = layers.add("Concatenate", "both", format_text("inputs: [{}, {}]", state, last));
  Names outputs;
  for (const TargetHead& head : heads) outputs.push_back(add_plain_head(layers, head, both, look.encoding.horizons()));
  choice.model = layers.model(outputs);
  choice.summary = format_text("a GRU over {} rows", look.length());
  choice.comment =
      "A GRU reads each window, and the outputs see its state and the last row. Try other units, or another "
      "window.length.";
  set_series_training(choice, problem, look.windows, 0.01, 40, true);
}

/// A short series needs a larger share, for its validation rows to span the horizons a few times.
double share_for_horizons(const Problem& problem, const SeriesLook& look) {
  constexpr double largest_share = 0.4;
  const double share = problem.rule.fraction,
               rows = static_cast<double>(median_rows(look.values[0], std::ranges::max(look.window().horizon) + 1)) /
                      (1 - share);
  if (share == 0 || problem.fit.find("validation_split") != nullptr) return share;
  const auto [nearest, farthest] = std::ranges::minmax(look.window().horizon);
  return std::clamp(std::ceil(100 * (farthest - nearest + 2) / rows) / 100, share, largest_share);
}

}  // namespace

Choice series_model(const Problem& problem) {
  Choice choice;
  Source source = problem.source;
  if (problem.train.find("missing") == nullptr) choice.train.set("missing", *(source.missing = "previous"));
  if (problem.train.find("look_back") == nullptr) choice.train.set("look_back", source.look_back = true);
  Problem split = problem;
  SeriesLook look(split, source);
  split.rule.fraction = share_for_horizons(problem, look);
  if (split.rule.fraction != problem.rule.fraction) {
    look = SeriesLook(split, source);
    choice.fit.set("validation_split", split.rule.fraction);
  }
  choice.train.set("window", Config::map({{"length", look.length()}}));

  const std::vector<TargetHead> heads = head_for_each_target(problem, look.encoding);
  if (can_go_on_from_last_values(problem, look, heads)) {
    choose_forecaster(problem, look, heads, choice);
  } else {
    choose_recurrent(problem, look, heads, choice);
  }
  set_series_losses(choice, heads, look.encoding.horizons());
  return choice;
}

}  // namespace lamina::detail
