// What a loop of one's own needs of a model: single steps, weights, clones and lambdas.

#include <lamina/lamina.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test::own_loop {
namespace {

Tensor squared_error(const Tensor& y_true, const Tensor& y_pred) {
  return ops::mean(ops::square(y_true - y_pred), {.axis = -1});
}

Model line_through_zero() {
  Sequential model({Input({.shape = {1}}), Dense({.units = 1, .use_bias = false})});
  model.set_weights({tensor({{1}})});
  return model;
}

TEST_CASE("a step on a batch logs that batch alone, from before its update", "[training]") {
  const Model model = line_through_zero();
  model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse", .metrics = {"mae"}});
  const Tensor x = tensor({{1}, {2}}), y = tensor({2, 4});
  // The errors are 1 and 2, so the weight's gradient is -5.
  CHECK(model.train_on_batch(x, y) == Logs{{"loss", 2.5}, {"mae", 1.5}});
  CHECK(mismatch(model.predict_on_batch(x), Tensors{tensor({{1.5}, {3}})}) == "");
  CHECK(model.test_on_batch(x, y) == Logs{{"loss", 0.625}, {"mae", 0.75}});
  CHECK(model.train_on_batch(x, y, {.sample_weight = tensor({2, 0})})["loss"] == 0.25);
  CHECK(model.optimizer().iterations().item<int>() == 2);

  const Tensors before = model.get_weights();
  CHECK_THROWS_WITH(model.train_on_batch(x, tensor({2, NAN})), Says("row 1 of y"));
  CHECK_THROWS_WITH(model.train_on_batch(x, tensor({2})), Says("rows"));
  CHECK(mismatch(model.get_weights(), before) == "");
}

TEST_CASE("steps on batches end where fit ends, with class weights too", "[training]") {
  const Sequential fitted({Dense({.units = 4}), BatchNormalization(), Dense({.units = 3, .activation = "softmax"})});
  const Model stepped = clone_model(fitted);
  const Tensor x = seeded({7, 2}, 1), y = tensor({0, 1, 1, 0, 2, 1, 2});
  stepped.compile({.optimizer = Adam(), .loss = "sparse_categorical_crossentropy"});
  fitted.compile({.optimizer = Adam(), .loss = "sparse_categorical_crossentropy"});
  stepped.test_on_batch(x, y);
  fitted.predict(x);
  fitted.set_weights(stepped.get_weights());
  fitted.fit(x, y, {.batch_size = 4, .verbose = false, .shuffle = false, .class_weight = {{2, 3.0}}});
  for (const Slice rows : {Slice{0, 4}, Slice{4}})
    stepped.train_on_batch(x[rows], y[rows], {.class_weight = {{2, 3.0}}});
  CHECK(mismatch(stepped.get_weights(), fitted.get_weights()) == "");
  CHECK_THROWS_WITH(stepped.train_on_batch(x, y + 1), Says("row 4 of y holds 3"));
}

TEST_CASE("set_weights changes all weights or none", "[layers]") {
  const Sequential model({Input({.shape = {1}}), Dense({.units = 2, .name = "head"})});
  const Tensors before = model.get_weights();
  CHECK_THROWS_WITH(model.set_weights({tensor({{1, 2}}), tensor({3})}), Says("'head/bias', has shape (2,)"));
  CHECK_THROWS_WITH(model.set_weights({before[0]}), Says("has 2 weights"));
  CHECK(mismatch(model.get_weights(), before) == "");
  model.set_weights({tensor({{1, 2}}, DType::int32), tensor({3, 4})});
  CHECK(mismatch(Tensor(model.predict(tensor({{1}}))), tensor({{4, 6}})) == "");
}

struct TwiceOptions {
  LAMINA_LAYER_OPTIONS((Layer, layer, {}))
};
struct TwiceBody : LayerBody<TwiceOptions> {
  static constexpr auto class_name = "NeverRegisteredTwice";
  void set_up() override { add_sublayer("layer", options.layer); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return options.layer(options.layer(x)); }
};

TEST_CASE("a clone has the same graph, sharing and freezing, and weights of its own", "[layers]") {
  const Tensor input = Input({.shape = {unknown, 3}});
  const Dense shared({.units = 3, .name = "shared"});
  const Sequential inner({shared, Dense({.units = 3, .trainable = false})});
  const Tensor hidden = LayerOf<TwiceBody>({.layer = Dense({.units = 3})})(inner(shared(input)));
  const Model model(input, ops::mean(ops::cumsum(hidden, 1), {.axis = 1})), clone = clone_model(model);
  CHECK(clone.count_params() == 3 * 12);
  CHECK(clone.trainable_weights().size() == 4);
  CHECK(clone.get_layer("shared") != shared);
  const Tensor x = seeded({2, 5, 3}, 1), y = model.predict(x);
  CHECK(mismatch(Tensor(clone.predict(x)), y, 1e-3) != "");
  clone.set_weights(model.get_weights());
  CHECK(mismatch(Tensor(clone.predict(x)), y) == "");

  model.enable_lora({.rank = 1, .layers = {"shared"}});
  const Model adapted = clone_model(model);
  CHECK(adapted.count_params() == 3 * 12 + 6);
  CHECK(adapted.trainable_weights().size() == 2);
}

TEST_CASE("lambdas serve as losses and metrics, and files leave them out", "[training]") {
  const Scratch scratch;
  const Model model = line_through_zero();
  const Tensor x = tensor({{1}, {2}}), y = tensor({{2}, {4}});
  const auto under = [](const Tensor& y_true, const Tensor& y_pred) { return y_true - y_pred; };
  model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = squared_error, .metrics = {under}});
  const std::string run = scratch / "run";
  CHECK(model.fit(x, y, {.verbose = false, .output = run})[0] == Logs{{"loss", 2.5}, {"lambda", 1.5}});
  CHECK(model.fit(x, y, {.epochs = 2, .verbose = false, .output = run, .resume = true})[1]["loss"] == 0.625);
  const Model loaded = load_model(run + "/model.keras");
  CHECK(!loaded.compiled());
  CHECK(mismatch(loaded.get_weights(), Tensors{tensor({{1.75}})}) == "");

  const Tensor input = Input({.shape = {1}});
  const Model pair(input, {Dense({.units = 1, .name = "a"})(input), Dense({.units = 1, .name = "b"})(input)});
  pair.compile({.loss = {under, "mse"}});
  pair.save(scratch / "pair.keras");
  CHECK(!load_model(scratch / "pair.keras").compiled());
  pair.compile({.loss = "mse", .metrics = {under, {Metric("gap", under), "mae"}}});
  pair.save(scratch / "pair.keras");
  const Logs logs = load_model(scratch / "pair.keras").test_on_batch(x, {y, y});
  CHECK(logs.size() == 4);
  CHECK(logs["b_mae"] == pair.test_on_batch(x, {y, y})["b_mae"]);
}

