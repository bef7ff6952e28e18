#pragma once

// Seeded random calls of every op that the cpu backend has a kernel for.

#include <lamina/graph/op.h>

#include <random>
#include <vector>

namespace lamina::cpu_test {

struct Case {
  OpPtr op;
  Tensors inputs;
  /// The most terms, each at most about 1, that are summed for one result. It sets the tolerance.
  int64_t terms;
};

/// Draws from the generator's raw bits, which are the same in every standard library.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  int64_t one_of(const Ints& choices) { return choices[engine_() % choices.size()]; }
  bool coin() { return between(0, 1) == 1; }
  Shape shape(int64_t rank, int64_t longest);

  Tensor floats(const Shape& shape, double low = -1, double high = 1);
  /// Whole numbers, both ends included.
  Tensor integers(const Shape& shape, int64_t low, int64_t high, DType dtype = DType::int32);
  /// Small values of any type.
  Tensor values(const Shape& shape, DType dtype);

 private:
  std::mt19937 engine_;
};

class Cases : public std::vector<Case> {
 public:
  template <class Definition>
  void add(Definition definition, Tensors inputs, int64_t terms = 0) {
    push_back({std::make_shared<OpOf<Definition>>(std::move(definition)), std::move(inputs), terms});
  }
};

/// Rows whose int8 values lie far from a half, so that float32 and float64 round them alike.
Tensor quantizable_rows(Dice& dice, int64_t rows, int64_t columns);

void add_live_rows_cases(Cases& cases, Dice& dice);
void add_network_cases(Cases& cases, Dice& dice);
void add_recurrence_cases(Cases& cases, Dice& dice);
void add_small_op_cases(Cases& cases, Dice& dice);
void add_stored_product_cases(Cases& cases, Dice& dice);
void add_transformer_cases(Cases& cases, Dice& dice);
const Cases& all_cases();

/// The op, its attributes and its inputs' specs.
std::string describe(const Case& call);

}  // namespace lamina::cpu_test
