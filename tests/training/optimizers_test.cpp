// The conformance cases hold Keras's numbers for each optimizer and schedule. These are the properties beside them.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/normalization.h>
#include <lamina/layers/recurrent.h>
#include <lamina/training/trainer.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;

Config parsed(const std::string& text) {
  const Scratch folder;
  return read_yaml(folder.write("value.yaml", text));
}
Optimizer optimizer_of(const std::string& text) { return Optimizer::from_config(parsed(text)); }
Tensors values_of(const Variables& variables) { return {variables.begin(), variables.end()}; }

const std::vector<std::string> row_wise = {
    "SGD: {weight_decay: 0.5, clipvalue: 0.2}",
    "SGD: {clipnorm: 0.1, loss_scale_factor: 4}",
    "SGD: {momentum: 0.5, global_clipnorm: 0.1}",
    "Adam: {amsgrad: true, learning_rate: {CosineDecay: {initial_learning_rate: 0.1, decay_steps: 9}}}",
    "adamw",
    "Adadelta: {learning_rate: 1}",
    "adagrad",
    "adamax",
    "Ftrl: {l1_regularization_strength: 0.01}",
    "lion",
    "Muon: {exclude_layers: [table]}",
    "nadam",
    "RMSprop: {momentum: 0.5, centered: true}"};

std::vector<std::string> all_kinds() {
  std::vector<std::string> all = row_wise;
  all.insert(all.end(), {"adafactor", "lamb", "muon", "Nadam: {gradient_accumulation_steps: 2, clipnorm: 0.1}"});
  return all;
}

TEST_CASE("every optimizer takes a sparse gradient as it takes the dense one", "[optimizers]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const std::string kind = GENERATE(from_range(all_kinds()));
  CAPTURE(kind);
  const auto train = [&](bool is_sparse, bool is_compiled) {
    const Variable table(seeded({2100, 8}, 1), {.name = "table"});
    const Optimizer optimizer = optimizer_of(kind);
    const std::function<void(T)> step = [&](T at) {
      const GradientTape tape;
      const Tensor gradient = tape.gradient(ops::square(ops::gather(table, at)), table);
      optimizer.apply({is_sparse ? gradient : gradient + 0}, {table});
    };
    const auto compiled = function(step);
    for (const Tensor& at : {tensor({2099, 2, 2, 0}), tensor({3, 2, 5, 2}), tensor({0, 0, 2050, 3})})
      is_compiled ? compiled(ops::cast(at, DType::int32)) : step(ops::cast(at, DType::int32));
    Tensors state = values_of(optimizer.slots(table));
    state.push_back(table);
    return state;
  };
  const Tensors expected = train(false, false);
  CHECK(mismatch(expected.back(), seeded({2100, 8}, 1), 1e-5) != "");
  CHECK(mismatch(train(true, false), expected, 1e-6) == "");
  CHECK(mismatch(train(true, true), expected, 1e-6) == "");
}

TEST_CASE("a rule that goes row by row needs no room for an embedding's dense gradient", "[optimizers]") {
  const std::string kind = GENERATE(from_range(row_wise));
  CAPTURE(kind);
  const Variable table(ops::zeros({20000, 64}), {.name = "table"});
  const Optimizer optimizer = optimizer_of(kind);
  const auto step = function([&](T at) {
    const GradientTape tape;
    optimizer.apply(tape.gradients(ops::gather(table, at), {table}), {table});
  });
  CHECK(step.prepare(tensor({4, 9}, DType::int32)) < table.spec().bytes() / 10);
}

TEST_CASE("a sparse step can be stored", "[optimizers]") {
  const Variable table(seeded({5, 2}, 1));
  const Nadam nadam({.learning_rate = 0.1, .clipnorm = 1});
  const Tensor at = tensor({4, 1, 4}, DType::int32);
  const auto step = function([&](T rows) -> Tensor {
    const GradientTape tape;
    nadam.apply(tape.gradients(ops::gather(table, rows), {table}), {table});
    return table;
  });
  const ConcreteFunction stored = ConcreteFunction::from_config(step.concrete(at).config());
  for (int i = 0; i < 2; ++i) CHECK(mismatch(stored(at)[0], step(at)) == "");
}

