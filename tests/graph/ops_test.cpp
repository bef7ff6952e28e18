// Every function of ops.h against answers worked out by arithmetic.

#include <lamina/graph/device.h>
#include <lamina/graph/ops.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN(), inf = std::numeric_limits<double>::infinity();
constexpr double ln2 = 0.6931471805599453, ln3 = 1.0986122886681098;

Tensor ints(const NestedValues& values) { return tensor(values, DType::int32); }
Tensor bools(const NestedValues& values) { return tensor(values, DType::boolean); }
/// 0, 1, 2, … in this shape.
Tensor counting(const Shape& shape) { return ops::reshape(ops::arange(shape.elements(), DType::float32), shape); }

void expect(const Tensor& found, const Tensor& expected, int line = __builtin_LINE()) {
  CAPTURE(line);
  // A few roundings of float32.
  CHECK(mismatch(found, expected, 5e-7, NaNs::match) == "");
}
void expect(const Tensor& found, std::initializer_list<NestedValues> expected, int line = __builtin_LINE()) {
  expect(found, tensor(NestedValues(expected)), line);
}

TEST_CASE("tensors are made with the shape, type and values asked for", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  expect(ops::full({2, 1}, 1.5), {{1.5}, {1.5}});
  expect(ops::zeros({2}, DType::int32), ints({0, 0}));
  expect(ops::ones({}), tensor(1));
  expect(ops::zeros_like(bools({1, 1})), bools({0, 0}));
  expect(ops::ones_like(ints({4, 5})), ints({1, 1}));
  expect(ops::arange(3), ints({0, 1, 2}));
  expect(ops::size(counting({2, 3, 4})), tensor(24, DType::int64));
  expect(ops::size(counting({2, 3, 4}), {0, -1}, DType::float32), tensor(8));
  expect(ops::one_hot(ints({2, 0, 3, -1}), 3), {{0, 0, 1}, {1, 0, 0}, {0, 0, 0}, {0, 0, 0}});
}

TEST_CASE("functions of one operand give their known values", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor x = tensor({-1.5, 0, 2});
  expect(-x, {1.5, 0, -2});
  expect(ops::abs(x), {1.5, 0, 2});
  expect(ops::sign(x), {-1, 0, 1});
  expect(ops::floor(x), {-2, 0, 2});
  expect(ops::square(x), {2.25, 0, 4});
  expect(ops::relu(x), {0, 0, 2});
  expect(ops::stop_gradient(x), x);
  expect(ops::cast(x, DType::int32), ints({-1, 0, 2}));
  expect(ops::cast(x, DType::boolean), bools({1, 0, 1}));
  expect(ops::sqrt(tensor({0, 6.25, -1})), {0, 2.5, nan});
  expect(ops::rsqrt(tensor({0, 4, -1})), {inf, 0.5, nan});
  expect(ops::exp(tensor({-inf, 0, ln2, 1000})), {0, 1, 2, inf});
  expect(ops::log(tensor({0, 1, 3, -1, inf})), {-inf, 0, ln3, nan, inf});
  expect(ops::log1p(tensor({-1, 1, 1e-10})) * tensor({1, 1, 1e10}), {-inf, ln2, 1});
  expect(ops::sin(tensor({0, M_PI / 6})), {0, 0.5});
  expect(ops::cos(tensor({0, M_PI / 3})), {1, 0.5});
  expect(ops::tanh(tensor({-1000, 0, ln2, inf})), {-1, 0, 0.6, 1});
  expect(ops::sigmoid(tensor({-1000, 0, ln3, 1000})), {0, 0.5, 0.75, 1});
  expect(ops::softplus(tensor({-1000, 0, ln2, 1000})), {0, ln2, ln3, 1000});
}