TEST_CASE("a lambda compares each target with its own prediction, though one lacks a last axis of 1", "[training]") {
  const Model model = line_through_zero();
  model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = squared_error, .metrics = {squared_error}});
  const Tensor x = tensor({{1}, {2}}), y = tensor({2, 4});
  // The errors are 1 and 2. All four pairs would give 3.5.
  CHECK(model.train_on_batch(x, y) == Logs{{"loss", 2.5}, {"lambda", 2.5}});
  CHECK(model.evaluate(x, y) == Logs{{"loss", 0.625}, {"lambda", 0.625}});
  CHECK(model.test_on_batch(x, y, {.sample_weight = tensor({2, 0})}) == Logs{{"loss", 0.25}, {"lambda", 0.625}});

  const Loss loss = squared_error;
  CHECK(loss(x, y).item<double>() == 2.5);
  CHECK(loss(y[newaxis], x[newaxis]).item<double>() == 2.5);
  CHECK(loss(x[newaxis], y[newaxis]).item<double>() == 2.5);
  CHECK(loss(y[newaxis], x[newaxis].with_mask(tensor({{0, 1}}, DType::boolean))).item<double>() == 4);

  model.compile({.loss = [](const Tensor& y_true, const Tensor& y_pred) { return y_true - y_pred[{Slice{}, 0}]; }});
  CHECK_THROWS_WITH(model.test_on_batch(x, y), Says("pairs each target with every prediction"));
  const Loss described("Own", squared_error);
  model.compile({.loss = described});
  CHECK_THROWS_WITH(model.test_on_batch(x, y), Says("pairs each target with every prediction"));
  CHECK_THROWS_WITH(described(y, x), Says("pairs each target with every prediction"));
  CHECK(described(y[{Slice{}, newaxis}], x).item<double>() == 2.5);

  // A ranking loss pairs targets with targets, and predictions with predictions.
  const Loss ranking = [](const Tensor& y_true, const Tensor& y_pred) {
    const auto steps = [](const Tensor& column) { return column - column[{Slice{}, 0}]; };
    return ops::sum(ops::square(steps(y_true) - steps(y_pred)), {.axis = -1});
  };
  CHECK(ranking(y, x).item<double>() == 1);
}

