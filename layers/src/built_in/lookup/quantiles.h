#pragma once

#include <cstdint>
#include <vector>

namespace lamina::detail {

/// Approximate quantiles in bounded memory. They are those of Keras's Discretization for one array of up to 2^24
/// values, however these are split into batches.
class Quantiles {
 public:
  /// `epsilon` is the share of the values that lies between two points of the summary.
  explicit Quantiles(double epsilon) : epsilon_(epsilon) {}

  /// Values that are not finite are left out.
  void see(const std::vector<float>& values);
  /// The `parts` - 1 values that split all into equal parts; none if there were no values.
  std::vector<double> boundaries(int64_t parts);

 private:
  struct Point {
    double value, weight;
  };
  /// `parts` points of equal weight, each at the top of its part.
  std::vector<Point> resampled(int64_t parts) const;
  void summarize_waiting();

  double epsilon_;
  std::vector<float> waiting_;
  std::vector<Point> summary_;
};

}  // namespace lamina::detail
