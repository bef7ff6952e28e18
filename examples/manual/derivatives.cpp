// The example of docs/reference/derivatives.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

int main() {
  const Variable w(tensor(2));
  const auto cube = function([&] { return w * w * w; });
  const GradientTape tape;
  const Tensor slope = tape.gradient(cube(), w);
  const Tensor curvature = tape.gradient(slope, w);
  const Tensor along = tape.jvp(slope, {w}, tensor(10))[0];  // a Hessian-vector product
  std::printf("%g %g %g\n", slope.item<double>(), curvature.item<double>(), along.item<double>());

  const auto straight_floor = custom_gradient([](const TensorList& x) -> TensorList { return ops::floor(x[0]); },
                                              [](const Backward& backward) { return Tensors{backward.dy()}; });
  std::printf("%g\n", tape.gradient(straight_floor(w * 3), w).item<double>());

  const Variable table(ops::zeros({10000, 8}));
  const Tensor gradient = tape.gradient(ops::gather(table, tensor({4, 7}, DType::int32)), table);
  if (const auto sparse = sparse_rows(gradient)) std::printf("%s\n", to_text(sparse->rows.shape()).c_str());
}
