// LoRA, and the cache of what frozen layers give, from C++.

#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/attention.h>
#include <lamina/layers/convolution.h>
#include <lamina/layers/dense.h>
#include <lamina/training/model.h>

#include <csignal>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

Tensors values_in(const Model& model) {
  const Variables weights = model.weights();
  return {weights.begin(), weights.end()};
}

/// Runs `action` after the step of this number, counted from 1 over all epochs of four steps.
Callbacks after_step(int step, std::function<void()> action) {
  struct AfterStep : Callback {
    int step = 0;
    std::function<void()> action;
    void on_train_batch_end(Progress& progress) override {
      if (int64_t{4} * progress.epoch + progress.step == step) action();
    }
  };
  const auto callback = std::make_shared<AfterStep>();
  callback->step = step;
  callback->action = std::move(action);
  return {callback};
}

Model attending_model() {
  set_random_seed(1);
  const Tensor steps = Input({.shape = {3, 8}});
  return Model(steps, MultiHeadAttention({.num_heads = 2, .key_dim = 5})({steps, steps}));
}

TEST_CASE("an adapter changes a layer by alpha / rank times a @ b, also in a function that was traced before",
          "[training][lora]") {
  const Dense dense({.units = 3, .use_bias = false});
  const Sequential model({Input({.shape = {4}}), dense});
  const Tensor x = seeded({2, 4}, 1), a = seeded({4, 2}, 2), b = seeded({2, 3}, 3), before = model.predict(x);
  dense.enable_lora({.rank = 2, .alpha = 6});
  CHECK(mismatch(Tensor(model.predict(x)), before) == "");
  const Variables adapter = model.trainable_weights();
  REQUIRE(adapter.size() == 2);
  adapter[0].assign(a);
  adapter[1].assign(b);
  CHECK(mismatch(Tensor(model.predict(x)), before + 3 * ops::matmul(x, ops::matmul(a, b)), 1e-5) == "");
  CHECK_THAT(refusal([&] { dense.enable_lora({.rank = 1}); }), Says("has a LoRA adapter already"));
  CHECK_THAT(refusal([] { Dense({.units = 1}).enable_lora({.rank = 1}); }), Says("needs a layer that is built"));
}

TEST_CASE("the adapters' gradients need no value of the kernel's size", "[training][lora]") {
  const auto [layer, input] = GENERATE(
      std::pair<Layer, Shape>{Dense({.units = 37, .lora_rank = 2}), {1, 41}},
      std::pair<Layer, Shape>{EinsumDense({.equation = "ab,cb->ac", .output_shape = {37}, .lora_rank = 2}), {1, 41}},
      std::pair<Layer, Shape>{Conv1D({.filters = 37, .kernel_size = 1, .lora_rank = 2}), {1, 2, 41}});
  layer(seeded(input, 1));
  detail::Trace trace;
  const GradientTape tape;
  const Tensor loss = ops::sum(ops::square(layer(trace.add_input({input}))));
  detail::Graph graph = trace.finish(tape.gradients(loss, layer.trainable_weights()));
  detail::prune(graph);
  for (const detail::Node& node : graph.nodes) {
    const std::string_view name = node.op->name();
    if (name != "read_variable" && name != "reshape" && name != "transpose")
      CHECK(int64_t{node.outputs[0].shape().elements()} < 37 * 41);
  }
}

TEST_CASE("a checkpoint gives its model with the adapters, and the run goes on to the same bits", "[training][lora]") {
  const Scratch folder;
  const Tensor x = seeded({8, 3, 8}, 1), y = seeded({8, 3, 8}, 2);
  const auto trained = [&](const std::string& output, int epochs) {
    Model model = attending_model();
    model.enable_lora({.rank = 2});
    model.compile({.optimizer = Adam(), .loss = "mse"});
    model.fit(x, y, {.batch_size = 2, .epochs = epochs, .verbose = false, .output = folder / output});
    return model;
  };
  const Model whole = trained("whole", 3);
  CHECK(whole.trainable_weights().size() == 4);
  trained("parts", 1);
  const Model loaded = load_model(folder / "parts/checkpoint.weights.h5");
  loaded.fit(x, y, {.batch_size = 2, .epochs = 3, .verbose = false, .output = folder / "parts", .resume = true});
  CHECK(mismatch(values_in(loaded), values_in(whole)) == "");

  const Model merged = load_model(folder / "whole/model.keras");
  CHECK(merged.count_params() == attending_model().count_params());
  CHECK(mismatch(Tensor(merged.predict(x)), Tensor(whole.predict(x)), 1e-5) == "");
  // The adapters that it has must not count a second time.
  loaded.load_weights(folder / "whole/model.keras");
  CHECK(mismatch(Tensor(loaded.predict(x)), Tensor(whole.predict(x)), 1e-5) == "");
}

/// A model whose frozen base is wide enough for a cache to pay, and its data.
struct OnFrozenBase {
  /// `first` comes before the base.
  explicit OnFrozenBase(const std::function<Tensor(const Tensor&)>& first = {}) {
    set_random_seed(1);
    model.add(Input({.shape = {1024}}));
    if (first) model.add(lambda_layer("first", first));
    model.add(base = Dense({.units = 1024, .activation = "tanh", .trainable = false, .name = "base"}));
    model.add(Dense({.units = 1, .activation = "sigmoid", .name = "head"}));
    model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "binary_crossentropy"});
  }

  /// Whether it has used a cache.
  bool fit(FitOptions options, const std::optional<Dataset>& data = {}) const {
    options.batch_size = 16;
    options.epochs = 3;
    return standard_error_of([&] { model.fit(data.value_or(rows), options); }).find("Caching") != std::string::npos;
  }

  Sequential model;
  Layer base;
  Dataset rows = Data{seeded({60, 1024}, 1), seeded({60, 1}, 2, 0, 1), seeded({60}, 3, 0, 2)};
};

