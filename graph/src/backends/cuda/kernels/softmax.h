#pragma once

#include "reduce.h"

/// (logits) -> (softmax), or with labels (logits, labels) -> (loss, softmax), and then the slot for a bad label.
template <class Shapes, class Layout, bool has_labels>
inline void softmax(Pointers p) {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;
  constexpr unsigned lanes = Layout::reduced_lanes;
  const Index row = static_cast<Index>(block()) * Layout::kept_lanes + Layout::kept_lane();
  const Index classes = row < Layout::kept ? Layout::reduced : 0, first = Layout::reduced_lane();
  const T* logits = at<T>(p, 0) + row * classes;

  T largest = op::lowest<T>(), total = 0;
  for (Index i = first; i < classes; i += lanes) largest = op::maximum(largest, logits[i]);
  largest = across_lanes<MaxOf<T>, Layout::threads, lanes, 1>(largest);
  for (Index i = first; i < classes; i += lanes) total += op::exp(logits[i] - largest);
  total = across_lanes<SumOf<T>, Layout::threads, lanes, 1>(total);
  if constexpr (has_labels) {
    if (first == 0 && classes > 0) {
      const unsigned label = checked(at<int>(p, 1)[row], classes, row, at<Uint64>(p, 5));
      at<T>(p, 2)[row] = op::log(total) - (logits[label] - largest);
    }
  }
  T* shares = at<T>(p, has_labels ? 3 : 1) + row * classes;
  for (Index i = first; i < classes; i += lanes) shares[i] = op::exp(logits[i] - largest) / total;
}
