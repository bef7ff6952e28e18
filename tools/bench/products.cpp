// Times the three matrix products of a dense layer: products [--threads N] [--blas LIBRARY] [--profile] SHAPE…
// A shape is ROWSxINPUTSxOUTPUTS. For each it prints the best GFLOP/s of x·W, of dy·Wᵀ and of xᵀ·dy. With --blas, the
// products are that library's cblas_sgemm, whose threads the environment sets.

#include <dlfcn.h>
#include <lamina/graph/function.h>
#include <lamina/graph/ops.h>
#include <lamina/graph/variable.h>
#include <lamina/training/internal/report.h>

#include <cmath>
#include <memory>
#include <random>
#include <span>
#include <sstream>

#include "harness.h"

namespace {

using namespace lamina;
using namespace lamina::bench;

constexpr double seconds_a_product = 0.03;

/// An m×k matrix times a k×n one. A transposed operand is stored the other way round.
struct Product {
  int m, k, n;
  bool transposes_a, transposes_b;
};

struct Operands {
  std::vector<float> a, b;
};

struct Timed {
  double seconds;
  std::vector<float> result;
};

size_t elements(int rows, int columns) { return static_cast<size_t>(rows) * static_cast<size_t>(columns); }

std::vector<Product> products_of(const std::string& shape) {
  std::vector<int> lengths;
  std::istringstream words(shape);
  for (std::string word; std::getline(words, word, 'x');) lengths.push_back(positive_number(word));
  require(lengths.size() == 3, "expected a shape like 2048x384x1536, got '{}'.", shape);
  const int rows = lengths[0], inputs = lengths[1], outputs = lengths[2];
  return {{rows, inputs, outputs, false, false},
          {rows, outputs, inputs, false, true},
          {inputs, rows, outputs, true, false}};
}

std::vector<float> random_values(size_t count, unsigned seed) {
  std::minstd_rand engine(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(engine);
  return values;
}

Timed time_lamina(const Product& product, const Operands& operands, bool profiles) {
  const auto [m, k, n, transposes_a, transposes_b] = product;
  const Variable a(tensor(operands.a, transposes_a ? Shape{k, m} : Shape{m, k}));
  const Variable b(tensor(operands.b, transposes_b ? Shape{n, k} : Shape{k, n}));
  // The result goes to a variable, so that it is neither dropped nor allocated.
  const Variable c(ops::zeros({m, n}));
  const auto multiply = function([&] {
    const auto operand = [](const Tensor& x, bool transposes) { return transposes ? ops::transpose(x, {1, 0}) : x; };
    c.assign(ops::matmul(operand(a, product.transposes_a), operand(b, product.transposes_b)));
  });
  const double seconds = sample_calls(multiply, seconds_a_product).front();
  if (profiles) {
    const detail::Profile profile;
    while (profile.steps() < 3) {
      const detail::ProfiledStep step;
      multiply();
    }
    std::fprintf(stderr, "%s\n", detail::ProfileReport(profile).by_kernel().c_str());
  }
  return {seconds, Tensor(c).to_vector<float>()};
}

using Sgemm = void(int layout, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float* a,
                   int a_stride, const float* b, int b_stride, float beta, float* c, int c_stride);

Sgemm* load_sgemm(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* const symbol = library != nullptr ? dlsym(library, "cblas_sgemm") : nullptr;
  require(symbol != nullptr, "'{}' is no library with cblas_sgemm.", path);
  return reinterpret_cast<Sgemm*>(symbol);
}

/// Moves the values to the start of a cache line, where lamina's are too.
std::span<float> aligned(std::vector<float>& values) {
  constexpr size_t line_bytes = 64;
  const size_t count = values.size();
  values.resize(count + line_bytes / sizeof(float));
  void* start = values.data();
  size_t room = values.size() * sizeof(float);
  auto* const first = static_cast<float*>(std::align(line_bytes, count * sizeof(float), start, room));
  std::shift_right(values.begin(), values.end(), first - values.data());
  return {first, count};
}

Timed time_blas(Sgemm* sgemm, const Product& product, Operands operands) {
  constexpr int row_major = 101, as_stored = 111, transposed = 112;  // From cblas.h.
  std::vector<float> result(elements(product.m, product.n));
  const std::span<float> a = aligned(operands.a), b = aligned(operands.b), c = aligned(result);
  const auto multiply = [&] {
    const auto [m, k, n, transposes_a, transposes_b] = product;
    sgemm(row_major, transposes_a ? transposed : as_stored, transposes_b ? transposed : as_stored, m, n, k, 1, a.data(),
          transposes_a ? m : k, b.data(), transposes_b ? k : n, 0, c.data(), n);
  };
  const double seconds = sample_calls(multiply, seconds_a_product).front();
  return {seconds, {c.begin(), c.end()}};
}

/// Checks some elements, from the last one back, so that a wrong product cannot pass for a fast one.
void check_result(const Product& product, const Operands& operands, const std::vector<float>& result) {
  const size_t m = product.m, k = product.k, n = product.n, stride = result.size() / 61 + 1;
  for (size_t from_end = 1; from_end <= result.size(); from_end += stride) {
    const size_t index = result.size() - from_end, row = index / n, column = index % n;
    double sum = 0;
    for (size_t i = 0; i < k; ++i) {
      sum += double{operands.a[product.transposes_a ? i * m + row : row * k + i]} *
             operands.b[product.transposes_b ? column * k + i : i * n + column];
    }
    require(std::abs(result[index] - sum) <= 1e-4 * std::sqrt(static_cast<double>(k)),
            "the product {}x{}x{} has {} in row {}, column {}, where {} is right.", m, k, n, result[index], row, column,
            sum);
  }
}

void run(Words arguments) {
  const bool profiles = std::erase(arguments, "--profile") > 0;
  const std::optional<std::string> library = take_option(arguments, "--blas");
  require(!arguments.empty(), "usage: products [--threads N] [--blas LIBRARY] [--profile] ROWSxINPUTSxOUTPUTS…");
  Sgemm* const sgemm = library ? load_sgemm(*library) : nullptr;
  for (const std::string& shape : arguments) {
    const std::vector<Product> products = products_of(shape);
    std::printf("%s", shape.c_str());
    for (const Product& product : products) {
      const Operands operands{random_values(elements(product.m, product.k), 1),
                              random_values(elements(product.k, product.n), 2)};
      const Timed timed =
          sgemm != nullptr ? time_blas(sgemm, product, operands) : time_lamina(product, operands, profiles);
      check_result(product, operands, timed.result);
      std::printf(" %.2f", 2e-9 * product.m * product.k * product.n / timed.seconds);
    }
    std::printf("\n");
  }
}

}  // namespace

int main(int argc, char** argv) { return run_main({argv + 1, argv + argc}, run); }
