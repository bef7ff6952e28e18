#pragma once

namespace lamina::detail {

/// Some kernels cut their work into as many tasks as there are threads. From now on they do so as for at least `count`
/// threads, however many run them.
void plan_for_threads(int count);
/// The number of threads for which kernels are planned now.
int planned_threads();

}  // namespace lamina::detail