Model small_model(const Optimizer& optimizer) {
  set_random_seed(1);
  Sequential model({Input({.shape = {3}}), Dense({.units = 4, .activation = "tanh", .name = "hidden"}),
                    BatchNormalization(), Dense({.units = 2, .name = "head"})});
  model.compile({.optimizer = optimizer, .loss = "mse"});
  return model;
}

void train(const Model& model, int steps, const Callbacks& callbacks = {}) {
  model.fit(seeded({8, 3}, 1), seeded({8, 2}, 2),
            {.epochs = steps, .verbose = false, .callbacks = callbacks, .shuffle = false});
}

struct SaveAfterThree : Callback {
  std::string path;
  void on_epoch_end(Progress& at) override {
    if (at.epoch == 2) at.trainee->save_checkpoint(path);
  }
};

TEST_CASE("every optimizer goes on from a file with the bits of an unbroken run", "[optimizers]") {
  std::vector<std::string> kinds = all_kinds();
  kinds.emplace_back("AdamW: {weight_decay: 9, exclude_from_weight_decay: [gamma, ^b]}");
  const std::string kind = GENERATE_COPY(from_range(kinds));
  CAPTURE(kind);
  const Scratch folder;
  const Model model = small_model(optimizer_of(kind)), other = small_model(optimizer_of(kind));
  train(model, 3);
  model.save(folder / "model.keras");
  model.save_weights(folder / "model.weights.h5");
  other.load_weights(folder / "model.weights.h5");
  train(model, 2);
  for (const Model& resumed : {load_model(folder / "model.keras"), other}) {
    train(resumed, 2);
    CHECK(mismatch(values_of(resumed.weights()), values_of(model.weights())) == "");
  }
}

TEST_CASE("a checkpoint holds the weights before fit averages them", "[optimizers]") {
  const Scratch folder;
  const auto saver = std::make_shared<SaveAfterThree>();
  saver->path = folder / "checkpoint.weights.h5";
  const Model model = small_model(Adam({.use_ema = true, .ema_momentum = 0.5, .gradient_accumulation_steps = 2}));
  train(model, 6, {saver});
  const Model resumed = load_model(saver->path);
  train(resumed, 3);
  CHECK(mismatch(values_of(resumed.weights()), values_of(model.weights())) == "");
}

TEST_CASE("loading a file from before the first step starts the optimizer anew", "[optimizers]") {
  const Scratch folder;
  const Model model = small_model(GENERATE("nadam", "adagrad"));
  model.save_weights(folder / "start.weights.h5");
  train(model, 2);
  const Tensors first = values_of(model.weights());
  model.load_weights(folder / "start.weights.h5");
  train(model, 2);
  CHECK(mismatch(values_of(model.weights()), first) == "");
}

struct Descent : Trainer {
  Variable weight = track("weight", Variable(tensor({4, -2})));
  Optimizer optimizer;
  explicit Descent(const std::string& kind) : optimizer(track("optimizer", optimizer_of(kind))) {}
  void train_step(const Data& batch) override { optimizer.apply({weight * ops::sum(batch.x[0])}, {weight}); }
  void steps(int count) { fit(tensor({1}), {.epochs = count, .verbose = false}); }
};

TEST_CASE("a trainer's checkpoint holds any optimizer, trained or not", "[optimizers]") {
  const std::string kind = GENERATE(from_range(all_kinds()));
  const int before = GENERATE(0, 3);
  CAPTURE(kind, before);
  const Scratch folder;
  Descent first(kind), second(kind);
  if (before > 0) first.steps(before);
  first.save_checkpoint(folder / "trainer.h5");
  second.steps(1);
  second.load_checkpoint(folder / "trainer.h5");
  first.steps(2);
  second.steps(2);
  CHECK(mismatch(second.weight.read(), first.weight.read()) == "");
}

