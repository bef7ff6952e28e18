// The built-in losses and metrics. fixtures/scores.json holds Keras's answers.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/io/internal/configs.h>
#include <lamina/layers/dense.h>
#include <lamina/training/confusion_metrics.h>
#include <lamina/training/trainer.h>

#include <fstream>
#include <set>
#include <sstream>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

const Config& answers() {
  static const Config config = [] {
    std::ostringstream text;
    text << std::ifstream(source_path("tests/training/fixtures/scores.json")).rdbuf();
    return io::parse_json(text.str(), "scores.json");
  }();
  return config;
}

Tensor vector_of(const Config& list) {
  std::vector<double> values;
  read_value(list, values);
  return ops::cast(tensor(values, {std::ssize(values)}), DType::float32);
}

/// Targets, predictions and weights.
Tensors arrays_of(const Config& entry) {
  Tensors arrays;
  for (const Config& name : entry.at("arrays").items()) {
    for (const Config& array : answers().at("arrays").items()) {
      if (array.at("name") != name) continue;
      Shape shape;
      read_value(array.at("shape"), shape);
      arrays.push_back(ops::reshape(vector_of(array.at("values")), shape));
    }
  }
  return arrays;
}

std::string difference(const Tensor& found, const Config& expected) {
  return mismatch(ops::reshape(found, {-1}), vector_of(expected), 2e-5);
}

Model identity(Shape shape, const CompileOptions& options) {
  shape.erase(shape.begin());
  const Tensor x = Input({.shape = shape});
  Model model(x, Dense({.units = static_cast<int>(shape.back()), .kernel_initializer = "identity"})(x));
  model.compile(options);
  return model;
}

Model saved_and_loaded(const Model& model) {
  const Scratch folder;
  model.save(folder / "model.keras");
  return load_model(folder / "model.keras");
}

TEST_CASE("each loss gives Keras's values and gradients", "[scores]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  for (const Config& entry : answers().at("losses").items()) {
    INFO(to_text(entry.at("score")));
    const Loss loss = Loss::from_config(Loss::from_config(entry.at("score")).config());
    const Tensors arrays = arrays_of(entry);
    CHECK(difference(loss(arrays[0], arrays[1]), entry.at("plain")) == "");
    CHECK(difference(loss(arrays[0], arrays[1], arrays[2]), entry.at("weighted")) == "");
    const Variable y_pred(arrays[1]);
    const auto gradient = function([&] {
      const GradientTape tape;
      return tape.gradients(ops::sum(loss(arrays[0], y_pred, arrays[2])), Variables{y_pred})[0];
    });
    CHECK(difference(ops::slice(gradient(), {.stop = 2}), entry.at("gradient")) == "");
  }
}

TEST_CASE("each metric gives Keras's result over two batches, and starts anew after a reset", "[scores]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  for (const Config& entry : answers().at("metrics").items()) {
    INFO(to_text(entry.at("score")));
    const Metric metric = Metric::from_config(entry.at("score"));
    const Tensors arrays = arrays_of(entry);
    for (const bool is_weighted : {false, true}) {
      metric.reset_state();
      for (const ops::SliceOptions& rows : {ops::SliceOptions{.stop = 4}, ops::SliceOptions{.start = 4}}) {
        metric.update_state(ops::slice(arrays[0], rows), ops::slice(arrays[1], rows),
                            is_weighted ? ops::slice(arrays[2], rows) : Tensor());
      }
      CHECK(difference(metric.result(), entry.at(is_weighted ? "weighted" : "plain")) == "");
    }
  }
}

TEST_CASE("each loss and metric works in a model, from its own description", "[scores]") {
  for (const Config& entry : answers().at("losses").items()) {
    INFO(to_text(entry.at("score")));
    const Tensors arrays = arrays_of(entry);
    const Model model = saved_and_loaded(
        identity(arrays[1].shape(), {.optimizer = "sgd", .loss = Loss::from_config(entry.at("score"))}));
    CHECK(model.fit(arrays[1], arrays[0], {.verbose = false, .sample_weight = arrays[2]})[0]["loss"] ==
          Approx(ops::mean(vector_of(entry.at("weighted"))).item<double>()).epsilon(1e-4));
  }
  const Loss any_targets("any_targets", [](const Tensor&, const Tensor& y) { return ops::mean(y); });
  for (const Config& entry : answers().at("metrics").items()) {
    INFO(to_text(entry.at("score")));
    Tensors arrays = arrays_of(entry);
    if (arrays[1].rank() == 1) arrays[1] = ops::expand_dims(arrays[1], -1);
    Config arguments = entry.at("score").arguments();
    const Config name = arguments.take("name");
    const Metric metric = Metric::from_config(Config::map({{entry.at("score").class_name(), arguments}}));
    CHECK(metric.name() == name.as_text());
    const Model model =
        identity(arrays[1].shape(), {.loss = any_targets, .weighted_metrics = Metric::from_config(metric.config())});
    Config logs = Config::list();
    for (const auto& [key, value] :
         model.evaluate(arrays[1], arrays[0], {.batch_size = 3, .sample_weight = arrays[2]})) {
      if (key != "loss") logs.push_back(value);
    }
    CHECK(difference(vector_of(logs), entry.at("weighted")) == "");
  }
}

