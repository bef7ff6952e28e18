#include "functions/bodies/checks.h"

#include <lamina/graph/control_flow.h>

#include "base/lists.h"
#include "ir/symbolic_graph.h"

namespace lamina::detail {

void check_predicate(const Spec& predicate, std::string_view op) {
  require(predicate.dtype == DType::boolean && compatible(predicate.shape.elements(), 1),
          "{} needs one bool to decide by, got {}.", op, predicate);
}

void check_alike(const Specs& a, const Specs& b, std::string_view what) {
  require(a.size() == b.size(), "{} must be alike, but have {} and {} tensors.", what, a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    require(a[i].dtype == b[i].dtype && compatible(a[i].shape, b[i].shape), "{} must be alike, but have {} and {}.",
            what, a[i], b[i]);
  }
}

void check_carries(const Specs& carries, const Specs& results, bool is_scan) {
  check_alike(carries, part(results, 0, carries.size()),
              is_scan ? "scan's state and its body's result" : "while_loop's state and its body's result");
}

Dim common_length(const Specs& sequences) {
  Dim length = unknown;
  for (const Spec& sequence : sequences) {
    require(sequence.rank() > 0 && compatible(length, sequence.shape[0]),
            "scan needs inputs of one length along the first axis, got {}.", sequences);
    if (!length.known()) length = sequence.shape[0];
  }
  return length;
}

void refuse_symbolic_graph_values(const Tensors& tensors, std::string_view op) {
  require(!any_in_symbolic_graph(tensors), "{} can take a tensor that comes from an Input only inside a layer.", op);
}

void require_same_structure(const std::string& a, const std::string& b, const char* what) {
  require(a == b,
          "{} must be alike, but differ in their lengths, keys, masks, variables or plain values. Only tensors can.",
          what);
}

}  // namespace lamina::detail
