#include <lamina/graph/device.h>
#include <lamina/io/pictures.h>
#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/lookup.h>
#include <lamina/layers/normalization.h>
#include <lamina/layers/pooling.h>
#include <lamina/layers/reshaping.h>
#include <lamina/training/predictor.h>
#include <lamina/training/sources.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <thread>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Texts = std::vector<std::string>;

void compile_classifier(const Model& model) {
  model.compile(
      {.optimizer = SGD({.learning_rate = 1}), .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
}

TEST_CASE("a C++ program trains on a table, and the saved model reads the next one", "[sources]") {
  const Scratch folder;
  const std::string table =
      folder.write("t.csv", "size,town,kind\n1,a,flat\n9,b,villa\n1,b,flat\n9,a,villa\n2,a,flat\n");
  const TrainingSource houses({.csv = table, .target = "kind"}, {.validation_split = 0.2});
  CHECK(houses.classes() == Texts{"flat", "villa"});
  REQUIRE(houses.shape() == Shape{3});

  const Tensor input = Input({.shape = houses.shape()});
  const Model model(input, Dense({.units = 2, .activation = "softmax"})(input));
  compile_classifier(model);
  const PreparedData data = houses.prepare(model);
  CHECK(mismatch(data.validation->read(Ints{0}).x[0], tensor({{-0.75, 1, 0}})) == "");
  model.fit(data.train, {.epochs = 20, .verbose = false, .validation_data = data.validation});
  model.save(folder / "model.keras");

  const Model loaded = load_model(folder / "model.keras");
  CHECK(class_names(loaded) == houses.classes());
  CHECK(loaded.evaluate(load_examples(loaded, {.csv = table}))["accuracy"] == 1);
  const Dataset inputs = load_inputs(loaded, {.csv = folder.write("new.csv", "Town;Size\nb;0,5\na;12\n")});
  CHECK(labels_of(loaded, loaded.predict(inputs)) == Texts{"flat", "villa"});
}

TEST_CASE("threads encode requests as the training table was, and outlive bad ones", "[sources][threads]") {
  const Scratch folder;
  const Sequential model(
      {Input({.shape = {3}, .dtype = DType::float64}), Dense({.units = 1, .kernel_initializer = "ones"})});
  model.compile({.optimizer = SGD(), .loss = "mse"});
  // ThreadSanitizer does not see oneTBB join its workers, so the table is learned without them.
  set_thread_count(1);
  TrainingSource({.csv = folder.write("t.csv", "size,town,y\n1,a,0\n9,b,0\n"), .target = "y"}).prepare(model);
  set_thread_count(0);
  CHECK(mismatch(encode_inputs(model, "Town;Size\r\nb;7,0\r\n")[0], ops::cast(tensor({{0.5, 0, 1}}), DType::float64)) ==
        "");

  const Predictor predictor(model);
  struct Answer {
    std::string error;
    Texts warnings;
    std::vector<float> sums;
  };
  std::vector<Answer> answers(4);
  const auto serve = [&](size_t thread) {
    Answer& answer = answers[thread];
    try {
      encode_inputs(model, "size,town\nbig,a\n");
    } catch (const InputError& error) {
      answer.error = error.what();
    }
    std::string request = "size,town\n5,new\n";
    for (size_t row = 0; row < thread; ++row) request += "13,a\n";
    answer.sums = predictor.predict(encode_inputs(model, request, &answer.warnings))[0].to_vector<float>();
  };
  std::vector<std::jthread> threads;
  threads.reserve(answers.size());
  for (size_t thread = 0; thread < answers.size(); ++thread) threads.emplace_back(serve, thread);
  threads.clear();
  for (size_t thread = 0; thread < answers.size(); ++thread) {
    std::vector<float> expected(thread + 1, 3);
    expected[0] = 0;
    CHECK(answers[thread].sums == expected);
    CHECK_THAT(answers[thread].error, Says("the content:2: row 2, column 'size': 'big' is not a number"));
    REQUIRE(answers[thread].warnings.size() == 1);
    CHECK_THAT(answers[thread].warnings[0], Says("'new' is not in the training rows"));
  }
  CHECK_THAT(refusal([&] { predictor.predict(tensor({{1, 2, 3}})); }), Says("takes float64, got float32"));
  CHECK_THAT(refusal([&] { predictor.predict(ops::zeros({1, 2}, DType::float64)); }), Says("got (1, 2)"));
}

TEST_CASE("a picture or a text in memory is encoded as its file would be", "[sources]") {
  const Scratch folder;
  save_png(folder / "a.png", tensor({{0, 10, 20, 30}, {100, 110, 120, 130}}));
  const Sequential eye({Input({.shape = {1, 2, 1}}), Flatten()});
  CHECK(mismatch(Predictor(eye).predict(encode_inputs(eye, folder.read("a.png")))[0], tensor({{55, 75}})) == "");
  CHECK_THAT(refusal([&] { encode_inputs(eye, "no picture"); }), Says("the content: ") && Says("PNG"));

  const Sequential reader(
      {Input({.shape = {unknown}, .dtype = DType::int32}), TextVectorization({.vocabulary = {"good", "bad"}})});
  CHECK(encode_inputs(reader,
                      "\xEF\xBB\xBF"
                      "Bad, or\r\ngood\r\n")[0]
            .to_vector<int32_t>() == std::vector{3, 1, 2});

  const Sequential plain({Input({.shape = {2}}), Dense({.units = 1})});
  CHECK_THAT(refusal([&] { encode_inputs(plain, "a,b\n1,2\n"); }), Says("takes only numbers"));
}

TEST_CASE("a random split takes a seeded share of each class of a sorted table", "[sources]") {
  const Scratch folder;
  std::string rows = "n,kind\n";
  for (int n = 0; n < 40; ++n) rows += format_text("{},{}\n", n, n < 32 ? "common" : "rare");
  const Source source = {.csv = folder.write("t.csv", rows), .target = "kind", .standardize = false, .split = "random"};
  const auto parts = [&](int64_t seed) {
    const Sequential model({Dense({.units = 2, .activation = "softmax"})});
    compile_classifier(model);
    const PreparedData data = TrainingSource(source, {.validation_split = 0.25, .seed = seed}).prepare(model);
    const auto numbers_in = [](const Dataset& part) {
      std::vector<float> numbers;
      for (int64_t row = 0; row < part.rows(); ++row) numbers.push_back(part.read(Ints{row}).x[0].item<float>());
      return numbers;
    };
    return std::pair(numbers_in(data.train), numbers_in(data.validation.value()));
  };
  const auto [train, validation] = parts(1);
  CHECK(train.size() == 30);
  REQUIRE(validation.size() == 10);
  CHECK(std::ranges::count_if(validation, [](float n) { return n >= 32; }) == 2);
  CHECK(std::ranges::find_first_of(train, validation) == train.end());
  CHECK(parts(1).second == validation);
  CHECK(parts(2).second != validation);

  Source series = source;
  series.window = {.length = 2};
  CHECK_THAT(refusal([&] { return TrainingSource(series); }), Says("a series cannot be split at random"));
}

TEST_CASE("data that was prepared before weights brought another encoding is refused", "[sources]") {
  const Scratch folder;
  const auto source = [&](const std::string& name, const std::string& rows) {
    return TrainingSource({.csv = folder.write(name, "size,kind\n" + rows), .target = "kind"});
  };
  const Sequential first({Dense({.units = 2, .activation = "softmax"})}),
      next({Dense({.units = 2, .activation = "softmax"})});
  for (const Model& model : {first, next}) compile_classifier(model);
  const Dataset own = source("first.csv", "1,flat\n9,villa\n").prepare(first).train;
  first.fit(own, {.verbose = false});
  first.save_weights(folder / "first.weights.h5");
  const Logs logs = first.evaluate(own);
  first.load_weights(folder / "first.weights.h5");
  CHECK(first.evaluate(own) == logs);

  const TrainingSource other = source("next.csv", "13,flat\n21,villa\n");
  const Dataset early = other.prepare(next).train;
  next.load_weights(folder / "first.weights.h5");
  CHECK_THAT(refusal([&] { next.fit(early); }), Says("after load_weights"));
  const Dataset late = other.prepare(next).train;
  CHECK(late.read(Ints{0}).x[0].item<float>() == (13.0F - 5) / 4);
  CHECK(next.fit(late, {.verbose = false}).size() == 1);
}

TEST_CASE("a Sequential without an Input takes texts of any length", "[sources]") {
  const Scratch folder;
  folder.write("texts/no/1.txt", "bad");
  folder.write("texts/yes/1.txt", "very good");
  const Sequential model({TextVectorization(), Embedding({.input_dim = 5, .output_dim = 4, .mask_zero = true}),
                          GlobalAveragePooling1D(), Dense({.units = 2, .activation = "softmax"})});
  compile_classifier(model);
  model.fit(TrainingSource({.texts = folder / "texts"}).prepare(model).train, {.epochs = 30, .verbose = false});
  CHECK(labels_of(model, model.predict(text_ids(model, {"good good good good", "Bad!"}))) == Texts{"yes", "no"});
}

TEST_CASE("Normalization adapts batch by batch to the statistics of all rows", "[sources]") {
  const Tensor x = seeded({700, 1000}, 1) + ops::expand_dims(ops::arange(700, DType::float32), -1) / 100;
  const Normalization first, second({.axis = {}});
  const Sequential model({Input({.shape = {1000}}), Sequential({first}), second});
  adapt_layers(model, Data{x});
  CHECK(mismatch(first.weights()[0], ops::mean(x, {.axis = 0}), 1e-5) == "");
  CHECK(mismatch(first.weights()[1], ops::var(x, {.axis = 0}), 1e-5) == "");
  CHECK(mismatch(second.weights()[1], tensor(1), 1e-5) == "");
}

TEST_CASE("a decimal-comma locale changes neither the tables that are read nor those that are written", "[sources]") {
  const Scratch folder;
  folder.write("comma", "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n");
  folder.write("ascii", "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U002C> \\x2c\n<U002E> \\x2e\nEND CHARMAP\n");
  // It complains of the other categories, and writes this one all the same.
  run_program({"/usr/bin/localedef", "-c", "-i", "./comma", "-f", "./ascii", folder / "xx"}, folder / "");
  const std::string table = folder.write("t.csv", "a,y\n0.5,1\n1250.25,2\n");
  const Sequential model({Dense({.units = 1, .kernel_initializer = "ones"})});
  model.compile({.loss = "mse"});

  setenv("LOCPATH", (folder / "").c_str(), 1);
  const bool is_set = std::setlocale(LC_NUMERIC, "xx") != nullptr && *std::localeconv()->decimal_point == ',';
  const std::shared_ptr<void> restore(nullptr, [](void*) { std::setlocale(LC_NUMERIC, "C"); });
  unsetenv("LOCPATH");
  REQUIRE(is_set);
  TrainingSource({.csv = table, .target = "y", .standardize = false}).prepare(model);
  predict_file(model, {table}, folder / "p.csv");
  CHECK(folder.read("p.csv") == "y\n0.5\n1250.25\n");
}

}  // namespace
}  // namespace lamina::test
