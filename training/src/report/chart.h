#pragma once

// The axes that all of the report's charts share.

#include <string>
#include <vector>

namespace lamina::detail {

/// A label on an axis. `share` runs from 0 at the axis' start to 1 at its end.
struct Tick {
  double share;
  std::string label;
};

/// An axis that covers some finite values, and ends at round ones.
class Scale {
 public:
  Scale(double least, double greatest, bool is_logarithmic = false);

  bool is_logarithmic() const { return is_logarithmic_; }
  double share_of(double value) const;
  std::vector<Tick> ticks() const;

 private:
  double scaled(double value) const;

  bool is_logarithmic_;
  /// The first tick is at `low_ * step_`.
  double step_ = 1, low_ = 0;
  int steps_ = 1;
};

/// An axis that ends at its first and last value, as one of epochs or of time does.
struct Stretch {
  double first, last;

  double share_of(double value) const { return first == last ? 0.5 : (value - first) / (last - first); }
  /// At round numbers that are at least `least_step` apart.
  std::vector<Tick> ticks(double least_step) const;
  /// For seconds since 1970: at round hours, days, months or years.
  std::vector<Tick> date_ticks() const;
};

/// Where a chart lies in its picture.
struct PlotArea {
  double width = 360, right = 346, bottom = 172;
  static constexpr double left = 58, top = 12;

  double x_of(double share) const { return left + (right - left) * share; }
  double y_of(double share) const { return bottom - (bottom - top) * share; }
  /// "X Y", for a path.
  std::string point(double across, double up) const;

  /// The grid and its labels. `x_name` is markup.
  std::string axes(const std::vector<Tick>& x, const std::vector<Tick>& y, const std::string& x_name) const;
  /// All three are markup. `description` is for those who cannot see it.
  std::string figure(const std::string& caption, const std::string& description, const std::string& svg) const;
};

/// A position, rounded to what a screen can show.
std::string pixel(double position);
/// A caption's entry for the line of this style.
std::string key_of(const char* style_class, const std::string& name);

}  // namespace lamina::detail
