// The gradient cases of the functions in math_ops.h, array_ops.h and activation_ops.h.

#include <lamina/graph/activation_ops.h>
#include <lamina/graph/array_ops.h>
#include <lamina/graph/math_ops.h>

#include "gradient_cases.h"

namespace lamina::test {

void add_composed_cases(std::vector<GradientCase>& cases) {
  using namespace ops;
  using X = const Tensors&;
  const auto places = [](const NestedValues& values) { return tensor(values, DType::int32); };
  cases.push_back({"cumsum", {{-3, -2}}, [](X x) { return cumsum(x[0], 0); }});
  cases.push_back({"sort and top_k", {{-2, -4}}, [](X x) { return Tensors{sort(x[0], 0), top_k(x[0], 2).values}; }});
  cases.push_back({"prod and logsumexp", {{-2, 3}}, [](X x) {
                     return Tensors{prod(x[0], {.axis = 1}), logsumexp(x[0], {.axis = 0})};
                   }});
  cases.push_back({"sparsemax", {{-2, 4}}, [](X x) { return sparsemax(x[0]); }, 0, 0.5});
  cases.push_back({"pad, roll and flip", {{-3, 2}}, [](X x) {
                     return Tensors{pad(x[0], {{2, 1}}, {.mode = "reflect"}), roll(x[0], 1, 0), flip(x[0])};
                   }});
  cases.push_back({"indexing by tensors", {{-3, 2}}, [=](X x) {
                     return Tensors{take_along_axis(x[0], places({{2, -1}, {2, 0}}), 0),
                                    x[0][{places({0, 0, 2}), places({1, 1, 0})}]};
                   }});
  cases.push_back({"writing at indices", {{-3, 2}, {2, 2}}, [=](X x) {
                     return Tensors{scatter(places({{1}, {1}}), x[1], x[0].shape()),
                                    scatter_update(x[0], places({{1}, {1}}), x[1]), slice_update(x[0], {1, 0}, x[1])};
                   }});
  cases.push_back({"matmul that broadcasts", {{-2, 1, 2, 3}, {2, 3, 1}}, [](X x) { return matmul(x[0], x[1]); }});
}

}  // namespace lamina::test