Tensors composed_functions_of(const Tensor& x) {  // (batch, 4, 4)
  using namespace ops;
  const Tensor places = tensor({3, 0}, DType::int32), order = argsort(x, 1);
  const TopK top = top_k(x, 2);
  return {pad(x, {{0, 0}, {1, 2}, {0, 1}}, {.mode = "reflect"}),
          pad(x, {{0, 0}, {0, 0}, {1, 0}}, {.constant_values = 2}),
          ops::split(x, 2, 1)[1] * ops::split(x, {2}, 1)[0],
          unstack(x, 2)[3],
          tile(x, {1, 2, 1}),
          repeat(x, {1, 0, 2, 1}, 2),
          flip(roll(x, {1, 2}, {1, 2}), -1),
          x[{Slice{}, Slice{.step = -2}, newaxis, -1}],
          x[{ellipsis, places}],
          take_along_axis(x, order, 1) + sort(x),
          top.values * top.indices,
          cumsum(tril(x) - triu(x, 1), 1),
          prod(x, {.axis = 1}) + logsumexp(x, {.axis = 2}) + ops::std(x, {.axis = 1}) + argmin(x, 1),
          norm(x, {.ord = 3, .axis = 1}) + normalize(x)[{Slice{}, 0}],
          round(x * 9, 1) + ceil(x) + mod(x, 0.25) + floor_divide(order, 3) + divide_no_nan(x, order),
          where(logical_xor(isfinite(x), isnan(x)), sinh(x), log2(x)) + any(x > 0, {.axis = 1, .keepdims = true}),
          gelu(x) + gelu(x, false) + selu(x) + mish(x) + celu(x, 2) + threshold(x, 0.1, 3) + soft_shrink(x, 0.2),
          glu(sparsemax(x, 1)),
          matmul(x, tensor({1, 2, 3, 4})),
          slice_update(x, {0, 1, 0}, x[{Slice{}, Slice{0, 2}}]),
          scatter_update(x, tensor({{0, 1, 2}}, DType::int32), tensor({7})),
          x + scatter(expand_dims(places, 1), x[{0, 0, Slice{2}}], {4})};
}

TEST_CASE("a functional model of composed functions is saved, and gives their results", "[saving]") {
  const Scratch scratch;
  const Tensor input = Input({.shape = {4, 4}}), x = seeded({3, 4, 4}, 1);
  const Model model(input, composed_functions_of(input));
  model.save(scratch / "ops.keras");
  const Tensors expected = composed_functions_of(x);
  CHECK(mismatch(model.predict_on_batch(x), expected, 1e-6) == "");
  CHECK(mismatch(load_model(scratch / "ops.keras").predict_on_batch(x), expected, 1e-6) == "");

  const Tensor rows = Input({.shape = {}, .dtype = DType::int32});
  const Model picks({input, rows}, input[{rows, rows}]);
  CHECK(mismatch(Tensor(picks.predict_on_batch({x, tensor({2, 2, 2})}))[0], x[{2, 2}]) == "");
  CHECK_THROWS_WITH(picks.save(scratch / "picks.keras"), Says("indexing_by_several_tensors"));
  CHECK_THROWS_WITH(random::shuffle(input, SeedGenerator()), Says("only inside a layer"));
}

}  // namespace
}  // namespace lamina::test::own_loop
