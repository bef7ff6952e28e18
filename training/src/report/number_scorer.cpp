// Outputs that predict numbers, and how they compare with the mean or with a series' last value.

#include <algorithm>
#include <cmath>
#include <span>

#include "core/losses/distance_losses.h"
#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"
#include "report/markup.h"
#include "report/scorer.h"

namespace lamina::detail {
namespace {

constexpr int64_t most_separate_columns = 8;
constexpr size_t most_drawn_targets = 12, most_cases = 1000, most_drawn_series = 4, least_forecasts = 20;
/// More steps of a series than this would blur in its chart.
constexpr int64_t most_drawn_steps = 200;

struct Errors {
  double absolute = 0, squared = 0;

  void add(double error) { absolute += std::abs(error), squared += error * error; }
  void operator+=(const Errors& other) { absolute += other.absolute, squared += other.squared; }
};

/// One of the values in an output's row.
struct NumberColumn {
  double training_sum = 0, training_count = 0;
  /// Of the scored targets, by Welford's method. `variation` sums their squared distances from the mean.
  double count = 0, mean = 0, variation = 0;
  Errors own = {}, trivial = {};

  void add(double truth, double prediction, double trivial_answer) {
    const double distance = truth - mean;
    mean += distance / ++count;
    variation += distance * (truth - mean);
    own.add(prediction - truth);
    trivial.add(trivial_answer - truth);
  }
};

NumberColumn sum_of(std::span<const NumberColumn> columns) {
  NumberColumn sum;
  for (const NumberColumn& column : columns) {
    sum.training_sum += column.training_sum, sum.training_count += column.training_count;
    sum.count += column.count, sum.variation += column.variation;
    sum.own += column.own, sum.trivial += column.trivial;
  }
  return sum;
}

/// A target has one column, or one for each horizon. A wide output without names counts as one target.
class NumberScorer final : public Scorer {
 public:
  NumberScorer(const ScoredOutput& output, int64_t columns, bool is_flat) : output_(output), columns_(columns) {
    const bool has_names = !output.targets.empty() && columns % std::ssize(output.targets) == 0;
    if (has_names) {
      for (const ColumnEncoding& target : output.targets) targets_.push_back({target.name});
    } else if (is_flat && columns > 1 && columns <= most_separate_columns) {
      for (int64_t i = 0; i < columns; ++i) targets_.push_back({format_text("{}[{}]", output.name, i)});
    } else {
      targets_.push_back({output.name});
    }
    width_ = columns_.size() / targets_.size();
    strides_.assign(targets_.size(), 1);
    if (output.series != nullptr && (!has_names || output.series->horizons.size() != width_)) output_.series = nullptr;
  }

  void learn(const OutputBatch& batch) override {
    const std::vector<bool> counted = batch.counted(std::ssize(batch.targets));
    for (size_t i = 0; i < counted.size(); ++i) {
      if (!counted[i] || !std::isfinite(batch.targets[i])) continue;
      NumberColumn& column = columns_[i % columns_.size()];
      column.training_sum += batch.targets[i];
      ++column.training_count;
    }
  }

  bool add(const OutputBatch& batch) override {
    if (batch.targets.size() != batch.predictions.size()) return false;
    if (means_.empty()) learn_means();
    const std::vector<bool> counted = batch.counted(std::ssize(batch.targets));
    const size_t per_row = counted.size() / batch.rows.size();
    for (size_t i = 0; i < counted.size(); ++i) {
      const float truth = batch.targets[i], prediction = batch.predictions[i];
      const size_t column = i % columns_.size(), target = column / width_;
      const int64_t row = batch.rows[i / per_row];
      if (output_.series != nullptr && column % width_ == 0)
        keep_forecast(target, {row, prediction, batch.predictions[i + width_ - 1]});
      // Only a loss that leaves it out can have taken such a target.
      if (!counted[i] || !std::isfinite(truth)) continue;
      const float last = output_.last_value(target, row);
      uses_last_ |= !std::isnan(last);
      columns_[column].add(truth, prediction, std::isnan(last) ? means_[column] : last);
      if (target < most_drawn_targets && std::isfinite(prediction)) keep_case(target, {truth, prediction});
    }
    return true;
  }