TEST_CASE("a model scores sequences of any length as its loss and metrics do alone", "[scores]") {
  const Shape steps = {unknown, unknown, 4};
  const Loss sparse = SparseCategoricalCrossentropy({.from_logits = true, .ignore_class = 1});
  const auto overlap = [] { return metrics::MeanIoU({.num_classes = 4, .dtype = "float32", .sparse_y_pred = false}); };
  const auto top_two = [] { return metrics::SparseTopKCategoricalAccuracy({.k = 2}); };
  const auto area = [] { return metrics::AUC({.from_logits = true}); };
  const Model tagger = identity(steps, {.loss = sparse, .weighted_metrics = {overlap(), top_two()}});
  const Model detector = identity(steps, {.loss = Dice(), .weighted_metrics = area()});
  const Model reader = identity(steps, {.optimizer = SGD({.learning_rate = 0}), .loss = "ctc"});
  for (int length = 1; length <= 6; ++length) {
    CAPTURE(length);
    const int rows = 7 - length;
    const Tensor x = seeded({rows, length, 4}, 1), weights = seeded({rows, length}, 2, 0.5, 2);
    const Tensor labels = ops::argmax(seeded(x.shape(), 3)), flags = ops::one_hot(labels, 4);
    const auto alone = [&](const Metric& metric, const Tensor& y) {
      metric.update_state(y, x, weights);
      return Approx(metric.result().item<double>());
    };
    const Logs tagged = tagger.evaluate(x, labels, {.sample_weight = weights});
    CHECK(tagged["loss"] == Approx(sparse(labels, x, weights).item<double>()));
    CHECK(tagged["mean_io_u"] == alone(overlap(), labels));
    CHECK(tagged["sparse_top_k_categorical_accuracy"] == alone(top_two(), labels));
    const Logs detected = detector.evaluate(x, flags, {.sample_weight = weights});
    CHECK(detected["loss"] == Approx(Dice()(flags, x, weights).item<double>()));
    CHECK(detected["auc"] == alone(area(), flags));
    const Tensor words = ops::full({rows, (length + 1) / 2}, 2);
    CHECK(reader.fit(x, words, {.verbose = false})[0]["loss"] == Approx(CTC()(words, x).item<double>()));
  }
}

TEST_CASE("Keras's answers cover every class", "[scores]") {
  const auto uncovered = [](const std::vector<std::string>& names, const char* section) {
    std::set<std::string> rest;
    // An alias has letters of one case.
    for (const std::string& name : names) {
      if (std::isupper(name[0]) != 0 && std::islower(name.back()) != 0) rest.insert(name);
    }
    for (const Config& entry : answers().at(section).items()) rest.erase(entry.at("score").class_name());
    return rest;
  };
  CHECK(uncovered(loss_registry().names(), "losses").empty());
  CHECK(uncovered(metric_registry().names(), "metrics") == std::set<std::string>{"Mean", "MeanMetricWrapper", "Sum"});
}

TEST_CASE("a bare name is logged as it was written, and a vector item by item, also after saving", "[scores]") {
  const Model model = identity(
      {2, 2},
      {.loss = "mae",
       .metrics = {"AUC", metrics::AUC(), metrics::Recall({.thresholds = {0.5, 0.1}}), metrics::Recall(), "huber",
                   Metric::from_config(Config::map(
                       {{"MeanMetricWrapper", Config::map({{"fn", "mean_absolute_error"}, {"name", "off"}})}})),
                   Metric::from_config(Huber({.delta = 0.25}).config())}});
  const Tensor x = tensor({{0.75, 0}, {0, 0.25}}), y = tensor({{1, 0}, {0, 1}});
  const Logs expected = {{"loss", 0.25},      {"AUC", 1},       {"auc", 1},
                         {"recall[0]", 0.5},  {"recall[1]", 1}, {"recall_1", 0.5},
                         {"huber", 0.078125}, {"off", 0.25},    {"huber_loss", 0.046875}};
  CHECK(model.evaluate(x, y) == expected);
  CHECK(saved_and_loaded(model).evaluate(x, y) == expected);
}

