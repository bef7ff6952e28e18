#include "backends/cpu/simd/gates.h"

#include <cstring>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gates.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// `Count` vectors of units, in arrays that hold one gate after another. An activation is a chain of some 45 cycles,
/// and the processor looks too little ahead to overlap those of single vectors.
template <int Count, class Access>
struct Units {
  using Values = Several<Count>;
  int64_t first, all;
  Access access;

  /// The values `make(i)` of each vector i.
  template <class Make>
  static HWY_INLINE Values each(const Make& make) {
    return several<Count>(make);
  }
  HWY_INLINE Floats load(const float* row, int gate, int i) const {
    return access.load(row + gate * all + first + i * lanes);
  }
  HWY_INLINE void store(Floats values, float* row, int gate, int i) const {
    access.store(values, row + gate * all + first + i * lanes);
  }
  HWY_INLINE Values load(const float* row, int gate = 0) const {
    return each([&](int i) HWY_ATTR { return load(row, gate, i); });
  }
  HWY_INLINE void store(const Values& values, float* row, int gate = 0) const {
    LAMINA_UNROLL
    for (int i = 0; i < Count; ++i) store(values[i], row, gate, i);
  }

  /// Gives `finish(scale, excess)`, where exp(x) = scale * (1 + excess). x is within ±87, or NaN.
  template <class Finish>
  static HWY_INLINE Values with_exp(const Values& x, const Finish& finish) {
    // In a float of this size the last bits hold an integer, here the exponent with its bias.
    const Floats rounder = splat(0x1.8p23F + 127);
    const Values rounded =
        each([&](int i) HWY_ATTR { return hn::MulAdd(x[i], splat(std::numbers::log2e_v<float>), rounder); });
    // As a float, ln 2 is off by 1.9e-9. That counts only where x is so large that a gate is 0 or 1.
    const Values rest = each([&](int i) HWY_ATTR {
      return hn::NegMulAdd(hn::Sub(rounded[i], rounder), splat(std::numbers::ln2_v<float>), x[i]);
    });
    const Values excess = each([&](int i) HWY_ATTR {
      // A minimax fit for |rest| <= ln 2 / 2, with a relative error of 1.3e-8, by Estrin's scheme.
      const Floats square = hn::Mul(rest[i], rest[i]);
      const Floats low = hn::MulAdd(rest[i], splat(0.166665432F), splat(0.499999981F));
      const Floats high =
          hn::MulAdd(square, splat(0.00138825099F), hn::MulAdd(rest[i], splat(0.00836658034F), splat(0.0416672018F)));
      return hn::MulAdd(hn::MulAdd(high, square, low), square, rest[i]);
    });
    return each([&](int i) HWY_ATTR {
      const auto bits = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded[i]));
      return finish(hn::BitCast(float_tag, bits), excess[i]);
    });
  }
  static HWY_INLINE Floats bounded(Floats x) { return at_most(splat(87), at_least(splat(-87), x)); }

  static HWY_INLINE Values sigmoid(const Values& x) {
    return with_exp(each([&](int i) HWY_ATTR { return bounded(hn::Neg(x[i])); }),
                    [](Floats scale, Floats excess)
                        HWY_ATTR { return hn::Div(splat(1), hn::MulAdd(scale, excess, hn::Add(scale, splat(1)))); });
  }
  static HWY_INLINE Values tanh(const Values& x) {
    return with_exp(each([&](int i) HWY_ATTR { return bounded(hn::Add(x[i], x[i])); }),
                    [](Floats scale, Floats excess) HWY_ATTR {
                      const Floats less_one = hn::MulAdd(scale, excess, hn::Sub(scale, splat(1)));
                      return hn::Div(less_one, hn::Add(less_one, splat(2)));
                    });
  }
};

/// Calls `body(at)` with Units that cover a row.
template <class Body>
HWY_INLINE void for_each_units(int64_t units, const Body& body) {
  int64_t first = 0;
  for (; first + 4 * lanes <= units; first += 4 * lanes) body(Units<4, Whole>{first, units, {}});
  for (; first < units; first += lanes) body(Units<1, WholeOrPart>{first, units, {units - first}});
}