TEST_CASE("functions of several operands broadcast them", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor a = tensor({{1}, {4}}), b = tensor({1, 2});
  expect(a + b, {{2, 3}, {5, 6}});
  expect(a - b, {{0, -1}, {3, 2}});
  expect(a * b, {{1, 2}, {4, 8}});
  expect(a / b, {{1, 0.5}, {4, 2}});
  expect(ops::power(b, a), {{1, 2}, {1, 16}});
  expect(ops::power(tensor({-2, -2, 0}), tensor({3, 0.5, 0})), {-8, nan, 1});
  expect(ops::maximum(a, b), {{1, 2}, {4, 4}});
  expect(ops::minimum(a, b), {{1, 1}, {1, 2}});
  expect(ops::clip(tensor({-3, 0.5, 3}), 0, 1), {0, 0.5, 1});
  expect(ops::equal(a, b), bools({{1, 0}, {0, 0}}));
  expect(ops::not_equal(a, b), bools({{0, 1}, {1, 1}}));
  expect(a < b, bools({{0, 1}, {0, 0}}));
  expect(a <= b, bools({{1, 1}, {0, 0}}));
  expect(a > b, bools({{0, 0}, {1, 1}}));
  expect(a >= b, bools({{1, 0}, {1, 1}}));
  expect(ops::logical_and(bools({{0}, {1}}), tensor({0, -2})), bools({{0, 0}, {0, 1}}));
  expect(ops::logical_or(bools({{0}, {1}}), tensor({0, -2})), bools({{0, 1}, {1, 1}}));
  expect(ops::logical_not(tensor({0, 0.5})), bools({1, 0}));
  expect(ops::where(bools({1, 0}), a, -1), {{1, -1}, {4, -1}});
}

TEST_CASE("mixed types are promoted as in Keras", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor whole = ints({1, 2});
  expect(whole + 1, ints({2, 3}));
  expect(whole + 0.5, {1.5, 2.5});
  expect(whole / 2, {0.5, 1});
  expect(whole * tensor(2), {2, 4});
  expect(whole + tensor(1, DType::int64), tensor({2, 3}, DType::int64));
  expect(whole + bools({1, 0}), ints({2, 2}));
  expect(tensor(1) + tensor(1, DType::float64), tensor(2, DType::float64));
  expect(ops::sqrt(ints({4, 9})), {2, 3});
  expect(ops::mean(whole), tensor(1.5));
  expect(ops::sum(bools({1, 1, 0})), ints(2));
  expect(ops::concatenate({whole, tensor({0.5})}), {1, 2, 0.5});
  CHECK((tensor(0, DType::float64) + 0.1).item<double>() == 0.1);
  CHECK((tensor(Ints{1LL << 60}, {}) + 1).item<int64_t>() == (1LL << 60) + 1);
  CHECK((ints(INT32_MAX) + 1).item<int32_t>() == INT32_MIN);
}

TEST_CASE("arranging moves values as NumPy does", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor x = counting({2, 3});
  expect(ops::reshape(x, {-1, 2}), {{0, 1}, {2, 3}, {4, 5}});
  CHECK(ops::expand_dims(x, -2).shape() == Shape{2, 1, 3});
  expect(ops::squeeze(tensor({{1}, {2}}), -1), {1, 2});
  expect(ops::transpose(x), {{0, 3}, {1, 4}, {2, 5}});
  expect(ops::transpose(counting({2, 2, 2}), {1, 2, 0}), {{{0, 4}, {1, 5}}, {{2, 6}, {3, 7}}});
  expect(ops::moveaxis(counting({2, 2, 2}), -1, 0), {{{0, 2}, {4, 6}}, {{1, 3}, {5, 7}}});
  expect(ops::broadcast_to(tensor({{1}, {2}}), {2, 2}), {{1, 1}, {2, 2}});
  expect(ops::concatenate({x, tensor({{8}, {9}})}, -1), {{0, 1, 2, 8}, {3, 4, 5, 9}});
  expect(ops::stack({tensor({1, 2}), tensor({3, 4})}, 1), {{1, 3}, {2, 4}});
  expect(ops::slice(counting({7}), {.start = 1, .stop = -1, .step = 2}), {1, 3, 5});
  expect(ops::slice(x, {.axis = 1, .start = -99, .stop = 2}), {{0, 1}, {3, 4}});
  expect(ops::slice(counting({3}), {.start = 1, .step = INT64_MAX}), tensor(std::vector<float>{1}, {1}));
  expect(ops::gather(x, ints({1, 1, 0})), {{3, 4, 5}, {3, 4, 5}, {0, 1, 2}});
}

