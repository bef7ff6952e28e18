#pragma once

// One time step of one row of a recurrent layer, apart from its matrix product.

#include <cstdint>

namespace lamina::cpu {

/// The arrays of a forward step. `gates` may be the same memory as `projected`. `carry` is unused by a GRU.
/// `output` may be null, and so may `gates`, `inner` and `earlier_state` together.
struct GateStep {
  int64_t units;
  /// Whether the mask lets the step change `state` and `carry`.
  bool is_active;
  const float* projected;
  /// The step may overwrite `product`.
  float *product, *state, *carry;
  float *gates, *inner, *earlier_state, *output;
};
void lstm_step(const GateStep& step);
void gru_step(const GateStep& step);

/// The arrays of a backward step. The step leaves in `state_gradient` what does not pass through the recurrent kernel.
/// `projected_gradient` may be `gates`.
struct GateGradientStep {
  int64_t units;
  bool is_active;
  const float *gates, *inner, *earlier_state;
  /// The gradient of the step's output; null stands for zeros.
  const float* output_gradient;
  float *state_gradient, *carry_gradient;
  /// For an LSTM these two get the same values.
  float *projected_gradient, *product_gradient;
};
void lstm_gradient_step(const GateGradientStep& step);
void gru_gradient_step(const GateGradientStep& step);

}  // namespace lamina::cpu