HWY_INLINE Floats sigmoid_slope(Floats y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Floats tanh_slope(Floats y) { return hn::NegMulAdd(y, y, splat(1)); }

template <class At>
HWY_INLINE auto gate_input(const GateStep& step, const At& at, int gate) {
  return at.each([&](int i)
                     HWY_ATTR { return hn::Add(at.load(step.projected, gate, i), at.load(step.product, gate, i)); });
}

template <class At>
HWY_INLINE void advance(const GateStep& step, const At& at, const typename At::Values& next) {
  if (step.earlier_state != nullptr) at.store(at.load(step.state), step.earlier_state);
  if (step.is_active) at.store(next, step.state);
  if (step.output != nullptr) at.store(at.load(step.state), step.output);
}

template <class At>
HWY_INLINE Floats incoming(const GateGradientStep& step, const At& at, int i) {
  const Floats carried = at.load(step.state_gradient, 0, i);
  return step.output_gradient != nullptr ? hn::Add(carried, at.load(step.output_gradient, 0, i)) : carried;
}

void pass_gradient_on(const GateGradientStep& step, int gate_count) {
  for_each_units(step.units, [&](auto at) HWY_ATTR {
    at.store(at.each([&](int i) HWY_ATTR { return incoming(step, at, i); }), step.state_gradient);
  });
  for (float* row : {step.projected_gradient, step.product_gradient})
    std::memset(row, 0, gate_count * step.units * sizeof(float));
}

/// Applies the sigmoid to these gates, which lie side by side.
HWY_INLINE void open_gates(const GateStep& step, int first_gate, int gates, float* to) {
  const int64_t first = first_gate * step.units;
  GateStep part = step;
  part.projected += first;
  part.product += first;
  for_each_units(gates * step.units,
                 [&](auto at) HWY_ATTR { at.store(at.sigmoid(gate_input(part, at, 0)), to + first); });
}

HWY_FLATTEN void lstm_step_of(const GateStep& given) {
  const GateStep step = given;
  float* const gates = step.gates != nullptr ? step.gates : step.product;
  open_gates(step, 0, 2, gates);
  for_each_units(step.units, [&](auto at) HWY_ATTR { at.store(at.tanh(gate_input(step, at, 2)), gates, 2); });
  open_gates(step, 3, 1, gates);
  for_each_units(step.units, [&](auto at) HWY_ATTR {
    const auto old_carry = at.load(step.carry);
    const auto carry = at.each([&](int i) HWY_ATTR {
      return hn::MulAdd(at.load(gates, 1, i), old_carry[i], hn::Mul(at.load(gates, 0, i), at.load(gates, 2, i)));
    });
    if (step.inner != nullptr) at.store(old_carry, step.inner);
    if (step.is_active) at.store(carry, step.carry);
    const auto squashed = at.tanh(carry);
    advance(step, at, at.each([&](int i) HWY_ATTR { return hn::Mul(at.load(gates, 3, i), squashed[i]); }));
  });
}

HWY_FLATTEN void gru_step_of(const GateStep& given) {
  const GateStep step = given;
  float* const gates = step.gates != nullptr ? step.gates : step.product;
  open_gates(step, 0, 2, gates);
  for_each_units(step.units, [&](auto at) HWY_ATTR {
    const auto inner = at.load(step.product, 2);
    if (step.inner != nullptr) at.store(inner, step.inner);
    const auto candidate = at.tanh(at.each(
        [&](int i) HWY_ATTR { return hn::MulAdd(at.load(gates, 1, i), inner[i], at.load(step.projected, 2, i)); }));
    at.store(candidate, gates, 2);
    advance(step, at, at.each([&](int i) HWY_ATTR {
      const Floats update = at.load(gates, 0, i);
      return hn::MulAdd(update, at.load(step.state, 0, i), hn::Mul(hn::Sub(splat(1), update), candidate[i]));
    }));
  });
}

HWY_FLATTEN void lstm_gradient_step_of(const GateGradientStep& given) {
  const GateGradientStep step = given;
  if (!step.is_active) return pass_gradient_on(step, 4);
  // The squashed carries wait in the place of the last gate's gradient.
  for_each_units(step.units, [&](auto at) HWY_ATTR {
    const auto carry = at.each([&](int i) HWY_ATTR {
      return hn::MulAdd(at.load(step.gates, 1, i), at.load(step.inner, 0, i),
                        hn::Mul(at.load(step.gates, 0, i), at.load(step.gates, 2, i)));
    });
    at.store(at.tanh(carry), step.product_gradient, 3);
  });
  for_each_vector(step.units, [&](int64_t first, auto access) HWY_ATTR {
    const Units<1, decltype(access)> at{first, step.units, access};
    const Floats input = at.load(step.gates, 0, 0), forget = at.load(step.gates, 1, 0);
    const Floats candidate = at.load(step.gates, 2, 0), output = at.load(step.gates, 3, 0);
    const Floats old_carry = at.load(step.inner, 0, 0), squashed = at.load(step.product_gradient, 3, 0);
    const Floats dh = incoming(step, at, 0);
    const Floats dc = hn::MulAdd(hn::Mul(dh, output), tanh_slope(squashed), at.load(step.carry_gradient, 0, 0));
    const auto store = [&](int gate, Floats gradient) HWY_ATTR {
      at.store(gradient, step.projected_gradient, gate, 0);
      at.store(gradient, step.product_gradient, gate, 0);
    };
    store(0, hn::Mul(hn::Mul(dc, candidate), sigmoid_slope(input)));
    store(1, hn::Mul(hn::Mul(dc, old_carry), sigmoid_slope(forget)));
    store(2, hn::Mul(hn::Mul(dc, input), tanh_slope(candidate)));
    store(3, hn::Mul(hn::Mul(dh, squashed), sigmoid_slope(output)));
    at.store(hn::Mul(dc, forget), step.carry_gradient, 0, 0);
    at.store(zeros(), step.state_gradient, 0, 0);
  });
}

HWY_FLATTEN void gru_gradient_step_of(const GateGradientStep& given) {
  const GateGradientStep step = given;
  if (!step.is_active) return pass_gradient_on(step, 3);
  for_each_vector(step.units, [&](int64_t first, auto access) HWY_ATTR {
    const Units<1, decltype(access)> at{first, step.units, access};
    const Floats update = at.load(step.gates, 0, 0), reset = at.load(step.gates, 1, 0);
    const Floats candidate = at.load(step.gates, 2, 0), dh = incoming(step, at, 0);
    const Floats dcandidate = hn::Mul(hn::Mul(dh, hn::Sub(splat(1), update)), tanh_slope(candidate));
    const Floats dupdate =
        hn::Mul(hn::Mul(dh, hn::Sub(at.load(step.earlier_state, 0, 0), candidate)), sigmoid_slope(update));
    const Floats dreset = hn::Mul(hn::Mul(dcandidate, at.load(step.inner, 0, 0)), sigmoid_slope(reset));
    for (float* row : {step.projected_gradient, step.product_gradient}) {
      at.store(dupdate, row, 0, 0);
      at.store(dreset, row, 1, 0);
    }
    at.store(dcandidate, step.projected_gradient, 2, 0);
    at.store(hn::Mul(dcandidate, reset), step.product_gradient, 2, 0);
    at.store(hn::Mul(dh, update), step.state_gradient, 0, 0);
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(lstm_step_of);
void lstm_step(const GateStep& step) { HWY_DYNAMIC_DISPATCH(lstm_step_of)(step); }

HWY_EXPORT(gru_step_of);
void gru_step(const GateStep& step) { HWY_DYNAMIC_DISPATCH(gru_step_of)(step); }

HWY_EXPORT(lstm_gradient_step_of);
void lstm_gradient_step(const GateGradientStep& step) { HWY_DYNAMIC_DISPATCH(lstm_gradient_step_of)(step); }

HWY_EXPORT(gru_gradient_step_of);
void gru_gradient_step(const GateGradientStep& step) { HWY_DYNAMIC_DISPATCH(gru_gradient_step_of)(step); }

}  // namespace lamina::cpu
#endif