TEST_CASE("a callback that changes the frozen base meets no stale value", "[training][frozen_cache]") {
  using Change = std::function<void(const OnFrozenBase&)>;
  const Change change = GENERATE(
      as<Change>(), [](const OnFrozenBase& run) { run.base.set_trainable(true); },
      [](const OnFrozenBase& run) { run.base.weights()[1].assign(0.5); },
      [](const OnFrozenBase& run) {
        const Variable bias = run.base.weights()[1];
        const Function<void()> in_place([bias] { bias.assign_add(0.5); });
        in_place();
      },
      [](const OnFrozenBase& run) { run.base.enable_lora({.rank = 1}); },
      [](const OnFrozenBase& run) { run.model.compile({.optimizer = SGD(), .loss = "mse"}); });
  const auto trained = [&](bool caches) {
    const OnFrozenBase run;
    CHECK(run.fit({.callbacks = after_step(6, [&] { change(run); }), .cache_frozen = caches}) == caches);
    return values_in(run.model);
  };
  CHECK(mismatch(trained(true), trained(false), 1e-5) == "");
}

TEST_CASE("a run with a cache resumes within an epoch to the same bits, also after the cache was dropped",
          "[training][frozen_cache]") {
  std::signal(SIGTERM, SIG_DFL);  // Catch2 has a handler, which `fit` would leave alone
  const int stop = GENERATE(2, 6, 7);
  const Scratch folder;
  const auto train = [&](const std::string& output, int stop_at) {
    set_random_seed(1);
    const Dense base({.units = 1024, .activation = "tanh", .trainable = false, .name = "base"});
    const Sequential model({Input({.shape = {1024}}), base, Dense({.units = 1})});
    model.compile({.optimizer = Adam(), .loss = "mse"});
    Callbacks callbacks = after_step(6, [&] { base.weights()[1].assign(0.5); });
    callbacks.push_back(after_step(stop_at, [] { std::raise(SIGTERM); })[0]);
    model.fit(seeded({61, 1024}, 1), seeded({61, 1}, 2),
              {.batch_size = 20,
               .epochs = 3,
               .verbose = false,
               .callbacks = callbacks,
               .output = folder / output,
               .resume = true});
    return values_in(model);
  };
  CHECK_THROWS_AS(train("parts", stop), InterruptedError);
  CHECK(mismatch(train("parts", 0), train("whole", 0)) == "");
}

TEST_CASE("the graph decides whether a row's value is its own", "[training][frozen_cache]") {
  using Action = std::function<Tensor(const Tensor&)>;
  const Variable count(tensor(1), {.trainable = false});
  const std::vector<std::pair<Action, bool>> cases = {
      {[](const Tensor& x) { return x - ops::mean(x, {.axis = 1, .keepdims = true}); }, true},
      {[](const Tensor& x) { return ops::transpose(ops::tanh(ops::transpose(x))); }, true},
      {[](const Tensor& x) {
         return ops::reshape(ops::softmax(ops::reshape(x, {-1, 4})), {-1, 1024});
       },
       true},
      {[](const Tensor& x) { return x - ops::mean(x, {.axis = 0}); }, false},
      {[](const Tensor& x) { return x / ops::size(x, 0, DType::float32); }, false},
      {[](const Tensor& x) { return ops::matmul(ops::matmul(x, ops::transpose(x)), x) / 1024; }, false},
      {[](const Tensor& x) {
         return ops::reshape(ops::transpose(x), {-1, 1024});
       },
       false},
      {[count](const Tensor& x) {
         Tensor scaled = x * count.read();
         count.assign_add(1);
         return scaled;
       },
       false}};
  for (size_t i = 0; i < cases.size(); ++i) {
    CAPTURE(i);
    const OnFrozenBase run(cases[i].first);
    REQUIRE(run.fit({}) == cases[i].second);
    if (!cases[i].second) continue;
    const OnFrozenBase plain(cases[i].first);
    plain.fit({.cache_frozen = false});
    CHECK(mismatch(values_in(run.model), values_in(plain.model), 1e-5) == "");
  }
}

TEST_CASE("a dataset's own batches are kept, and rows that a user's function makes are not cached",
          "[training][frozen_cache]") {
  const OnFrozenBase run;
  const Dataset dealt = run.rows.skip(5).shuffle(7).batch(16, true);
  CHECK(run.fit({}, dealt));
  const OnFrozenBase plain;
  plain.fit({.cache_frozen = false}, dealt);
  CHECK(mismatch(values_in(run.model), values_in(plain.model), 1e-5) == "");
  CHECK_FALSE(run.fit({}, run.rows.map([](const Data& rows) { return rows; })));
  CHECK_FALSE(run.fit({}, Dataset(60, [&](std::span<const int64_t> rows) { return run.rows.read(rows); })));
}

}  // namespace
}  // namespace lamina::test
