#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace lamina::detail {

/// Another seed for each `number`. It is never negative.
int64_t derived_seed(int64_t seed, int64_t number);

/// The numbers of the rows, in an order that is a function of these three alone.
std::vector<int64_t> shuffled_rows(int64_t rows, int64_t seed, int epoch);

/// The same in little memory: that order for up to a million rows, and for more one that is computed row by row.
class RowOrder {
 public:
  /// The rows' own.
  RowOrder() = default;
  RowOrder(int64_t rows, int64_t seed, int epoch);

  int64_t operator[](int64_t place) const {
    if (!listed_.empty()) return listed_[place];
    return half_bits_ > 0 ? computed(place) : place;
  }

 private:
  int64_t computed(int64_t place) const;

  std::vector<int64_t> listed_;
  uint64_t rows_ = 0;
  unsigned half_bits_ = 0;
  std::array<uint64_t, 4> keys_ = {};
};

}  // namespace lamina::detail
