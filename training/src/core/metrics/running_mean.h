#pragma once

#include <lamina/graph/variable.h>

namespace lamina::detail {

/// A weighted mean over steps.
struct RunningMean {
  Variable total{tensor(0), {.name = "total", .role = Role::metric}};
  Variable count{tensor(0), {.name = "count", .role = Role::metric}};

  /// `sum` is that of values which together have this weight.
  void add(const Tensor& sum, const Tensor& weight) const {
    total.assign_add(ops::cast(sum, DType::float32));
    count.assign_add(weight);
  }
  void reset() const {
    total.assign(0);
    count.assign(0);
  }
  /// 0 while it is empty.
  Tensor result() const { return ops::where(ops::equal(count, 0), 0, total / count); }
};

}  // namespace lamina::detail
