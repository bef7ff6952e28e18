#pragma once

// What the server knows of a model's graph before it runs it on inputs of some shape.

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/training/model.h>

#include <mutex>

namespace lamina::detail {

struct BatchFacts {
  Specs inputs, outputs = {};
  /// Whether no row's answer depends on the other rows.
  bool has_independent_rows = false;
  /// The size of the largest value, and the arithmetic, that grow with the inputs.
  double widest_bytes = 0, operations = 0;
};

/// Any number of threads may use it.
class ServedGraph {
 public:
  /// Refuses a model that carries state from one call to the next, or that gives no answer for each row.
  explicit ServedGraph(const Model& model);

  /// The number of rows that the model insists on, or else `unknown`.
  Dim fixed_rows() const { return fixed_rows_; }
  /// Refuses shapes that the model does not take.
  std::shared_ptr<const BatchFacts> facts_for(const Specs& inputs) const;

 private:
  BatchFacts find_facts(const Specs& inputs) const;

  Specs inputs_;
  Dim fixed_rows_;
  std::vector<std::string> input_names_, output_names_;
  Graph graph_;
  /// Requests of a new shape often come together, and only the first needs to find its facts.
  mutable std::mutex finding_;
  mutable RecentList<BatchFacts> known_{256};
};

}  // namespace lamina::detail
