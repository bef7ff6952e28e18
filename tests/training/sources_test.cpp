#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/lookup.h>
#include <lamina/layers/normalization.h>
#include <lamina/layers/pooling.h>
#include <lamina/training/sources.h>

#include <clocale>
#include <cstdlib>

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
