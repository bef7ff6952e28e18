#pragma once

// A window's winner is its first NaN, or else the first of its largest values, in row-major order.

#include <lamina/graph/op.h>

#include "ops/window.h"

namespace lamina::prim {

struct MaxPool {
  static constexpr auto name = "max_pool";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// (x, dy) -> dx: each dy is added at its window's winner in x.
struct MaxPoolGrad {
  static constexpr auto name = "max_pool_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// (x, values) -> the value at each window's winner in x. Second derivatives need it.
struct MaxPoolSelect {
  static constexpr auto name = "max_pool_select";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// Padding is left out of the average.
struct AveragePool {
  static constexpr auto name = "average_pool";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// dy -> dx
struct AveragePoolGrad {
  static constexpr auto name = "average_pool_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}), (Shape, input_shape, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// Whether no window lies wholly in the padding, where it would have nothing to pool.
bool has_input_in_each_window(const Window& window);

void add_pool_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
