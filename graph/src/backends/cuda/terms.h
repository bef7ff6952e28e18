#pragma once

#include <array>

#include "backends/cuda/source.h"
#include "ir/graph.h"

namespace lamina::cuda {

/// Where the terms of a reduction lie.
class Terms {
 public:
  explicit Terms(const detail::Node& reduction);
  bool operator==(const Terms& other) const { return counts_ == other.counts_ && position() == other.position(); }

  int64_t results() const { return counts_[0]; }
  int64_t terms_of_result() const { return counts_[1]; }
  bool is_kept_fast() const { return is_kept_fast_; }
  /// The length of the innermost run of axes that are all kept, or all reduced. A pack must not cross its end.
  int64_t fast_length() const;

  /// The position of the term `reduced` of the result `kept`.
  std::string position() const;
  /// The result that the term at the position `i` goes into.
  const std::string& result_of_term() const { return result_of_term_; }
  /// For packs of `width` terms.
  Layout layout(int64_t width, bool may_split) const;
  /// Whether one block takes all terms of a result at no loss, and can so go on to use that result.
  bool suits_one_block() const;

 private:
  /// The kept axes, and then the reduced ones.
  std::array<Ints, 2> lengths_, strides_;
  std::array<int64_t, 2> counts_ = {1, 1};
  bool is_kept_fast_ = false;
  std::string result_of_term_;
};

}  // namespace lamina::cuda
