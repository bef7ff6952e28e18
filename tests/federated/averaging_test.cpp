// Federated averaging from C++, in one process. tests/processes has it on ranks, and from configs.

#include <lamina/graph/device.h>
#include <lamina/layers/recurrent.h>
#include <lamina/training/built_in_callbacks.h>

#include <condition_variable>
#include <csignal>
#include <set>

#include "../support/catch.h"
#include "../support/center.h"
#include "../support/scratch.h"
#include "clients.h"

namespace lamina::test {
namespace {

using federated::Averaging;
using federated::AveragingOptions;

const FitOptions whole_batches = {.batch_size = 100, .verbose = false};

Model plain_model(const Optimizer& optimizer = SGD({.learning_rate = 0.1})) {
  set_random_seed(1);
  Sequential model({Input({.shape = {3}}), Dense({.units = 4, .activation = "tanh"}), Dense({.units = 1})});
  model.compile({.optimizer = optimizer, .loss = "mse", .metrics = {metrics::RootMeanSquaredError()}});
  return model;
}

Data pooled(int clients, const std::function<Data(int)>& data_of) {
  Data all = data_of(0);
  for (int client = 1; client < clients; ++client) {
    for (TensorList Data::*part : {&Data::x, &Data::y, &Data::sample_weight}) {
      if (!(all.*part).empty()) all.*part = ops::concatenate({(all.*part)[0], (data_of(client).*part)[0]}, 0);
    }
  }
  return all;
}

/// Client 0 has one row of 8, and client 1 three rows of 16.
Data constant_rows(int client) {
  const int rows = 1 + 2 * client;
  return {ops::full({rows, 1}, 8 + 8 * client), ops::zeros({rows, 1})};
}

Model model_around(const Layer& layer) {
  Sequential model({Input({.shape = {1}}), layer, Dense({.units = 1})});
  model.compile({.optimizer = SGD({.learning_rate = 1e-4}), .loss = "mse"});
  return model;
}

double value_for(const Averaging& averaging, int client, const Variable& variable) {
  double value = 0;
  averaging.as_client(client, [&] { value = variable.item<double>(); });
  return value;
}

struct CountersOptions {
  LAMINA_LAYER_OPTIONS()
};

/// State of each aggregation. Only `calls` does not depend on the rows.
struct CountersBody : LayerBody<CountersOptions> {
  static constexpr auto class_name = "Counters";
  Variable calls, total, last;

  void build(const Shape& /*input*/) override {
    calls = add_weight({.initializer = "zeros", .dtype = DType::int64, .trainable = false});
    total = add_weight({.initializer = "ones", .trainable = false, .aggregation = Aggregation::sum});
    last = add_weight({.initializer = "zeros", .trainable = false, .aggregation = Aggregation::first_replica});
  }
  Tensor call(const Tensor& x, const CallArgs& args) override {
    if (!args.training) return x;
    calls.assign_add(1);
    total.assign_add(ops::sum(x));
    last.assign(ops::max(x));
    return x;
  }
};

struct DrawsBody : LayerBody<CountersOptions> {
  static constexpr auto class_name = "Draws";
  Variable drawn;
  std::optional<SeedGenerator> seed;

  void build(const Shape& /*input*/) override {
    drawn = add_weight({.initializer = "zeros", .trainable = false});
    seed = add_seed_generator();
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    drawn.assign(random::uniform({}, seed.value()) + 0 * ops::sum(x));
    return x;
  }
};

struct AtRoundEnd : Callback {
  explicit AtRoundEnd(std::function<void(Progress&)> action) : action(std::move(action)) {}
  void on_epoch_end(Progress& progress) override { action(progress); }
  std::function<void(Progress&)> action;
};

FitOptions with_callback(const std::function<void(Progress&)>& action, FitOptions options = whole_batches) {
  options.callbacks.push_back(std::make_shared<AtRoundEnd>(action));
  return options;
}

/// A client's rows, which tell `on_read` of each request.
Dataset watched(int client, const std::function<void(std::span<const int64_t>)>& on_read) {
  const Dataset rows = rows_of_client(client);
  return {rows.rows(), [rows, on_read](std::span<const int64_t> numbers) {
            on_read(numbers);
            return rows.read(numbers);
          }};
}

/// Notes which clients read which rows in each round.
struct Readings : Callback {
  Dataset data_of(int client) {
    return watched(client, [this, client](std::span<const int64_t> rows) {
      const std::lock_guard lock(mutex);
      if (!rounds.empty()) std::ranges::copy(rows, std::back_inserter(rounds.back()[client]));
    });
  }
  void on_epoch_begin(Progress& /*progress*/) override { rounds.emplace_back(); }