TEST_CASE("weight decay spares the excluded weights", "[optimizers]") {
  const Variables weights = {Variable(tensor(8), {.name = "kernel"}), Variable(tensor(8), {.name = "bias"}),
                             Variable(tensor(8), {.name = "gamma"}), Variable(tensor(8), {.name = "table"})};
  const SGD sgd({.learning_rate = 0.5, .weight_decay = 0.5, .exclude_from_weight_decay = {"^b"}});
  sgd.exclude_from_weight_decay({weights[3]}, {"amm"});
  sgd.apply(Tensors(4, tensor(2)), weights);
  CHECK(mismatch(ops::stack(values_of(weights)), tensor({5, 7, 7, 7})) == "");
  CHECK_THAT(refusal([&] { sgd.exclude_from_weight_decay(weights); }), Says("before the optimizer's first step"));
}

TEST_CASE("an optimizer of one's own is clipped, decayed and scheduled too", "[optimizers]") {
  const Optimizer own(
      parsed("Plain: {weight_decay: 0.5, clipvalue: 1, learning_rate: "
             "{PiecewiseConstantDecay: {boundaries: [0], values: [0.5, 1]}}}"),
      {}, [](const Optimizer::Step& step) -> Tensors { return {step.weight - step.learning_rate * step.gradient}; });
  const Variable weight(tensor(8));
  for (const double expected : {5.5, 1.75}) {
    own.apply({tensor(3)}, {weight});
    CHECK(weight.item<double>() == expected);
  }
  CHECK_THAT(refusal([&] { own.learning_rate(); }), Says("follows a schedule"));
}

TEST_CASE("a loss scale leaves a model's step as it is", "[optimizers]") {
  const Model plain = small_model("sgd"), scaled = small_model(SGD({.loss_scale_factor = 1024}));
  train(plain, 2);
  train(scaled, 2);
  CHECK(mismatch(values_of(scaled.weights()), values_of(plain.weights()), 1e-7) == "");
}

TEST_CASE("while gradients accumulate, the weights wait and batch norm's statistics move", "[optimizers]") {
  const BatchNormalization bn({.momentum = 0.5});
  const Sequential model({Input({.shape = {1}}), bn});
  model.compile({.optimizer = SGD({.learning_rate = 0.25, .gradient_accumulation_steps = 2}), .loss = "mse"});
  // Beta's gradient is -2 times the target.
  const auto step = [&](double target) {
    model.fit(tensor({{10}, {14}}), ops::full({2}, target), {.verbose = false});
    return ops::concatenate({bn.weights()[1], bn.weights()[2], bn.weights()[3]});
  };
  CHECK(mismatch(step(1), tensor({0, 6, 2.5}), 1e-6) == "");
  CHECK(mismatch(step(3), tensor({1, 9, 3.25}), 1e-6) == "");
}

TEST_CASE("accumulation keeps its rhythm beyond the counts that float32 can tell apart", "[optimizers]") {
  const SGD sgd({.learning_rate = 1, .gradient_accumulation_steps = 3});
  const Variable weight(tensor(0));
  sgd.iterations().assign(3e9);
  for (const double expected : {0, 0, -1, -1, -1, -2}) {
    sgd.apply({tensor(1)}, {weight});
    CHECK(weight.item<double>() == expected);
  }
}

TEST_CASE("a weight that joins late is averaged from its own value, and a fit without steps averages nothing",
          "[optimizers]") {
  const SGD sgd({.learning_rate = 1, .use_ema = true, .ema_momentum = 0.5});
  const Variable early(tensor(8)), late(tensor(8));
  sgd.slots(early);
  early.assign(6);
  sgd.finalize_variable_values({early});
  CHECK(early.item<double>() == 6);
  sgd.apply({tensor(2)}, {early});
  sgd.apply({tensor(2), tensor(2)}, {early, late});
  sgd.finalize_variable_values({early, late});
  CHECK(early.item<double>() == 3);
  CHECK(late.item<double>() == 7);
}

