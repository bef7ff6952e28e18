#pragma once

#include <cstdint>
#include <vector>

namespace lamina::cpu {

/// Some of an array's rows, as a formula over masks whose values are known only at run time. The array counts as
/// `rows()` rows of equal length, whatever its shape. Where a result has no such formula, it is a larger set.
class RowSet {
 public:
  /// Twice the number of a mask, plus 1 for the rows where it is false.
  using Literal = int;
  /// The rows in which all these hold. They are sorted.
  using Term = std::vector<Literal>;

  static RowSet all() { return {}; }
  static RowSet none() { return {0, {}}; }
  RowSet() = default;
  /// The union of the terms.
  RowSet(int64_t rows, std::vector<Term> terms);

  bool is_all() const { return terms_.size() == 1 && terms_[0].empty(); }
  bool is_none() const { return terms_.empty(); }
  /// Whether masks decide it.
  bool is_some() const { return rows_ != 0; }
  int64_t rows() const { return rows_; }
  const std::vector<Term>& terms() const { return terms_; }

  friend RowSet operator|(const RowSet& a, const RowSet& b);
  friend RowSet operator&(const RowSet& a, const RowSet& b);
  bool operator==(const RowSet&) const = default;
  bool operator<(const RowSet& other) const {
    return rows_ != other.rows_ ? rows_ < other.rows_ : terms_ < other.terms_;
  }

 private:
  int64_t rows_ = 0;
  /// The terms are sorted, and none implies another.
  std::vector<Term> terms_ = {{}};
};

constexpr RowSet::Literal negated(RowSet::Literal literal) { return literal ^ 1; }
/// The term that holds where both do.
RowSet::Term both(const RowSet::Term& a, const RowSet::Term& b);
/// Whether `b` holds wherever `a` does.
bool implies(const RowSet::Term& a, const RowSet::Term& b);

}  // namespace lamina::cpu
