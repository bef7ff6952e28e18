#pragma once

#include <lamina/graph/op.h>

#include <utility>
#include <vector>

namespace lamina::detail {

struct OpCall {
  OpPtr op;
  Specs inputs;
};

/// An op that a backend records in the place of other calls. A profile counts their arithmetic as this op's.
class SubstituteOp : public Op {
 public:
  explicit SubstituteOp(std::vector<OpCall> replaced) : replaced(std::move(replaced)) {}

  const std::vector<OpCall> replaced;
};

}  // namespace lamina::detail
