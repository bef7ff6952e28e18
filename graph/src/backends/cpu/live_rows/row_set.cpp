#include "backends/cpu/live_rows/row_set.h"

#include <algorithm>
#include <iterator>

#include "base/lists.h"

namespace lamina::cpu {
namespace {

/// A product of unions can grow without end. Models have up to three terms.
constexpr size_t most_terms = 8;

bool is_contradiction(const RowSet::Term& term) {
  return std::ranges::adjacent_find(term, [](auto a, auto b) { return a == negated(b); }) != term.end();
}

/// Makes (x and m) or (x and not m) into x. Gives whether it found such a pair.
bool join_complements(std::vector<RowSet::Term>& terms) {
  for (RowSet::Term& term : terms) {
    for (size_t i = 0; i < term.size(); ++i) {
      RowSet::Term other = term;
      other[i] = negated(other[i]);
      if (std::ranges::none_of(terms, [&](const auto& each) { return &each != &term && implies(other, each); }))
        continue;
      term.erase(term.begin() + static_cast<std::ptrdiff_t>(i));
      return true;
    }
  }
  return false;
}

void drop_implied(std::vector<RowSet::Term>& terms) {
  std::ranges::sort(terms);
  terms.erase(std::unique(terms.begin(), terms.end()), terms.end());
  std::erase_if(terms, [all = terms](const RowSet::Term& term) {
    return std::ranges::any_of(all, [&](const RowSet::Term& other) { return other != term && implies(term, other); });
  });
}

}  // namespace

RowSet::Term both(const RowSet::Term& a, const RowSet::Term& b) {
  RowSet::Term term;
  std::ranges::set_union(a, b, std::back_inserter(term));
  return term;
}

bool implies(const RowSet::Term& a, const RowSet::Term& b) { return std::ranges::includes(a, b); }

RowSet::RowSet(int64_t rows, std::vector<Term> terms) : rows_(rows), terms_(std::move(terms)) {
  std::erase_if(terms_, is_contradiction);
  drop_implied(terms_);
  while (join_complements(terms_)) drop_implied(terms_);
  if (terms_.size() > most_terms) terms_ = {{}};
  if (is_all() || is_none()) rows_ = 0;
}

RowSet operator|(const RowSet& a, const RowSet& b) {
  if (a.is_none() || b.is_none()) return a.is_none() ? b : a;
  if (a.rows_ != b.rows_) return RowSet::all();
  return a == b ? a : RowSet(a.rows_, detail::joined(a.terms_, b.terms_));
}

RowSet operator&(const RowSet& a, const RowSet& b) {
  if (a.is_none() || b.is_none()) return RowSet::none();
  if (a.rows_ != b.rows_ || a == b) return a.rows_ > b.rows_ ? a : b;
  std::vector<RowSet::Term> terms;
  for (const RowSet::Term& left : a.terms_) {
    for (const RowSet::Term& right : b.terms_) terms.push_back(both(left, right));
  }
  return {a.rows_, std::move(terms)};
}

}  // namespace lamina::cpu
