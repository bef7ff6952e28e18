#include "backends/cpu/simd/gates.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gates.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// A vector of units, in arrays that hold one gate after another.
struct Units {
  int64_t first, count;

  HWY_INLINE Floats load(const float* row, int gate = 0) const {
    return WholeOrPart{count - first}.load(row + gate * count + first);
  }
  HWY_INLINE void store(Floats values, float* row, int gate = 0) const {
    WholeOrPart{count - first}.store(values, row + gate * count + first);
  }
};

HWY_INLINE Floats sigmoid_slope(Floats y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Floats tanh_slope(Floats y) { return hn::NegMulAdd(y, y, splat(1)); }

HWY_INLINE void advance(const GateStep& step, Units at, Floats before, Floats next) {
  const Floats after = step.is_active ? next : before;
  at.store(before, step.earlier_state);
  at.store(after, step.state);
  at.store(after, step.output);
}

HWY_INLINE Floats incoming(const GateGradientStep& step, Units at) {
  const Floats carried = at.load(step.state_gradient);
  return step.output_gradient != nullptr ? hn::Add(carried, at.load(step.output_gradient)) : carried;
}

void pass_gradient_on(const GateGradientStep& step, int gate_count) {
  for (Units at{0, step.units}; at.first < at.count; at.first += lanes)
    at.store(incoming(step, at), step.state_gradient);
  for (float* row : {step.projected_gradient, step.product_gradient})
    std::memset(row, 0, gate_count * step.units * sizeof(float));
}

// Short loops let the processor overlap the long chains of several vectors.
template <Floats (*Activation)(Floats)>
HWY_INLINE void activate(const GateStep& step, int first_gate, int gates) {
  const int64_t first = first_gate * step.units;
  for_each_vector(gates * step.units, [&](int64_t i, auto access) HWY_ATTR {
    access.store(Activation(hn::Add(access.load(step.projected + first + i), access.load(step.product + first + i))),
                 step.gates + first + i);
  });
}

HWY_FLATTEN void lstm_step_of(const GateStep step) {
  activate<sigmoid>(step, 0, 2);
  activate<tanh>(step, 2, 1);
  activate<sigmoid>(step, 3, 1);
  for (Units at{0, step.units}; at.first < at.count; at.first += lanes) {
    const Floats old_carry = at.load(step.carry), fresh = hn::Mul(at.load(step.gates, 0), at.load(step.gates, 2));
    const Floats carry = hn::MulAdd(at.load(step.gates, 1), old_carry, fresh);
    at.store(old_carry, step.inner);
    if (step.is_active) at.store(carry, step.carry);
    advance(step, at, at.load(step.state), hn::Mul(at.load(step.gates, 3), tanh(carry)));
  }
}

HWY_FLATTEN void gru_step_of(const GateStep step) {
  activate<sigmoid>(step, 0, 2);
  for (Units at{0, step.units}; at.first < at.count; at.first += lanes) {
    const Floats update = at.load(step.gates, 0), inner = at.load(step.product, 2), before = at.load(step.state);
    const Floats candidate = tanh(hn::MulAdd(at.load(step.gates, 1), inner, at.load(step.projected, 2)));
    at.store(candidate, step.gates, 2);
    at.store(inner, step.inner);
    advance(step, at, before, hn::MulAdd(update, before, hn::Mul(hn::Sub(splat(1), update), candidate)));
  }
}

HWY_FLATTEN void lstm_gradient_step_of(const GateGradientStep step) {
  if (!step.is_active) return pass_gradient_on(step, 4);
  for (Units at{0, step.units}; at.first < at.count; at.first += lanes) {
    const Floats input = at.load(step.gates, 0), forget = at.load(step.gates, 1);
    const Floats candidate = at.load(step.gates, 2), output = at.load(step.gates, 3);
    const Floats old_carry = at.load(step.inner),
                 squashed = tanh(hn::MulAdd(forget, old_carry, hn::Mul(input, candidate)));
    const Floats dh = incoming(step, at);
    const Floats dc = hn::MulAdd(hn::Mul(dh, output), tanh_slope(squashed), at.load(step.carry_gradient));
    at.store(hn::Mul(hn::Mul(dc, candidate), sigmoid_slope(input)), step.projected_gradient, 0);
    at.store(hn::Mul(hn::Mul(dc, old_carry), sigmoid_slope(forget)), step.projected_gradient, 1);
    at.store(hn::Mul(hn::Mul(dc, input), tanh_slope(candidate)), step.projected_gradient, 2);
    at.store(hn::Mul(hn::Mul(dh, squashed), sigmoid_slope(output)), step.projected_gradient, 3);
    at.store(hn::Mul(dc, forget), step.carry_gradient);
    at.store(zeros(), step.state_gradient);
  }
}

HWY_FLATTEN void gru_gradient_step_of(const GateGradientStep step) {
  if (!step.is_active) return pass_gradient_on(step, 3);
  for (Units at{0, step.units}; at.first < at.count; at.first += lanes) {
    const Floats update = at.load(step.gates, 0), reset = at.load(step.gates, 1), candidate = at.load(step.gates, 2);
    const Floats dh = incoming(step, at);
    const Floats dcandidate = hn::Mul(hn::Mul(dh, hn::Sub(splat(1), update)), tanh_slope(candidate));
    const Floats dupdate = hn::Mul(hn::Mul(dh, hn::Sub(at.load(step.earlier_state), candidate)), sigmoid_slope(update));
    const Floats dreset = hn::Mul(hn::Mul(dcandidate, at.load(step.inner)), sigmoid_slope(reset));
    for (float* row : {step.projected_gradient, step.product_gradient}) {
      at.store(dupdate, row, 0);
      at.store(dreset, row, 1);
    }
    at.store(dcandidate, step.projected_gradient, 2);
    at.store(hn::Mul(dcandidate, reset), step.product_gradient, 2);
    at.store(hn::Mul(dh, update), step.state_gradient);
  }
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