TEST_CASE("reductions take any axes", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor x = tensor({{1, 5, 3}, {4, 2, 6}});
  expect(ops::sum(x), tensor(21));
  expect(ops::sum(counting({2, 2, 2}), {.axis = {-1, 0}}), {10, 18});
  expect(ops::mean(x, {.axis = 1, .keepdims = true}), {{3}, {4}});
  expect(ops::var(x, {.axis = 0}), {2.25, 2.25, 2.25});
  expect(ops::var(tensor({10001, 10003})), tensor(1));
  expect(ops::max(x, {.axis = 0}), {4, 5, 6});
  expect(ops::min(x, {.axis = 1}), {1, 2});
  expect(ops::min(ints({0, INT32_MIN})), ints(INT32_MIN));
  expect(ops::min(bools({1, 0})), bools(0));
  expect(ops::argmax(x, 0), ints({1, 0, 1}));
  expect(ops::argmax(tensor({1, 7, 7})), ints(1));
}

TEST_CASE("products, convolutions and pools give their known values", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const auto flat = [](const Tensor& y) { return ops::reshape(y, {-1}); };
  const auto same = ops::Padding::same;
  expect(ops::matmul(counting({2, 3}), counting({3, 2})), {{10, 13}, {28, 40}});
  expect(ops::matmul(counting({2, 1, 2}), tensor({{1}, {10}})), {{{10}}, {{32}}});
  expect(ops::matmul(counting({2, 1, 2}), counting({2, 2, 1})), {{{1}}, {{13}}});

  const Tensor picture = counting({1, 3, 3, 1}), kernel = counting({2, 2, 1, 1});
  expect(flat(ops::conv(picture, kernel)), {19, 25, 37, 43});
  expect(flat(ops::conv(picture, kernel, {.strides = 2, .padding = same})), {19, 10, 7, 0});
  expect(ops::conv(picture, kernel, {.dilation_rate = 2}), ops::full({1, 1, 1, 1}, 38));
  expect(flat(ops::conv(counting({1, 1, 4}), counting({1, 2, 2}))), {2, 11});
  expect(flat(ops::max_pool(-picture, {.padding = same})), {0, -2, -6, -8});
  expect(flat(ops::max_pool(picture, {.strides = 1})), {4, 5, 7, 8});
  expect(flat(ops::average_pool(picture, {.padding = same})), {2, 3.5, 6.5, 8});
}

TEST_CASE("normalizations and cross-entropies give their known values", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const auto [y, mean, variance] = ops::batch_norm(tensor({{1, 0}, {3, 0}}), tensor({4, 1}), tensor({10, 5}), 3);
  expect(y, {{8, 5}, {12, 5}});
  expect(mean, {2, 0});
  expect(variance, {1, 0});

  const Tensor logits = tensor({{0, ln3}, {1000, 1000}});
  expect(ops::softmax(logits), {{0.25, 0.75}, {0.5, 0.5}});
  expect(ops::softmax(logits, 0), {{0, 0}, {1, 1}});
  expect(ops::log_softmax(logits), {{-2 * ln2, ln3 - 2 * ln2}, {-ln2, -ln2}});
  expect(ops::softmax_cross_entropy(logits, tensor({{0.5, 0.5}, {0, 1}})), {2 * ln2 - ln3 / 2, ln2});
  expect(ops::softmax_cross_entropy(tensor({0, -inf}), tensor({1, 0})), tensor(0));
  expect(ops::sparse_softmax_cross_entropy(logits, ints({0, 1})), {2 * ln2, ln2});
}

TEST_CASE("NaN goes through every op", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor x = tensor({1, nan, 2}), nans = tensor({nan, nan});
  for (const auto op : {ops::negative, ops::abs, ops::sign, ops::floor, ops::sqrt, ops::rsqrt, ops::exp, ops::log,
                        ops::log1p, ops::sin, ops::cos, ops::tanh, ops::sigmoid, ops::softplus, ops::relu}) {
    expect(op(nans), nans);
  }
  for (const auto op : {ops::maximum, ops::minimum}) expect(op(tensor({nan, 0}), tensor({0, nan})), nans);
  for (const auto op : {ops::sum, ops::mean, ops::var, ops::max, ops::min}) expect(op(x, {}), tensor(nan));
  expect(ops::clip(x, 0, 1), {1, nan, 1});
  expect(ops::argmax(x), ints(1));
  expect(ops::softmax(x), {nan, nan, nan});
  expect(ops::max_pool(ops::reshape(x, {1, 3, 1}), {.strides = 1}), {{{nan}, {nan}}});
  expect(ops::not_equal(x, x), bools({0, 1, 0}));
  expect(x >= 1, bools({1, 0, 1}));
}

