#pragma once

#include <lamina/graph/internal/ops.h>
#include <lamina/layers/recurrent.h>

#include "built_in/built_in.h"

namespace lamina::detail {

inline Shape without_time(Shape shape) {
  shape.erase(shape.begin() + 1);
  return shape;
}

struct CellPass {
  Tensor sequence;
  Tensors states;
  /// Undefined, or (batch, time).
  Tensor mask;
  bool reverse, training;
};

struct PassResult {
  /// In the places of their steps. Those of masked steps mean nothing, unless `outputs_are_states`.
  Tensor outputs;
  Tensors states;
  /// Each output is the first of the states after its step.
  bool outputs_are_states = false;
};

/// A cell that does better on a whole sequence than step by step.
class SequenceCell : public Cell {
 public:
  virtual PassResult over_time(const CellPass& pass) = 0;

 protected:
  ~SequenceCell() = default;
  /// For `call_many`.
  Tensors one_step(const Tensors& inputs, bool training);
};

/// Refuses a layer whose body is no Cell.
Cell& cell_of(const Layer& layer);
PassResult run_cell(const Layer& cell, const CellPass& pass);
/// With the batch axis.
Specs state_specs(const Layer& cell, Dim batch, DType dtype);

/// `kernel_size` has a length for each space axis.
Layer conv_lstm_cell(ConvLSTMOptions options);

void add_cell_layers(Registry<Layer>& registry);
void add_rnn_layers(Registry<Layer>& registry);
void add_bidirectional_layer(Registry<Layer>& registry);
void add_time_distributed_layer(Registry<Layer>& registry);

}  // namespace lamina::detail
