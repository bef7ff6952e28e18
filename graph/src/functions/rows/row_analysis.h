#pragma once

// Which values of a graph follow, row by row, from the same row of its inputs and from variables that do not change.

#include <lamina/graph/variable.h>

#include <functional>
#include <unordered_map>

#include "functions/serving/time_axis.h"
#include "ir/graph.h"

namespace lamina::detail {

class Loop;

struct RowDependence {
  enum class Kind : uint8_t {
    /// The value is the same whatever the rows are, and at every step.
    constant,
    /// Each of its rows follows from that row of the inputs alone, and is the same at every step.
    own_row,
    /// Anything else: other rows, their number or order, a random draw, or a variable that changes.
    other,
  };
  Kind kind = Kind::constant;
  /// For `own_row`, where the rows are. Ops keep rows apart by the same rules as the steps of a stream.
  TimeAxis rows = {};

  bool operator==(const RowDependence&) const = default;
};

/// Whether a variable has the same value at every step.
using IsConstant = std::function<bool(const Variable&)>;

/// Visits nodes in program order, in a graph whose only open length is the number of rows. A trace must be open, for
/// the decompositions of ops that have no rule of their own.
class RowAnalysis {
 public:
  explicit RowAnalysis(IsConstant is_constant) : is_constant_(std::move(is_constant)) {}

  void set(const Tensor& value, RowDependence dependence);
  RowDependence of(const Tensor& value) const;
  /// Gives the node's outputs their dependence.
  void visit(const Node& node);

 private:
  using Results = std::vector<RowDependence>;

  /// An empty result says that the outputs are of the kind `other`.
  Results results_of(const Node& node);
  Results without_rows(const Node& node) const;
  Results decomposed(const Node& node);
  Results scanned(const Loop& loop, const Node& node);
  Results visit_all(const Graph& graph);

  IsConstant is_constant_;
  /// Each entry holds its tensor, so that no other gets that address.
  std::unordered_map<const TensorState*, std::pair<Tensor, RowDependence>> values_;
  /// By the symbol of each length that holds the rows.
  std::unordered_map<int64_t, TimeAxis> lengths_;
};

}  // namespace lamina::detail
