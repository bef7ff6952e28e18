#pragma once

// Which rows train, and which validate: for arrays, tables and folders alike.

#include <lamina/graph/internal/base.h>
#include <lamina/graph/tensor.h>

#include <optional>

#include "core/datasets/folds.h"

namespace lamina::detail {

/// Checksums of rows' inputs. A model keeps those that it has trained on, sorted, and each as often as it occurred.
using Fingerprints = std::vector<uint32_t>;

/// What a split needs to know of the rows.
struct RowFacts {
  enum class Order : uint8_t { any, by_date, series };

  int64_t count = 0;
  /// The class of each row, from 0. Empty if the rows have none.
  std::vector<int32_t> classes = {};
  Order order = Order::any;
  /// One for each row. Without them, the rule's `trained` is not heeded.
  Fingerprints fingerprints = {};
  /// For messages.
  const char* noun = "rows";
};

struct SplitRule {
  double fraction = 0;
  /// A source's `split`: "auto", "last" or "random".
  std::string way = "auto";
  int64_t seed = 0;
  /// It takes the place of the fraction.
  std::optional<Fold> fold = {};
  /// The rows that the model has trained on never validate.
  Fingerprints trained = {};
  /// For a run that lamina 0.1.0 began, which must get the same rows again.
  bool has_first_defaults = FirstDefaults::apply();

  bool splits() const { return fold || fraction != 0; }
  /// Refuses a fraction outside its range.
  void check() const;
};

/// A series' fold leaves its future unused.
enum class Part : uint8_t { train, validation, unused };

/// The part of each row. Refuses a split that leaves training or validation without any.
std::vector<Part> split_rows(const RowFacts& rows, const SplitRule& rule, std::vector<std::string>& notes);
/// The numbers of the rows in this part.
Ints rows_in(const std::vector<Part>& parts, Part part);

Ints numbers_below(int64_t count);

}  // namespace lamina::detail