  std::mutex mutex;
  std::vector<std::map<int, Ints>> rounds;
};

TEST_CASE("one full-batch SGD round over unequal clients is one central step", "[averaging]") {
  const bool has_weights = GENERATE(false, true);
  const auto data_of = [&](int client) {
    Data data = rows_of_client(client);
    if (has_weights) data.sample_weight = seeded({data.x[0].shape()[0]}, client, 0, 3);
    return data;
  };
  const Model central = plain_model(), model = plain_model();
  const Tensors before = values_of(model.weights());
  const Logs expected = central.fit(pooled(4, data_of), whole_batches).at(0);
  const Logs logs = Averaging(model, 4, data_of).fit(whole_batches).at(0);

  CHECK(mismatch(values_of(model.weights()), before, 1e-3) != "");
  CHECK(mismatch(values_of(model.weights()), values_of(central.weights()), 1e-6) == "");
  REQUIRE(logs.size() == 2);
  for (const auto& [name, value] : expected) CHECK(logs[name] == Approx(value).epsilon(1e-6));
}

TEST_CASE("each round of a single client is a fit with a new optimizer", "[averaging]") {
  const Data data = rows_of_client(3);
  const Model alone = plain_model(), model = plain_model(Nadam());
  for (int round = 0; round < 2; ++round) {
    alone.compile({.optimizer = Nadam(), .loss = "mse"});
    alone.fit(data, {.batch_size = 4, .epochs = 3, .verbose = false, .shuffle = false});
  }
  // What the model's own optimizer has learned does not reach the client.
  const Tensors first = values_of(model.weights());
  model.fit(data, whole_batches);
  for (size_t i = 0; i < first.size(); ++i) model.weights()[i].assign(first[i]);
  Averaging(model, 1, [](int) { return rows_of_client(3); }, {.rounds = 2, .local_epochs = 3})
      .fit({.batch_size = 4, .verbose = false, .shuffle = false});
  CHECK(mismatch(values_of(model.weights()), values_of(alone.weights())) == "");
}

TEST_CASE("a user's own conditional state is averaged by rows, or stays with each client", "[averaging]") {
  const Center center({.momentum = 0.5});
  const Model model = model_around(center);
  const bool is_local = GENERATE(false, true);
  const Averaging averaging(model, 2, constant_rows,
                            {.rounds = 2, .conditional_state = is_local ? "local" : "average"});
  averaging.fit(whole_batches);
  // The first round gives 4 and 8, and their mean 7. The second goes on from either.
  CHECK(value_for(averaging, 0, center->mean) == (is_local ? 6 : 10.5));
  CHECK(value_for(averaging, 1, center->mean) == (is_local ? 12 : 10.5));
  CHECK(center->mean.item<double>() == 10.5);

  CHECK_THROWS_AS(averaging.as_client(0, [] { throw std::logic_error("in use"); }), std::logic_error);
  CHECK(center->mean.item<double>() == 10.5);
  averaging.fit(whole_batches);
  CHECK(value_for(averaging, 0, center->mean) == (is_local ? 7.5 : 13.125));
}

TEST_CASE("state is combined by its aggregation, and only conditional state is local", "[averaging]") {
  const LayerOf<CountersBody> counters;
  const bool is_local = GENERATE(false, true);
  const Averaging averaging(model_around(counters), 2, constant_rows,
                            {.rounds = 2, .conditional_state = is_local ? "local" : "average"});
  averaging.fit({.batch_size = 1, .verbose = false});
  // Each round adds 1 and 3 calls, whose mean of 2.5 is rounded.
  CHECK(counters->calls.item<int64_t>() == 6);
  CHECK(counters->total.item<double>() == 1 + 2 * (8 + 48));
  CHECK(counters->last.item<double>() == 8);
  CHECK(value_for(averaging, 0, counters->calls) == 6);
  CHECK(value_for(averaging, 0, counters->total) == (is_local ? 1 + 2 * 8 : 113));
  CHECK(value_for(averaging, 1, counters->last) == (is_local ? 16 : 8));
}

TEST_CASE("frozen layers keep their bits, and a variable outside the model reaches the clients", "[averaging]") {
  const Model model = model_with_state();
  const Layer normalization = model.layers().at(1);
  normalization.set_trainable(false);
  const Variable factor(tensor(1));
  const Loss scaled(Config("scaled"), [&](const Tensor& y, const Tensor& found) {
    return factor * ops::mean(ops::square(y - found), {.axis = -1});
  });
  model.compile({.optimizer = "sgd", .loss = scaled});
  const Tensors before = values_of(normalization.weights());
  const Averaging averaging(model, 3, rows_of_client, {.rounds = 2, .conditional_state = "local"});
  const History history = averaging.fit(with_callback([&](Progress&) { factor.assign(0); }));
  REQUIRE(before.size() == 4);
  CHECK(mismatch(values_of(normalization.weights()), before) == "");
  CHECK(history[0]["loss"] > 0);
  CHECK(history[1]["loss"] == 0);

  normalization.set_trainable(true);
  CHECK_THAT(refusal([&] { averaging.fit(); }), Says("no 'moving_mean' of their own"));
}

TEST_CASE("each client and round has its own random draws", "[averaging]") {
  const LayerOf<DrawsBody> draws;
  const Averaging averaging(model_around(draws), 3, [](int) { return constant_rows(0); },
                            {.rounds = 3, .conditional_state = "local"});
  std::set<double> drawn;
  averaging.fit(with_callback([&](Progress&) {
    for (int client = 0; client < 3; ++client) drawn.insert(value_for(averaging, client, draws->drawn));
  }));
  CHECK(drawn.size() == 9);
}

TEST_CASE("a stateful RNN's state and a loss scale stay with their client", "[averaging]") {
  const auto make = [](bool scales) {
    set_random_seed(1);
    Sequential model({Input({.shape = {2, 1}, .batch_size = 1}), SimpleRNN({.units = 1, .stateful = true})});
    const Optimizer still = SGD({.learning_rate = 0.0});
    model.compile({.optimizer = scales ? LossScaleOptimizer(
                                             {.inner_optimizer = still, .initial_scale = 4, .dynamic_growth_steps = 1})
                                       : still,
                   .loss = "mse"});
    return model;
  };
  const auto data_of = [](int client) { return Data{seeded({1, 2, 1}, client), ops::zeros({1, 1})}; };
  const Model model = make(true);
  const Averaging averaging(model, 2, data_of, {.rounds = 3});
  averaging.fit({.batch_size = 1, .verbose = false});
  for (int client = 0; client < 2; ++client) {
    const Model alone = make(false);
    alone.fit(data_of(client), {.batch_size = 1, .epochs = 3, .verbose = false});
    averaging.as_client(client, [&] {
      const Tensor silence = ops::zeros({1, 2, 1});
      CHECK(mismatch(model.predict(silence)[0], alone.predict(silence)[0], 1e-6) == "");
      CHECK(model.optimizer().scale_loss(tensor(1)).item<double>() == 32);
    });
  }
}

TEST_CASE("the seed picks each round's clients, and the order of each local epoch", "[averaging]") {
  const auto readings_of = [](int64_t seed) {
    const Model model = model_with_state(seed);
    const auto readings = std::make_shared<Readings>();
    // A dataset's own seed must not repeat its order in each round.
    const auto data_of = [&](int client) { return readings->data_of(client + 3).shuffle(5); };
    Averaging(model, 5, data_of, {.rounds = 12, .clients_per_round = 2, .local_epochs = 2})
        .fit({.batch_size = 4, .verbose = false, .callbacks = {readings}});
    return readings->rounds;
  };
  const auto rounds = readings_of(1);
  std::set<int> clients;
  std::set<Ints> orders;
  for (const std::map<int, Ints>& round : rounds) {
    CHECK(round.size() == 2);
    for (const auto& [client, rows] : round) {
      const int count = 3 + 2 * client;
      REQUIRE(std::ssize(rows) == 2 * count);
      CHECK(std::ssize(std::set(rows.begin(), rows.begin() + count)) == count);
      clients.insert(client);
      orders.emplace(rows.begin(), rows.begin() + count);
      orders.emplace(rows.begin() + count, rows.end());
    }
  }
  CHECK(clients.size() == 5);
  CHECK(orders.size() == size_t{12} * 2 * 2);
  CHECK(readings_of(1) == rounds);
  CHECK(readings_of(2) != rounds);
}

TEST_CASE("a client that sits out has no weight in the mean, and keeps its state", "[averaging]") {
  const Center center({.momentum = 0.5});
  const Averaging averaging(model_around(center), 2, constant_rows,
                            {.clients_per_round = 1, .conditional_state = "local"});
  averaging.fit(whole_batches);
  const std::vector found = {value_for(averaging, 0, center->mean), value_for(averaging, 1, center->mean),
                             center->mean.item<double>()};
  CHECK((found == std::vector<double>{4, 0, 4} || found == std::vector<double>{0, 8, 8}));
}

TEST_CASE("clients train at the same time, to the same bits as one after another", "[averaging]") {
  const auto weights_on = [](int threads) {
    set_thread_count(threads);
    const Model model = model_with_state();
    std::mutex mutex;
    std::condition_variable arrived;
    std::set<int> readers;
    bool is_second_round = false, have_met = threads == 1;
    const auto data_of = [&](int client) {
      return watched(client, [&, client](std::span<const int64_t>) {
        std::unique_lock lock(mutex);
        if (!is_second_round || have_met) return;
        readers.insert(client);
        arrived.notify_all();
        have_met = arrived.wait_for(lock, std::chrono::seconds(60), [&] { return readers.size() > 1; });
        is_second_round = have_met;
      });
    };
    const Averaging averaging(model, 6, data_of, {.rounds = 3, .conditional_state = "local"});
    averaging.fit(with_callback([&](Progress& progress) { is_second_round = progress.epoch == 0; },
                                {.batch_size = 8, .verbose = false}));
    set_thread_count(0);
    CHECK(have_met);
    return all_weights(model, averaging, 6);
  };
  CHECK(mismatch(weights_on(2), weights_on(1)) == "");
}

TEST_CASE("class weights count for all clients, also where one lacks the class", "[averaging]") {
  const auto data_of = [](int client) {
    Data data = rows_of_client(client);
    data.y = ops::full(data.y[0].shape(), client);
    return data;
  };
  FitOptions options = whole_batches;
  options.class_weight = {{1, 5.0}};
  const Model central = plain_model(), model = plain_model();
  central.fit(pooled(2, data_of), options);
  Averaging(model, 2, data_of).fit(options);
  CHECK(mismatch(values_of(model.weights()), values_of(central.weights()), 1e-6) == "");

  options.class_weight = {{7, 5.0}};
  CHECK_THAT(refusal([&] { Averaging(model, 2, data_of).fit(options); }), Says("names no class"));
}

TEST_CASE("validation and callbacks see the server's model after each round", "[averaging]") {
  const Model model = model_with_state();
  const Averaging averaging(model, 3, rows_of_client, {.rounds = 9, .conditional_state = "local"});
  const Data held_out = rows_of_client(1);
  std::vector<Tensors> after_round;
  const auto note = [&](Progress& progress) {
    CHECK(progress.logs()["val_loss"] == model.evaluate(held_out)["loss"]);
    after_round.push_back(all_weights(model, averaging, 3));
    progress.set_log("val_loss", progress.epoch == 1 ? 0 : 1);
  };
  FitOptions options = with_callback(note);
  options.validation_data = held_out;
  options.callbacks.push_back(
      LearningRateScheduler({.schedule = [](int round, double rate) { return round < 3 ? rate : 0; }}));
  options.callbacks.push_back(EarlyStopping({.patience = 2, .restore_best_weights = true}));
  REQUIRE(averaging.fit(options).size() == 4);

  CHECK(mismatch(all_weights(model, averaging, 3), after_round[1]) == "");
  CHECK(mismatch(after_round[2][0], after_round[1][0], 1e-4) != "");
  CHECK(mismatch(after_round[3][0], after_round[2][0]) == "");
}

TEST_CASE("a federated run goes on after a signal to the same bits", "[averaging]") {
  std::signal(SIGTERM, SIG_DFL);  // Catch2 has a handler, which `fit` would leave alone
  const Scratch scratch;
  const auto run = [&](const std::string& folder, int64_t seed, int rounds, int last_round = -1) {
    const Model model = model_with_state(seed);
    const Averaging averaging(model, 4, rows_of_client,
                              {.rounds = rounds, .clients_per_round = 2, .conditional_state = "local"});
    const auto stop = [&](Progress& progress) {
      if (progress.epoch == last_round) std::raise(SIGTERM);
    };
    const History history = averaging.fit(
        with_callback(stop, {.batch_size = 4, .verbose = false, .output = scratch / folder, .resume = true}));
    return std::pair(history, all_weights(model, averaging, 4));
  };
  const auto [history, weights] = run("whole", 1, 5);
  CHECK(scratch.listing("whole").size() == 9);

  CHECK_THROWS_WITH(run("parts", 1, 4, 1), Says("saved after round 2"));
  // The checkpoint has all that the seed gave.
  CHECK(run("parts", 2, 4).first.size() == 4);
  for (int again = 0; again < 2; ++again) {
    const auto resumed = run("parts", 3, 5);
    CHECK(resumed.first == history);
    CHECK(mismatch(resumed.second, weights) == "");
  }
}

TEST_CASE("an error in a client's round names the client", "[averaging]") {
  const Model model = plain_model();
  const auto diverging = [](int client) {
    Data data = rows_of_client(client);
    if (client == 2) data.y = ops::sign(data.y[0]) * 1.8e19;
    return data;
  };
  CHECK_THROWS_WITH(Averaging(plain_model(), 3, diverging).fit(whole_batches),
                    Says("the loss of client 2 became infinite at round 1."));

  bool is_broken = false;
  const auto breaking = [&](int client) {
    return watched(client, [&, client](auto) { require(!is_broken || client != 1, "the sensor is gone."); });
  };
  Tensors after_first_round;
  const auto do_break = [&](Progress&) {
    is_broken = true;
    after_first_round = values_of(model.weights());
  };
  CHECK(refusal([&] { Averaging(model, 3, breaking, {.rounds = 2}).fit(with_callback(do_break)); }) ==
        "client 1: the sensor is gone.");
  CHECK(mismatch(values_of(model.weights()), after_first_round) == "");
}

TEST_CASE("what federated averaging cannot do is refused by name", "[averaging]") {
  const auto message_of = [](const Model& model, const AveragingOptions& options, FitOptions fit = {}) {
    fit.verbose = false;
    return refusal([&] { Averaging(model, 2, rows_of_client, options).fit(fit); });
  };
  const Model model = plain_model();
  for (const auto& [options, name] :
       std::vector<std::pair<FitOptions, const char*>>{{{.epochs = 2}, "'epochs'"},
                                                       {{.validation_split = 0.5}, "'validation_split'"},
                                                       {{.class_weight = "balanced"}, "'balanced'"},
                                                       {{.sample_weight = ops::ones({3})}, "'sample_weight'"},
                                                       {{.initial_epoch = 1}, "'initial_epoch'"},
                                                       {{.steps_per_epoch = 1}, "'steps_per_epoch'"}}) {
    CHECK_THAT(message_of(model, {}, options), Says(name));
  }
  CHECK_THAT(message_of(model, {.rounds = 0}), Says("'rounds'"));
  CHECK_THAT(message_of(model, {.clients_per_round = 3}), Says("'clients_per_round' is 3, but there are only 2"));
  CHECK_THAT(message_of(model, {.conditional_state = "own"}), Says("'conditional_state'"));
  CHECK_THAT(message_of(plain_model(SGD({.use_ema = true})), {}), Says("'use_ema'"));
  CHECK_THAT(message_of(plain_model(SGD({.gradient_accumulation_steps = 2})), {}),
             Says("'gradient_accumulation_steps'"));
  CHECK_THAT(message_of(Sequential({Dense({.units = 1})}), {}), Says("a model with an input"));
  CHECK_THAT(message_of(Sequential({Input({.shape = {3}})}), {}), Says("not compiled"));
  CHECK_THAT(refusal([&] { Averaging(model, 0, rows_of_client); }), Says("at least 1 client"));
  CHECK_THAT(refusal([&] { Averaging(model, 2, rows_of_client).as_client(2, [] {}); }), Says("no client 2"));
  CHECK_THAT(refusal([&] { Averaging(model, 2, constant_rows).fit(); }), Says("client 0: "));
  CHECK_THAT(
      message_of(model, {.rounds = 2}, with_callback([&](Progress&) { model.layers().back().set_trainable(false); })),
      Says("cannot change 'trainable'"));
}

}  // namespace
}  // namespace lamina::test
