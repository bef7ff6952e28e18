#pragma once

// A whole pass of an LSTM or a GRU in one kernel: a block takes a row of the batch through time, with a thread for each
// column of the recurrent kernel. ops/recurrence.h says what the inputs and outputs are.

#include "elementwise.h"
#include "loop.h"

/// This thread's column of a (units, width) matrix. Its first values stay in registers, which leaves the rest a chance
/// to stay in the first-level cache.
template <class Shapes>
struct Column {
  using T = typename Shapes::T;
  const T* all;
  T first[Shapes::kept_weights];

  explicit Column(const T* matrix) : all(matrix + thread()) {
    LAMINA_UNROLL
    for (unsigned k = 0; k < Shapes::kept_weights; ++k) first[k] = all[k * Shapes::width];
  }
  T times(const T* vector) const {
    T near = 0, far = 0;
    LAMINA_UNROLL
    for (unsigned k = 0; k < Shapes::kept_weights; ++k) near = op::multiply_add(vector[k], first[k], near);
    LAMINA_UNROLL_BY_16
    for (unsigned k = Shapes::kept_weights; k < Shapes::units; ++k)
      far = op::multiply_add(vector[k], all[k * Shapes::width], far);
    return near + far;
  }
};

/// The place of a step among those of all rows.
template <class Shapes>
inline typename Shapes::Index step_place(typename Shapes::Index count, bool reverse) {
  return block() * Shapes::steps + (reverse ? Shapes::steps - 1 - count : count);
}

template <class Shapes>
inline void recurrence(Pointers p) {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;
  enum { projected, kernel, first_state, second, mask };
  enum { states = mask + Shapes::is_masked, earlier_states, gates, inner, last_state, last_carry };
  constexpr Index units = Shapes::units, width = Shapes::width;
  __shared__ T state[units] __attribute__((aligned(16)));
  __shared__ T z[width];
  const unsigned j = thread();
  const Column<Shapes> column(at<T>(p, kernel));
  const T bias = Shapes::is_lstm ? 0 : at<T>(p, second)[j];
  T carry = Shapes::is_lstm && j < units ? at<T>(p, second)[block() * units + j] : 0;
  if (j < units) state[j] = at<T>(p, first_state)[block() * units + j];
  barrier();

  for (Index count = 0; count != Shapes::steps; ++count) {
    const Index step = step_place<Shapes>(count, Shapes::reverse), unit = step * units + j;
    const bool is_active = !Shapes::is_masked || at<bool>(p, mask)[step];
    const T x = at<T>(p, projected)[step * width + j];
    const T candidate_x = !Shapes::is_lstm && j < units ? at<T>(p, projected)[step * width + 2 * units + j] : 0;
    const T product = column.times(state) + bias;
    if (j / units != 2) {
      at<T>(p, gates)[step * width + j] = z[j] = op::sigmoid(x + product);
    } else if (Shapes::is_lstm) {
      at<T>(p, gates)[step * width + j] = z[j] = op::tanh(x + product);
    } else {
      z[j] = product;
    }
    barrier();
    if (j < units) {
      T next;
      if constexpr (Shapes::is_lstm) {
        const T next_carry = z[units + j] * carry + z[j] * z[2 * units + j];
        next = z[3 * units + j] * op::tanh(next_carry);
        at<T>(p, inner)[unit] = carry;
        if (is_active) carry = next_carry;
      } else {
        const T candidate = op::tanh(candidate_x + z[units + j] * z[2 * units + j]);
        next = z[j] * state[j] + (1 - z[j]) * candidate;
        at<T>(p, inner)[unit] = z[2 * units + j];
        at<T>(p, gates)[step * width + 2 * units + j] = candidate;
      }
      at<T>(p, earlier_states)[unit] = state[j];
      if (is_active) state[j] = next;
      at<T>(p, states)[unit] = state[j];
    }
    barrier();
  }
  if (j >= units) return;
  at<T>(p, last_state)[block() * units + j] = state[j];
  if constexpr (Shapes::is_lstm) at<T>(p, last_carry)[block() * units + j] = carry;
}

/// Transposes each gate's square of the recurrent kernel, into the scratch memory.
template <class Shapes>
struct TransposeGates : WritesTo<Shapes, Shapes::input_count + 3> {
  static typename Shapes::T compute(Pointers p, typename Shapes::Index i) {
    const auto row = i / Shapes::width, column = i % Shapes::width, unit = column % Shapes::units;
    return at<typename Shapes::T>(p, 3)[unit * Shapes::width + column - unit + row];
  }
};

template <class Shapes>
inline void recurrence_grad(Pointers p) {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;
  enum { gates, inner, earlier_states, kernel, last_state, last_carry, mask, of_steps = mask + Shapes::is_masked };
  enum { projected = Shapes::input_count, first_state, second, transposed };
  constexpr Index units = Shapes::units, width = Shapes::width;
  __shared__ T of_products[width] __attribute__((aligned(16)));
  __shared__ T through_gate[width];
  const unsigned j = thread();
  const Column<Shapes> column(at<T>(p, transposed));
  T dh = j < units ? at<T>(p, last_state)[block() * units + j] : 0;
  T dc = Shapes::is_lstm && j < units ? at<T>(p, last_carry)[block() * units + j] : 0;
  const auto slope = [](T sigmoid) { return sigmoid * (1 - sigmoid); };

  for (Index count = 0; count != Shapes::steps; ++count) {
    const Index step = step_place<Shapes>(count, !Shapes::reverse), unit = step * units + j;
    const bool is_active = !Shapes::is_masked || at<bool>(p, mask)[step];
    if (j < units) {
      const T* g = at<T>(p, gates) + (step * width + j);
      const T g0 = g[0], g1 = g[units], g2 = g[2 * units], before = at<T>(p, inner)[unit];
      if (Shapes::has_step_gradients) dh += at<T>(p, of_steps)[unit];
      const auto give = [&](unsigned gate, T of_gate, T of_product) {
        const Index place = gate * units + j;
        at<T>(p, projected)[step * width + place] = is_active ? of_gate : 0;
        of_products[place] = is_active ? of_product : 0;
        if (!Shapes::is_lstm) at<T>(p, second)[step * width + place] = of_products[place];
      };
      const auto give_both = [&](unsigned gate, T gradient) { give(gate, gradient, gradient); };
      if constexpr (Shapes::is_lstm) {
        const T g3 = g[3 * units], squashed = op::tanh(g1 * before + g0 * g2);
        const T of_carry = dc + dh * g3 * (1 - squashed * squashed);
        give_both(0, of_carry * g2 * slope(g0));
        give_both(1, of_carry * before * slope(g1));
        give_both(2, of_carry * g0 * (1 - g2 * g2));
        give_both(3, dh * squashed * slope(g3));
        if (is_active) dc = of_carry * g1;
        if (is_active) dh = 0;
      } else {
        const T of_candidate = dh * (1 - g0) * (1 - g2 * g2), earlier = at<T>(p, earlier_states)[unit];
        give_both(0, dh * (earlier - g2) * slope(g0));
        give_both(1, of_candidate * before * slope(g1));
        give(2, of_candidate, of_candidate * g1);
        if (is_active) dh *= g0;
      }
    }
    barrier();
    through_gate[j] = column.times(of_products + j / units * units);
    barrier();
    for (unsigned gate = 0; gate < width / units && j < units && is_active; ++gate)
      dh += through_gate[gate * units + j];
  }
  if (j >= units) return;
  at<T>(p, first_state)[block() * units + j] = dh;
  if constexpr (Shapes::is_lstm) at<T>(p, second)[block() * units + j] = dc;
}
