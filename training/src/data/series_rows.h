#pragma once

// A table as one series or several: the order of its rows, and their windows.

#include "core/datasets/series_windows.h"
#include "data/table_gaps.h"
#include "data/time_order.h"

namespace lamina::detail {

/// The distance from a window's first row to its last.
int64_t reach_of(const WindowOptions& window);

/// Refuses the options of a series in a source that has no `window`.
void refuse_series_options(const Source& source);

/// An item is a row, numbered in the order of time across all series. So the last items are the newest of each series,
/// and no split that takes them trains on one series' future while it validates on another's past. It lives no longer
/// than the table.
class SeriesRows {
 public:
  SeriesRows(const io::Table& table, io::Columns& columns, Encoding& encoding, Purpose purpose,
             std::vector<std::string>& notes);

  int64_t row_of(int64_t item) const { return rows_[place_of_item_[item]]; }

  /// For `missing: previous`: gives each missing number among the `features` the one before it in its series.
  void repeat_previous(std::vector<TableColumn>& features, const Encoding& encoding, std::vector<std::string>& notes);

  /// The values of a column in each series, as far as these items have them.
  std::vector<std::vector<float>> values_of(const TableColumn& column, const Ints& items) const;

  struct Cut {
    /// The table's row for each place of `windows`, and the place at which each window starts.
    Ints rows, starts;
    /// All but the targets' values.
    SeriesWindows windows = {};
  };
  /// The windows whose targets are among the items. Refuses items that hold none.
  Cut cut(const Ints& items, const Gaps& gaps, const Encoding& encoding, std::vector<std::string>& notes) const;

  /// For `weigh_groups`: each window's weight, or one for each of several targets, times the user's `own` if there are
  /// any. They depend on no row that is later than the cut's.
  Tensor weights_of(const Cut& cut, std::span<const TableColumn> targets, const Tensor& own) const;

 private:
  /// Places that follow each other in one series.
  struct Stretch {
    int64_t first, end;
  };

  void number_items();
  int64_t series_at(int64_t place) const;
  std::vector<std::string> group_at(int64_t place) const;
  std::vector<Stretch> stretches_of(const Ints& items) const;
  std::vector<Stretch> stretches_with_past(Ints items, int64_t past) const;
  void add_windows(const Stretch& stretch, const Gaps& gaps, const Encoding& encoding, Cut& cut) const;
  double change_until(int64_t last, const TableColumn& target) const;
  void note_short_series(int64_t span, std::vector<std::string>& notes) const;
  [[noreturn]] void refuse_no_window(const Ints& items, int64_t span, const Source& source) const;

  const io::Table& table_;
  Purpose purpose_;
  std::vector<size_t> group_columns_;
  SeriesTimes times_;
  /// The rows by place: series after series, each with its oldest row first. `starts_` has each series' first place,
  /// and then the number of places.
  Ints rows_, starts_;
  Ints place_of_item_;
  /// By place, what orders the items: the time, or without one the share of its series that has passed.
  std::vector<double> ages_;
  /// By row, those that come before the first value of a target that is an input, under `missing: previous`.
  std::vector<bool> is_too_early_;
};

}  // namespace lamina::detail