TEST_CASE("empty tensors go through ops", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor none = ops::zeros({0, 2});
  expect(ops::relu(none + tensor({1, 2})), none);
  expect(ops::sum(none, {.axis = 0}), {0, 0});
  expect(ops::mean(none), tensor(nan));
  expect(ops::max(none, {.axis = 1}), ops::arange(0, DType::float32));
  expect(ops::softmax(none), none);
  expect(ops::concatenate({none, counting({2, 2}), none}), counting({2, 2}));
  expect(ops::slice(counting({2, 2}), {.start = 2, .stop = 1}), none);
  expect(ops::gather(counting({2, 2}), ops::arange(0)), none);
  expect(ops::matmul(ops::transpose(none), none), {{0, 0}, {0, 0}});
  expect(ops::matmul(none, counting({2, 2})), none);
  CHECK(ops::conv(ops::zeros({0, 3, 3, 1}), ops::ones({2, 2, 1, 4})).shape() == Shape{0, 2, 2, 4});
  CHECK(ops::max_pool(ops::zeros({0, 4, 4, 1})).shape() == Shape{0, 2, 2, 1});
}

TEST_CASE("an op that is misused says what it got", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor x = counting({2, 3});
  CHECK_THAT(refusal([&] { ops::add(x, counting({2})); }), Says("broadcast, got (2, 3) and (2,)"));
  CHECK_THAT(refusal([&] { ops::matmul(x, x); }), Says("matmul") && Says("(2, 3) and (2, 3)"));
  CHECK_THAT(refusal([&] { ops::reshape(x, {4, -1}); }), Says("cannot reshape (2, 3)"));
  CHECK_THAT(refusal([&] { ops::reshape(x, {-1, -1}); }), Says("reshape"));
  CHECK_THAT(refusal([&] { ops::sum(x, {.axis = 2}); }), Says("axis 2") && Says("(2, 3)"));
  CHECK_THAT(refusal([&] { ops::sum(x, {.axis = {1, -1}}); }), Says("axes 1, 1"));
  CHECK_THAT(refusal([&] { ops::transpose(x, {0, 0}); }), Says("transpose") && Says("(2, 3)"));
  CHECK_THAT(refusal([&] { ops::squeeze(x, 0); }), Says("length 1 at axis 0"));
  CHECK_THAT(refusal([&] { ops::broadcast_to(x, {2, 4}); }), Says("(2, 3)") && Says("(2, 4)"));
  CHECK_THAT(refusal([&] { ops::concatenate({x, counting({2, 2})}); }), Says("(2, 3)") && Says("(2, 2)"));
  CHECK_THAT(refusal([&] { ops::slice(x, {.step = 0}); }), Says("positive step"));
  CHECK_THAT(refusal([&] { ops::gather(x, ints({0, 7})); }), Says("7"));
  CHECK_THAT(refusal([&] { ops::max(ops::zeros({0})); }), Says("max needs values"));
  CHECK_THAT(refusal([&] { ops::conv(counting({1, 2, 1}), counting({3, 1, 1})); }), Says("window spans 3"));
  CHECK_THAT(refusal([&] { ops::sparse_softmax_cross_entropy(x, ints({0, 9})); }), Says("9"));
  CHECK_THAT(refusal([&] { x.item<float>(); }), Says("(2, 3)"));
  CHECK_THAT(refusal([&] { x.values<int32_t>(); }), Says("float32") && Says("int32"));
  CHECK(refusal([] { tensor({{1, 2}, {3}}); }) != "(not refused)");
  CHECK(refusal([] { ops::relu(Tensor()); }) != "(not refused)");
  CHECK(refusal([] { ops::zeros({-3}); }) != "(not refused)");
}

}  // namespace
}  // namespace lamina::test
