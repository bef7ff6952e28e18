#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/threads.h"
#include "ops/optimizer_steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/optimizer.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

void sgd_step(const prim::SgdStep& /*op*/, const KernelArgs& args, int64_t first, int64_t count) {
  const float* weights = args.in<float>(0) + first;
  const float* gradients = args.in<float>(1) + first;
  const Floats rate = splat(*args.in<float>(2));
  float* new_weights = args.out<float>(0) + first;
  for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR {
    access.store(hn::NegMulAdd(rate, access.load(gradients + i), access.load(weights + i)), new_weights + i);
  });
}

void momentum_step(const prim::MomentumStep& op, const KernelArgs& args, int64_t first, int64_t count) {
  const float* weights = args.in<float>(0) + first;
  const float* gradients = args.in<float>(1) + first;
  const Floats rate = splat(*args.in<float>(2));
  const float* velocities = args.in<float>(3) + first;
  float* new_weights = args.out<float>(0) + first;
  float* new_velocities = args.out<float>(1) + first;
  const Floats momentum = splat(static_cast<float>(op.momentum));
  const bool nesterov = op.nesterov;
  for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR {
    const Floats descent = hn::Mul(rate, access.load(gradients + i));
    const Floats velocity = hn::MulSub(momentum, access.load(velocities + i), descent);
    const Floats change = nesterov ? hn::MulSub(momentum, velocity, descent) : velocity;
    access.store(hn::Add(access.load(weights + i), change), new_weights + i);
    access.store(velocity, new_velocities + i);
  });
}

void adam_step(const prim::AdamStep& op, const KernelArgs& args, int64_t first, int64_t count) {
  const float* weights = args.in<float>(0) + first;
  const float* gradients = args.in<float>(1) + first;
  const Floats step_size = splat(*args.in<float>(2));
  const float* momentums = args.in<float>(3) + first;
  const float* velocities = args.in<float>(4) + first;
  float* new_weights = args.out<float>(0) + first;
  float* new_momentums = args.out<float>(1) + first;
  float* new_velocities = args.out<float>(2) + first;
  const Floats momentum_rate = splat(static_cast<float>(1 - op.beta_1));
  const Floats velocity_rate = splat(static_cast<float>(1 - op.beta_2));
  const Floats epsilon = splat(static_cast<float>(op.epsilon));
  for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR {
    const Floats weight = access.load(weights + i);
    const Floats gradient = access.load(gradients + i);
    Floats momentum = access.load(momentums + i);
    Floats velocity = access.load(velocities + i);
    momentum = hn::MulAdd(hn::Sub(gradient, momentum), momentum_rate, momentum);
    velocity = hn::MulAdd(hn::MulSub(gradient, gradient, velocity), velocity_rate, velocity);
    const Floats change = hn::Div(hn::Mul(momentum, step_size), hn::Add(hn::Sqrt(velocity), epsilon));
    access.store(hn::Sub(weight, change), new_weights + i);
    access.store(momentum, new_momentums + i);
    access.store(velocity, new_velocities + i);
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(sgd_step);
HWY_EXPORT(momentum_step);
HWY_EXPORT(adam_step);

template <class Step>
Kernel plan_step(const Step& op, const KernelRequest& request,
                 void (*step)(const Step&, const KernelArgs&, int64_t, int64_t)) {
  const Chunks chunks(elements(request.outputs[0]), std::ssize(request.outputs), 64);
  Kernel kernel{.run = [=](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) { step(op, args, first, count); });
  }};
  // The weight comes first, and its slots follow the gradient and the step size.
  kernel.in_place = {{.output = 0, .input = 0}};
  for (size_t slot = 1; slot < request.outputs.size(); ++slot) kernel.in_place.push_back({slot, slot + 2});
  return kernel;
}

}  // namespace

void add_optimizer_kernels(KernelTable& table) {
  table.add<prim::SgdStep>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_step(op, request, HWY_DYNAMIC_DISPATCH(sgd_step));
  });
  table.add<prim::MomentumStep>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_step(op, request, HWY_DYNAMIC_DISPATCH(momentum_step));
  });
  table.add<prim::AdamStep>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_step(op, request, HWY_DYNAMIC_DISPATCH(adam_step));
  });
}

}  // namespace lamina::cpu
#endif