  void finish(Assessment& assessment) override {
    for (size_t target = 0; target < targets_.size(); ++target) {
      Regression& regression = targets_[target];
      const NumberColumn all = sum_of(columns_of(target));
      const auto add = [&](const char* measure, const auto& score) {
        assessment.scores.push_back(
            score_of(regression.name, measure, score(all.own), score(all.trivial), trivial_answer(all)));
      };
      add("MAE", [&](const Errors& errors) { return errors.absolute / all.count; });
      add("RMSE", [&](const Errors& errors) { return std::sqrt(errors.squared / all.count); });
      add("R²", [&](const Errors& errors) { return 1 - errors.squared / all.variation; });
      if (regression.cases.empty() || assessment.regressions.size() == most_drawn_targets) continue;
      regression.series = output_.series;
      regression.target = output_.first_target + target;
      for (const NumberColumn& column : output_.series != nullptr ? columns_of(target) : std::span<NumberColumn>()) {
        regression.errors.push_back(column.own.absolute / column.count);
        regression.trivial_errors.push_back(column.trivial.absolute / column.count);
      }
      assessment.regressions.push_back(std::move(regression));
    }
  }

 private:
  std::span<NumberColumn> columns_of(size_t target) { return std::span(columns_).subspan(target * width_, width_); }

  /// A step that training always masked takes the mean of all steps. Without training rows, they are NaN.
  void learn_means() {
    for (size_t target = 0; target < targets_.size(); ++target) {
      const NumberColumn all = sum_of(columns_of(target));
      for (const NumberColumn& column : columns_of(target)) {
        const NumberColumn& known = column.training_count > 0 ? column : all;
        means_.push_back(known.training_sum / known.training_count);
      }
    }
  }

  std::string trivial_answer(const NumberColumn& all) const {
    if (uses_last_) return "the last value";
    if (all.training_count == 0) return "";
    return width_ > 1 ? "each value's mean" : "the mean, " + in_short(all.training_sum / all.training_count);
  }

  /// Keeps every so many, and only half as many whenever there are too many.
  void keep_case(size_t target, Regression::Case each) {
    std::vector<Regression::Case>& cases = targets_[target].cases;
    if (targets_[target].case_count++ % strides_[target] != 0) return;
    if (cases.size() == most_cases) {
      for (size_t i = 0; i < most_cases / 2; ++i) cases[i] = cases[2 * i];
      cases.resize(most_cases / 2);
      strides_[target] *= 2;
    }
    cases.push_back(each);
  }

  void keep_forecast(size_t target, Regression::Forecast forecast) {
    const SeriesWindows& windows = *output_.series;
    const auto series = static_cast<size_t>(windows.series_of[forecast.window]);
    if (target >= most_drawn_targets || series >= most_drawn_series) return;
    targets_[target].forecasts.resize(most_drawn_series);
    std::deque<Regression::Forecast>& kept = targets_[target].forecasts[series];
    kept.insert(std::ranges::upper_bound(kept, forecast.window, {}, &Regression::Forecast::window), forecast);
    while (kept.size() > least_forecasts &&
           windows.last[kept.back().window] - windows.last[kept.front().window] >= most_drawn_steps)
      kept.pop_front();
  }

  ScoredOutput output_;
  std::vector<NumberColumn> columns_;
  std::vector<double> means_;
  std::vector<Regression> targets_;
  /// The number of each target's columns.
  size_t width_ = 1;
  Ints strides_;
  bool uses_last_ = false;
};

}  // namespace

std::unique_ptr<Scorer> number_scorer(const ScoredOutput& output) {
  const std::optional<Loss> loss = losses_of(output.model).at(output.index);
  const Shape shape = output.model.outputs()[output.index].shape();
  if (!loss || (suggests_classes(output) && !is_distance(*loss))) return nullptr;
  // Under a cosine, the length of a prediction means nothing.
  if (class_of(*loss) == "CosineSimilarity" || shape.empty()) return nullptr;
  const Dim all = Shape(shape.begin() + 1, shape.end()).elements(), columns = all.known() ? all : shape.back();
  return std::make_unique<NumberScorer>(output, std::max<int64_t>(columns.code(), 1), shape.rank() == 2);
}

}  // namespace lamina::detail
