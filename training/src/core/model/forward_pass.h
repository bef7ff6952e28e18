#pragma once

// A model's call as a graph, so that a step can run a part of it.

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/network.h>

namespace lamina::detail {

/// What a call gives the objective.
struct CallResults {
  Tensors predictions, layer_losses;
};

class ForwardPass {
 public:
  ForwardPass(const Network& network, const Specs& inputs, bool training);

  /// Its outputs are a flat list: the predictions, the logits and masks that those carry, and the losses.
  const Graph& graph() const { return graph_; }
  /// The graph is the model's while these hold.
  const std::vector<Guard>& guards() const { return guards_; }
  /// Gives values for the graph's outputs the form that the call gave them in.
  CallResults unflattened(const Tensors& outputs) const;

 private:
  struct Marks {
    /// The activation whose logits the prediction carries, or null.
    const char* activation = nullptr;
    bool has_mask = false;
  };

  Graph graph_;
  std::vector<Guard> guards_;
  std::vector<Marks> marks_;
};

}  // namespace lamina::detail
