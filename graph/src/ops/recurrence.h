#pragma once

// Whole passes over the time axis of (batch, time, …).

#include <lamina/graph/op.h>

#include <functional>

namespace lamina::prim {

/// Takes a slice of each sequence and the states, and gives its outputs and then the next states.
using TimeStep = std::function<Tensors(const Tensors& slices, const Tensors& states)>;

/// The outputs of each step, in the places of their slices, and then the last states. Where `mask`, which may be
/// undefined, is false, a row's states stay as they are.
Tensors scan_over_time(const TimeStep& step, const Tensors& sequences, const Tensors& states, const Tensor& mask,
                       bool reverse);

/// `if_true` in the rows or steps where `mask`, which has the leading axes of the two, holds.
Tensor where_leading(const Tensor& mask, const Tensor& if_true, const Tensor& if_false);

/// Reverses the time axis.
struct ReverseTime {
  static constexpr auto name = "reverse_time";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
  static Tensors decompose(const Tensors& inputs);
};

/// An LSTM, or a GRU that resets after its product, with tanh and sigmoid, and with Keras's order of gates.
struct Recurrence {
  static constexpr auto name = "recurrence";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((std::string, cell, "lstm", one_of("lstm", "gru")), (bool, reverse, false))

  /// `projected` is the inputs times the kernel, plus the bias. `second` is an LSTM's first carry, or a GRU's recurrent
  /// bias. The mask may be left out.
  enum Input : uint8_t { projected, recurrent_kernel, first_state, second, mask };
  /// `states` has each step's state after it, and `earlier_states` before it. `inner` is an LSTM's carry before the
  /// step, or a GRU's recurrent product for its candidate. A GRU has no `last_carry`.
  enum Output : uint8_t { states, earlier_states, gates, inner, last_state, last_carry };

  bool is_lstm() const { return cell == "lstm"; }
  int64_t gate_count() const { return is_lstm() ? 4 : 3; }
  Specs infer(const Specs& inputs) const;
  std::optional<Tensors> vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

struct RecurrenceGrad {
  static constexpr auto name = "recurrence_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Recurrence, forward, {}), (bool, is_masked, false), (bool, has_step_gradients, false))

  /// After these come the mask and the gradient of `states`, as far as it has them. A GRU ignores `last_carry`.
  enum Input : uint8_t { gates, inner, earlier_states, recurrent_kernel, last_state, last_carry, optional_inputs };
  /// `second` is the gradient of an LSTM's first carry, or of a GRU's recurrent products.
  enum Output : uint8_t { projected, first_state, second };

  size_t step_gradients() const { return optional_inputs + (is_masked ? 1 : 0); }
  Specs infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

void add_recurrence_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