TEST_CASE("Muon leaves to Adam all but matrices, and the layers that it is told to", "[optimizers]") {
  const Model model = small_model(Muon({.exclude_layers = {"^head/"}}));
  const Dense embedding({.units = 2, .name = "Token_Embedding"});
  embedding(ops::ones({1, 2}));
  const auto slot_count = [&](const Variable& weight) { return model.optimizer().slots(weight).size(); };
  std::vector<size_t> counts;
  for (const Variable& weight : model.trainable_weights()) counts.push_back(slot_count(weight));
  CHECK(counts == std::vector<size_t>{1, 2, 2, 2, 2, 2});
  CHECK(slot_count(embedding.weights()[0]) == 2);
  CHECK(Muon({.exclude_embeddings = false}).slots(embedding.weights()[0]).size() == 1);
  const LSTM lstm({.units = 2, .name = "memory"});
  lstm(ops::ones({1, 1, 2}));
  CHECK(slot_count(lstm.weights()[0]) == 1);
  CHECK(Muon({.exclude_layers = {"^memory/lstm_cell/kernel$"}}).slots(lstm.weights()[0]).size() == 2);
}

TEST_CASE("Adafactor stays finite where a row and a column have no gradient", "[optimizers]") {
  const Variable weight(ops::ones({2, 2}));
  Adafactor({.learning_rate = 0.5}).apply({tensor({{1, 0}, {0, 0}})}, {weight});
  CHECK(mismatch(weight.read(), tensor({{0.5, 1}, {1, 1}}), 1e-6) == "");
}

TEST_CASE("a cosine restarts on the very step", "[optimizers]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const double growth = GENERATE(1, 2, 3);
  const schedules::CosineDecayRestarts schedule({.initial_learning_rate = 1, .first_decay_steps = 10, .t_mul = growth});
  double length = 10, restart = 0;
  for (int count = 0; count < 8; ++count) {
    restart += std::exchange(length, length * growth);
    CAPTURE(growth, restart);
    CHECK(schedule(tensor(restart)).item<double>() == Approx(1));
    CHECK(schedule(tensor(restart - 1)).item<double>() < 0.03);
  }
}

TEST_CASE("a cycle ends on the very step", "[optimizers]") {
  const schedules::PolynomialDecay schedule(
      {.initial_learning_rate = 1, .decay_steps = 7, .end_learning_rate = 0, .cycle = true});
  const auto rates = function([&](T steps) { return schedule(steps); });
  CHECK(mismatch(rates((ops::arange(100) + 1) * 7), ops::zeros({100})) == "");
}

TEST_CASE("settings that an optimizer or a schedule cannot take are refused by name", "[optimizers]") {
  const auto with_rate = [](const std::string& rate) { return "SGD: {learning_rate: " + rate + "}"; };
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"Adam: {clipnorm: 1, clipvalue: 1}", "one way of clipping, got clipnorm, clipvalue"},
           {"Adam: {gradient_accumulation_steps: 1}", "must be at least 2"},
           {"AdamW: {weight_decay: null}", "AdamW's 'weight_decay'"},
           {"Ftrl: {learning_rate_power: 0.5}", "at most 0"},
           {"Muon: {exclude_layers: ['*/bias']}", "'*/bias' is none"},
           {"rmsprp", "Did you mean 'RMSprop'?"},
           {with_rate("-1"), "at least 0, got -1"},
           {with_rate("CosineDecay"), "needs the argument 'initial_learning_rate'"},
           {with_rate("{CosineDekay: {}}"), "Did you mean 'CosineDecay'?"},
           {with_rate("{ExponentialDecay: {initial_learning_rate: 1, decay_steps: 5}}"), "'decay_rate'"},
           {with_rate("{PiecewiseConstantDecay: {boundaries: [1, 2], values: [1]}}"), "one more of 'values'"},
           {with_rate("{PiecewiseConstantDecay: {boundaries: [2, 1], values: [1, 2, 3]}}"), "must rise"}}) {
    CHECK_THAT(refusal([&text = text] { optimizer_of(text); }), Says("value.yaml:1: ") && Says(cause));
  }
  CHECK_THAT(refusal([] { Lion({.learning_rate = -1}); }), Says("Lion's 'learning_rate' must be at least 0"));
}

}  // namespace
}  // namespace lamina::test