TEST_CASE("an argument that is named like a metric is no output's name", "[scores]") {
  const auto read = [](const std::string& metrics) {
    return CompileOptions::from_config(io::parse_json(R"({"metrics": )" + metrics + "}", "compile")).metrics;
  };
  CHECK(read(R"({"PrecisionAtRecall": {"recall": 0.5}})").value.has_value());
  CHECK(read(R"({"precision": {"recall": {"top_k": 2}}})").names == std::vector<std::string>{"precision"});
}

TEST_CASE("Sum and Mean take weights", "[scores]") {
  const metrics::Sum sum;
  const metrics::Mean mean;
  sum.update_state(tensor({{1, 2}, {3, 4}}), tensor({1, 10}));
  mean.update_state(tensor({1, 3}), tensor(3));
  mean.update_state(tensor(6));
  CHECK(sum.result().item<double>() == 73);
  CHECK(mean.result().item<double>() == 3);
}

TEST_CASE("a trainer whose metric has seen no batch yet loads a checkpoint", "[scores]") {
  struct Counter : Trainer {
    Metric found = track(metrics::TruePositives());
    Variable steps = track("steps", Variable(tensor(0)));
    void train_step(const Data& batch) override {
      found.update_state(batch.y[0], batch.x[0], batch.sample_weight[0]);
      steps.assign_add(1);
    }
  };
  const Scratch folder;
  Counter first, second;
  const Tensor ones = ops::ones({3});
  CHECK(first.fit(ones, ones, {.verbose = false, .class_weight = {{1, 2.0}}})[0] == Logs{{"true_positives", 6}});
  first.save_checkpoint(folder / "checkpoint.h5");
  second.load_checkpoint(folder / "checkpoint.h5");
  CHECK(second.steps.item<int>() == 1);
}

TEST_CASE("a NaN prediction ends fit as a NaN loss, whatever the metrics", "[scores]") {
  const Model model = identity(
      {1, 1}, {.optimizer = "sgd", .loss = "mse", .metrics = {metrics::AUC(), metrics::MeanIoU({.num_classes = 2})}});
  model.weights()[0].assign(NAN);
  CHECK_THROWS_WITH(model.fit(tensor({1}), tensor({1}), {.verbose = false}), Says("NaN at step 1"));
}

TEST_CASE("arguments that do not suit a score or its output are refused with the cause", "[scores]") {
  const auto with = [](const Metric& metric, const Tensor& y = ops::ones({2, 3})) {
    return refusal([&] { identity({2, 3}, {.loss = "mse", .metrics = metric}).evaluate(ops::ones({2, 3}), y); });
  };
  CHECK_THAT(with(metrics::Precision({.class_id = 3})), Says("'class_id' is 3") && Says("(None, 3)"));
  CHECK_THAT(with(metrics::Precision({.top_k = 4})), Says("'top_k' is 4"));
  CHECK_THAT(with(metrics::AUC({.multi_label = true, .num_labels = 2})), Says("'num_labels' is 2"));
  CHECK_THAT(with(metrics::AUC({.label_weights = {1, 2}})), Says("'label_weights' has 2"));
  CHECK_THAT(with("Mean"), Says("your own step"));
  CHECK_THAT(refusal([] { metrics::Recall({.thresholds = {1.5}}); }), Says("'thresholds' must be"));
  CHECK_THAT(refusal([] { Metric("PrecisionAtRecall"); }), Says("needs the argument 'recall'"));
  CHECK_THAT(refusal([] { metrics::IoU({.num_classes = 2, .target_class_ids = {2}}); }),
             Says("'target_class_ids' has 2"));
  CHECK_THAT(refusal([] {
               Loss::from_config(Config::map({{"Huber", Config::map({{"dtype", "float16"}})}}));
             }),
             Says("'dtype'"));
  const metrics::F1Score twice;
  CHECK_THAT(refusal([&] {
               identity({2, 3}, {.loss = "mse", .metrics = twice, .weighted_metrics = twice});
             }),
             Says("listed twice"));

  const Model model = identity({2, 3}, {.loss = SparseCategoricalCrossentropy({.ignore_class = -1})});
  CHECK(model.evaluate(ops::ones({2, 3}), tensor({-1, -1}))["loss"] == 0);
  CHECK_THAT(refusal([&] { model.evaluate(ops::ones({2, 3}), tensor({-1, -2})); }), Says("row 1 of y holds -2"));
}

}  // namespace
}  // namespace lamina::test
