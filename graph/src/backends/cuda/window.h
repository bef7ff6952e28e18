#pragma once

#include <string>

#include "ops/window.h"

namespace lamina::cuda {

int64_t taps_of(const prim::Window& window);
/// How many output pixels `through_tap` in kernels/window.h tries for an input pixel.
int64_t readers_of(const prim::Window& window);
/// The largest count that an `Index` must hold for the window's geometry.
int64_t reach_of(const prim::Window& window, const Shape& input);
/// The members that `through_tap` needs, for a struct that has an `Index`.
std::string window_members(const prim::Window& window, const Shape& input);

}  // namespace lamina::cuda
