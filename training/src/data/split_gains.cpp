#include "data/split_gains.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <span>

namespace lamina::detail {
namespace {

// Usual values for boosting. Other settings near them changed the scores of docs/performance.md no more than a seed.
constexpr int tree_count = 100, tree_depth = 5;
constexpr double fewest_leaf_rows = 5, shrinkage = 0.05;
/// A split looks at this share of the columns, so that columns which say the same thing share its gain.
constexpr double column_share = 0.4;
/// Categories are ordered as if each had this many more rows of the mean, which keeps rare ones in the middle.
constexpr double prior_rows = 10;

class BoostedTrees {
 public:
  BoostedTrees(const std::vector<LevelColumn>& columns, std::vector<float> targets)
      : columns_(columns),
        residuals_(std::move(targets)),
        mixed_(columns[0].levels.size()),
        width_(residuals_.size() / mixed_.size()) {
    for (const LevelColumn& column : columns) gains_.emplace_back(column.level_count);
    totals_.resize(std::ranges::max(columns, {}, &LevelColumn::level_count).level_count);
  }

  std::vector<std::vector<double>> gains() && {
    std::vector<int32_t> rows(mixed_.size());
    std::iota(rows.begin(), rows.end(), 0);
    for (int tree = 0; tree < tree_count; ++tree) {
      mix_residuals();
      // The standard leaves the result of std::shuffle open.
      for (size_t i = 1; i < rows.size(); ++i) std::swap(rows[i], rows[random_() % (i + 1)]);
      grow(std::span(rows).first(rows.size() / 2), std::span(rows).subspan(rows.size() / 2), tree_depth);
    }
    return std::move(gains_);
  }

 private:
  using Rows = std::span<int32_t>;
  struct Total {
    double sum = 0, rows = 0;
  };
  struct Split {
    double score = 0;
    size_t column = 0;
    /// For a number, only the highest of them.
    std::vector<uint16_t> left_levels = {};
  };

  double uniform() { return static_cast<double>(random_()) / std::mt19937::max(); }

  /// A tree splits by one random mixture of the targets, so that many classes cost no more than two.
  void mix_residuals() {
    std::vector<float> mixture(width_, 1);
    for (size_t i = 0; width_ > 1 && i < width_; ++i) mixture[i] = static_cast<float>(2 * uniform() - 1);
    for (size_t row = 0; row < mixed_.size(); ++row)
      mixed_[row] = std::inner_product(mixture.begin(), mixture.end(), &residuals_[row * width_], 0.0F);
  }

  double mean_of(Rows rows) const {
    double sum = 0;
    for (const int32_t row : rows) sum += mixed_[row];
    return sum / static_cast<double>(rows.size());
  }

  /// Fills `totals_`, and gives the levels that the rows have, in the order in which a split may part them.
  std::vector<uint16_t> count_levels(const LevelColumn& column, Rows rows, double mean) {
    std::fill_n(totals_.begin(), column.level_count, Total());
    for (const int32_t row : rows) {
      Total& total = totals_[column.levels[row]];
      total.sum += mixed_[row] - mean;
      total.rows += 1;
    }
    std::vector<uint16_t> levels;
    levels.reserve(std::min(column.level_count, rows.size()));
    for (size_t level = 0; level < column.level_count; ++level) {
      if (totals_[level].rows > 0) levels.push_back(static_cast<uint16_t>(level));
    }
    const auto shrunk_mean = [&](uint16_t level) { return totals_[level].sum / (totals_[level].rows + prior_rows); };
    if (!column.is_ordered) std::ranges::stable_sort(levels, {}, shrunk_mean);
    return levels;
  }

  Split best_split(Rows rows) {
    const auto count = static_cast<double>(rows.size());
    const double mean = mean_of(rows);
    Split best;
    for (size_t column = 0; column < columns_.size(); ++column) {
      if (columns_.size() > 2 && uniform() > column_share) continue;
      const std::vector<uint16_t> levels = count_levels(columns_[column], rows, mean);
      Total left;
      auto end = levels.begin();
      for (auto level = levels.begin(); level != levels.end(); ++level) {
        left = {left.sum + totals_[*level].sum, left.rows + totals_[*level].rows};
        if (std::min(left.rows, count - left.rows) < fewest_leaf_rows) continue;
        const double score = left.sum * left.sum / (left.rows * (count - left.rows));
        if (score <= best.score) continue;
        best.score = score;
        end = level + 1;
      }
      if (end == levels.begin()) continue;
      best.column = column;
      best.left_levels.assign(columns_[column].is_ordered ? end - 1 : levels.begin(), end);
    }
    return best;
  }

  void fit_leaf(Rows choosing, Rows measuring) {
    std::vector<double> step(width_);
    for (const int32_t row : choosing) {
      for (size_t i = 0; i < width_; ++i) step[i] += residuals_[row * width_ + i];
    }
    for (double& value : step) value *= shrinkage / static_cast<double>(choosing.size());
    for (const Rows rows : {choosing, measuring}) {
      for (const int32_t row : rows) {
        for (size_t i = 0; i < width_; ++i) residuals_[row * width_ + i] -= static_cast<float>(step[i]);
      }
    }
  }

  void grow(Rows choosing, Rows measuring, int depth) {
    const Split split = depth > 0 ? best_split(choosing) : Split();
    if (split.left_levels.empty()) return fit_leaf(choosing, measuring);
    const LevelColumn& column = columns_[split.column];
    std::vector<bool> is_left(column.level_count);
    for (const uint16_t level : split.left_levels) is_left[level] = true;
    if (column.is_ordered) std::fill_n(is_left.begin(), split.left_levels[0], true);
    const auto parted = [&](Rows rows) {
      const auto goes_left = [&](int32_t row) { return is_left[column.levels[row]]; };
      const size_t count = std::stable_partition(rows.begin(), rows.end(), goes_left) - rows.begin();
      return std::pair(rows.first(count), rows.subspan(count));
    };
    const auto [left, right] = parted(choosing);
    const auto [other_left, other_right] = parted(measuring);
    if (!other_left.empty() && !other_right.empty()) {
      // The usual gain has the square of one difference. Two halves' differences agree only as far as they are real.
      gains_[split.column][split.left_levels.back()] +=
          (mean_of(left) - mean_of(right)) * (mean_of(other_left) - mean_of(other_right)) *
          static_cast<double>(other_left.size() * other_right.size()) / static_cast<double>(measuring.size());
    }
    grow(left, other_left, depth - 1);
    grow(right, other_right, depth - 1);
  }

  const std::vector<LevelColumn>& columns_;
  std::vector<float> residuals_, mixed_;
  size_t width_;
  std::vector<Total> totals_;
  std::vector<std::vector<double>> gains_;
  std::mt19937 random_{0};  // A resumed run must learn the same encoding.
};

}  // namespace

std::vector<std::vector<double>> split_gains(const std::vector<LevelColumn>& columns, std::vector<float> targets) {
  return BoostedTrees(columns, std::move(targets)).gains();
}

}  // namespace lamina::detail
