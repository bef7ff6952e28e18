// The functions that are composed of other ops. The expected values are NumPy's and Keras's.

#include <lamina/graph/activation_ops.h>
#include <lamina/graph/array_ops.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/random.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test::composed {
namespace {

using namespace ops;
using X = const Tensor&;
using Body = std::function<Tensor(const Tensor&)>;

constexpr double inf = HUGE_VAL, nan = NAN;
Tensor ints(const NestedValues& values) { return tensor(values, DType::int32); }
Tensor bools(const NestedValues& values) { return tensor(values, DType::boolean); }
Tensor matrix() { return tensor({{1, 2, 3}, {4, 5, 6}}); }

/// Runs `body` on each device: at once, and traced with its first `open` lengths unknown.
void check(const Tensor& x, const Body& body, const Tensor& expected, int open = 9, double tolerance = 1e-6) {
  Spec spec = x.spec();
  std::fill_n(spec.shape.begin(), std::min(open, x.rank()), unknown);
  for (const std::string& name : devices) {
    const DeviceScope device(name);
    CAPTURE(name, x, expected);
    CHECK(mismatch(body(x), expected, tolerance, NaNs::match) == "");
    CHECK(mismatch(function(body, {.input_signature = Specs{spec}})(x), expected, tolerance, NaNs::match) == "");
  }
}
#define GIVES(input, expression, ...) \
  check(                              \
      input, [&](X x) -> Tensor { return expression; }, __VA_ARGS__)

TEST_CASE("rounding and division follow NumPy at halves, signs and the ends of each type", "[ops]") {
  GIVES(tensor({0.5, 1.5, -2.5, 0.49999997, 8388609, inf}), round(x), tensor({0, 2, -2, 0, 8388609, inf}), 9, 0);
  GIVES(ints({15, 25, -149}), round(x, -1), ints({20, 20, -150}));
  GIVES(tensor({1.25, -0.126}), round(x, 1), tensor({1.2, -0.1}));
  GIVES(ints({7, -7, 2147483647}), floor_divide(x, -2), ints({-4, 3, -1073741824}), 9, 0);
  GIVES(ints({7, -7}), mod(x, 3), ints({1, 2}));
  GIVES(ints({7, -7}), floor_divide(x, 0), ints({0, 0}), 9, 0);
  GIVES(tensor({5, 0}, DType::int64), floor_divide(x, 0), zeros({2}, DType::int64), 9, 0);
  GIVES(tensor({7, -7}), floor_divide(x, 0), tensor({inf, -inf}));
  GIVES(ints({INT32_MIN}), stack({sinh(x), cosh(x)}), tensor({{-inf}, {inf}}));
  GIVES(tensor({1, -1}), floor_divide(x, 0.1), tensor({9, -10}));
  GIVES(tensor({1, 1e9}), mod(x, tensor({0.1, 7})), tensor({0.099999987, 6}));
  const Tensor large = tensor(Ints{INT64_MAX, -INT64_MAX}, {2});
  CHECK(mod(large, 1000).to_vector<int64_t>() == Ints{807, 193});
  CHECK(floor_divide(large, 1000).to_vector<int64_t>() == Ints{9223372036854775, -9223372036854776});
  GIVES(tensor({1, nan, -inf}), stack({isnan(x), isinf(x), isfinite(x)}), bools({{0, 1, 0}, {0, 0, 1}, {1, 0, 0}}));
  CHECK(mismatch(linspace(1, 2, 5), tensor({1, 1.25, 1.5, 1.75, 2})) == "");
  CHECK(mismatch(linspace(0, 1, 2, false), tensor({0, 0.5})) == "");
  CHECK(mismatch(linspace(3, 9, 1), tensor({3})) == "");
}

TEST_CASE("composed reductions take several axes, integers, infinities and no values", "[ops]") {
  GIVES(ints({{1, 2, 3}, {4, 5, 6}}), prod(x, {.axis = -1, .keepdims = true}), ints({{6}, {120}}));
  GIVES(zeros({2, 0}), prod(x, {.axis = 1}), tensor({1, 1}), 1);
  GIVES(matrix(), prod(x), tensor(720), 0);
  GIVES(tensor({{1000, 1000}, {-inf, -inf}, {inf, 0}}), logsumexp(x, {.axis = 1}), tensor({1000.693147, -inf, inf}));
  GIVES(zeros({0}), stack({all(x), any(x)}), bools({1, 0}));
  GIVES(matrix(), cumsum(x), tensor({1, 3, 6, 10, 15, 21}));
  GIVES(bools({{1, 0}, {1, 1}, {0, 1}}), cumsum(x, 0), ints({{1, 0}, {2, 1}, {2, 2}}));
  GIVES(tensor({1, inf, 1}), cumsum(x), tensor({1, inf, inf}));
  GIVES(tensor({{2, 1, 1}, {0, nan, -1}}), argmin(x), ints({1, 1}));
  GIVES(ints({5, -2147483648.0}), argmin(x), ints(1));
  GIVES(tensor({{3, -4}}), concatenate({norm(x, {.axis = 1}), norm(x, {.ord = 1, .axis = 1})}), tensor({5, 7}));
  const auto gradient_of_product = [](X x) {
    const GradientTape tape;
    return tape.gradient(prod(x), x);
  };
  check(tensor({2, 0, 3}), gradient_of_product, tensor({0, 6, 0}));
}

TEST_CASE("padding, repeating and rolling move values as NumPy does, and keep their type", "[ops]") {
  const Tensor row = tensor({1, 2, 3}, DType::uint8);
  const auto bytes = [](const NestedValues& values) { return tensor(values, DType::uint8); };
  GIVES(row, pad(x, {{1, 2}}, {.constant_values = 9}), bytes({9, 1, 2, 3, 9, 9}));
  GIVES(row, pad(x, {{4, 1}}, {.mode = "reflect"}), bytes({1, 2, 3, 2, 1, 2, 3, 2}));
  GIVES(row, pad(x, {{1, 4}}, {.mode = "symmetric"}), bytes({1, 1, 2, 3, 3, 2, 1, 1}));
  GIVES(row, roll(x, -4), bytes({2, 3, 1}));
  GIVES(row, tile(x, {2, 1}), bytes({{1, 2, 3}, {1, 2, 3}}));
  GIVES(row, repeat(x, {2, 0, 1}), bytes({1, 1, 3}), 0);
  GIVES(matrix(), repeat(x, 2, 0), tensor({{1, 2, 3}, {1, 2, 3}, {4, 5, 6}, {4, 5, 6}}));
  GIVES(matrix(), tile(x, {0, 1}), zeros({0, 3}));
  GIVES(matrix(), roll(x, 1), tensor({{6, 1, 2}, {3, 4, 5}}));
  GIVES(matrix(), roll(x, {1, -1}, {0, -1}), tensor({{5, 6, 4}, {2, 3, 1}}));
  GIVES(matrix(), flip(x), tensor({{6, 5, 4}, {3, 2, 1}}));
  GIVES(matrix(), tril(x) - triu(x, 2), tensor({{1, 0, -3}, {4, 5, 0}}));
  GIVES(matrix(), split(x, {1, -1}, 1)[1], tensor({{2}, {5}}));
  GIVES(matrix(), unstack(x, -1)[2] + split(x, 3, 1)[0], tensor({{4, 7}, {7, 10}}), 1);
  CHECK_THROWS_WITH(split(matrix(), 2, 1), Says("a length of 3 into 2 equal parts"));
  CHECK_THROWS_WITH(pad(row, {{-1, 0}}), Says("cannot pad by -1"));
  CHECK_THROWS_WITH(flip(matrix(), {1, -1}), Says("twice"));
}

TEST_CASE("tensors are indexed as in NumPy", "[ops]") {
  const Tensor cube = reshape(arange(24), {2, 3, 4});
  GIVES(matrix(), x[-1], tensor({4, 5, 6}));
  GIVES(matrix(), (x[{Slice{}, Slice{-1, 0, -1}}]), tensor({{3, 2}, {6, 5}}));
  GIVES(matrix(), (x[{ellipsis, newaxis, 1}]), tensor({{2}, {5}}));
  GIVES(matrix(), x[Slice{5}], zeros({0, 3}));
  GIVES(matrix(), (x[{arange(x.shape()[0]), ints({-1, 0})}]), tensor({3, 4}));
  GIVES(cube, (x[{Slice{}, ints({0, 2}), ints({1, 3})}]), ints({{1, 11}, {13, 23}}));
  GIVES(cube, (x[{1, Slice{}, ints({0, 3})}]), ints({{12, 16, 20}, {15, 19, 23}}));
  GIVES(matrix(), take(x, ints({{-1}, {0}}), 1), tensor({{{3}, {1}}, {{6}, {4}}}));
  GIVES(matrix(), take(x, ints(4)), tensor(5));
  GIVES(matrix(), take_along_axis(x, ints({{-1, 0}}), 1), tensor({{3, 1}, {6, 4}}));
  CHECK_THROWS_WITH((cube[{newaxis, 0, 3}]), Says("index 3 is out of range for axis 1 of shape (2, 3, 4)"));
  CHECK_THROWS_WITH((matrix()[{0, 0, 0}]), Says("more indices (3) than shape (2, 3)"));
  CHECK_THROWS_WITH(matrix()[bools({1, 0})], Says("ops::where"));
  CHECK_THROWS_WITH(take(matrix(), ints({-3}), 0), Says("index -3 is out of range"));
  // Index 3 of the first row would be the second row's first value.
  CHECK_THROWS_WITH(take_along_axis(matrix(), ints({{3}, {0}}), 1), Says("index 3 is out of range"));
}

TEST_CASE("an index that is no whole number is refused as such", "[ops]") {
  const std::vector<Body> readers = {[](X at) { return gather(matrix(), at); },
                                     [](X at) { return take(matrix(), at, 1); },
                                     [](X at) {
                                       return matrix()[{Slice{}, at}];
                                     },
                                     [](X at) { return take_along_axis(matrix(), expand_dims(at, 0), 1); },
                                     [](X at) { return scatter(expand_dims(at, 0), tensor({1}), {3}); },
                                     [](X at) {
                                       return slice_update(tensor({1, 2, 3}), at, tensor({7}));
                                     },
                                     [](X at) {
                                       return sparse_softmax_cross_entropy(tensor({{1, 2, 3}}), at);
                                     }};
  for (const std::string& name : devices) {
    const DeviceScope device(name);
    for (const Body& read : readers) {
      // In float32, 3 - 1.0000001 is 2.
      for (const double index : {1.5, -1.0000001, nan, 1e20}) {
        CAPTURE(name, index);
        CHECK_THROWS_WITH(read(tensor({index})).to_vector<float>(), Says("is not a whole number"));
        CHECK_THROWS_WITH(function(read)(tensor({index})).to_vector<float>(), Says("is not a whole number"));
      }
    }
  }
  GIVES(tensor({-1, 0}), take(matrix(), x, 1), tensor({{3, 1}, {6, 4}}));
  CHECK_THROWS_WITH(gather(matrix(), tensor({-1})), Says("index -1 is out of range"));
}

TEST_CASE("scatter sums repeated places, and an update takes the last", "[ops]") {
  const Tensor places = ints({{0, 1}, {-1, 0}, {0, 1}});
  GIVES(tensor({1, 2, 4}), scatter(places, x, {2, 2}), tensor({{0, 5}, {2, 0}}));
  GIVES(ints({{1, 2}, {3, 4}}), scatter(ints({{2}, {2}}), x, {3, 2}), ints({{0, 0}, {0, 0}, {4, 6}}));
  CHECK(scatter(ints({{0}, {0}}), tensor(Ints{INT64_MAX - 1, 1}, {2}), {1}).item<int64_t>() == INT64_MAX);
  GIVES(matrix(), scatter_update(x, places, tensor({nan, 8, 9})), tensor({{1, 9, 3}, {8, 5, 6}}));
  GIVES(matrix(), scatter_update(x, zeros({0, 1}, DType::int32), zeros({0, 3})), matrix(), 1);
  GIVES(matrix(), slice_update(x, {0, 1}, tensor({{7, 8}})), tensor({{1, 7, 8}, {4, 5, 6}}));
  GIVES(ints({0, -1}), slice_update(matrix(), x, tensor({{7}, {8}})), tensor({{1, 2, 7}, {4, 5, 8}}), 0);
  CHECK_THROWS_WITH(scatter(ints({{0, 2}}), tensor({1}), {2, 2}), Says("index 2 is out of range"));
  CHECK_THROWS_WITH(scatter(places, tensor({1, 2}), {2, 2}), Says("values of shape (3,)"));
  CHECK_THROWS_WITH(slice_update(matrix(), {0, 2}, tensor({{7, 8}})), Says("does not fit"));
  CHECK_THROWS_WITH(slice_update(matrix(), ints({1, 0}), matrix()), Says("out of range"));
}

TEST_CASE("sorting is stable, and NaN is the largest value", "[ops]") {
  const Tensor row = tensor({2, nan, -inf, 2, 0, nan});
  GIVES(row, sort(x), tensor({-inf, 0, 2, 2, nan, nan}));
  GIVES(row, argsort(x), ints({2, 4, 0, 3, 1, 5}));
  GIVES(row, top_k(x, 4).indices, ints({1, 5, 0, 3}));
  GIVES(ints({{3, 0}, {1, 2}}), sort(x, 0), ints({{1, 0}, {3, 2}}));
  GIVES(matrix(), top_k(x, 0).values, zeros({2, 0}));
  CHECK_THROWS_WITH(top_k(row, 7), Says("got 7 for shape (6,)"));
}

TEST_CASE("sorts, running sums and draws take an axis whose square no memory could hold", "[ops]") {
  constexpr int count = 300000;
  const Tensor places = arange(count), shuffled = random::shuffle(places, SeedGenerator(1));
  CHECK(mean(equal(shuffled, places)).item<double>() < 1e-4);
  CHECK(mismatch(sort(shuffled), places) == "");
  CHECK(mismatch(top_k(shuffled, 2).values, ints({count - 1, count - 2})) == "");
  CHECK(mismatch(cumsum(ones({count}, DType::int32)), places + 1) == "");
  CHECK(mismatch(scatter_update(shuffled, expand_dims(places, 1), places), places) == "");
  const Tensor draws = random::categorical(zeros({count}), 20000, SeedGenerator(2));
  CHECK(mean(draws).item<double>() == Approx(count / 2).epsilon(0.02));
}

TEST_CASE("categorical and randint draw each number as often as they should", "[random]") {
  const SeedGenerator seed(3);
  // A share of 20,000 draws has a standard error below 0.0036.
  const auto shares = [](X draws, int count) { return mean(one_hot(draws, count), {.axis = -2}); };
  const Tensor probabilities = tensor({{0, 0.25, 0, 0.75, 0}, {0.5, 0, 0.1, 0, 0.4}});
  const auto draw = function([&](X logits) { return random::categorical(logits, 20000, seed); },
                             {.input_signature = Specs{{{unknown, unknown}}}});
  for (const Tensor& draws : {random::categorical(log(probabilities), 20000, seed), draw(log(probabilities))}) {
    CHECK(mismatch(shares(draws, 5), probabilities, 0.012) == "");
    CHECK(mismatch(shares(draws, 5) > 0, probabilities > 0) == "");
  }
  CHECK(mismatch(random::categorical(tensor({{0, inf, 0}}), 2, seed), ints({{1, 1}})) == "");
  CHECK(mismatch(shares(random::randint({20000}, -2, 2, seed) + 2, 4), full({4}, 0.25), 0.012) == "");
  const Tensor wide = random::randint({20000}, INT32_MIN, INT32_MAX, seed);
  CHECK(mismatch(stack({mean(wide < 0), mean(mod(wide, 2))}), tensor({0.5, 0.5}), 0.012) == "");
  const Tensor columns = random::shuffle(tile(arange(50), {2, 1}), seed, 1);
  CHECK(mismatch(columns[0], columns[1]) == "");
  CHECK_THROWS_WITH(random::randint({1}, 2, 2, seed), Says("got 2 and 2"));
}

TEST_CASE("compound assignment rebinds a tensor, and writes a variable", "[ops]") {
  Tensor x = tensor({2, 4});
  const Tensor before = x;
  x += 1;
  x /= before;
  CHECK(mismatch(Tensors{before, x}, Tensors{tensor({2, 4}), tensor({1.5, 1.25})}) == "");
  const Variables handles(2, Variable(before));
  handles[0] *= 3;
  handles[0] -= before;
  CHECK(handles[1][1].item<float>() == 8);
}

TEST_CASE("tensors print as NumPy prints arrays", "[ops]") {
  const auto text = [](const auto& value) { return (std::ostringstream() << value).str(); };
  CHECK(text(tensor({{1, -2.5}, {0.1, nan}})) == "[[ 1.  -2.5]\n [ 0.1  nan]]");
  CHECK(text(tensor({1e-5, 125})) == "[1.00e-05 1.25e+02]");
  CHECK(text(tensor({1e-5, 1})) == "[1.e-05 1.e+00]");
  CHECK(text(tensor(2)) == "2.0");
  CHECK(text(bools({{{1}}, {{0}}})) == "[[[ True]]\n\n [[False]]]");
  CHECK(text(arange(2000)) == "[   0    1    2 ... 1997 1998 1999]");
  CHECK(text(arange(26)) == "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]");
  CHECK(text(Shape{unknown, 3}) == "(None, 3)");
}

#undef GIVES

}  // namespace
}  // namespace lamina::test::composed
