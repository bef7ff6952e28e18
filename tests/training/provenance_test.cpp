// What training settles goes wherever the weights go, in C++ too.

#include <lamina/layers/dense.h>
#include <lamina/training/sources.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

constexpr auto houses = "size,town,price\n10,a,1000\n30,b,3000\n10,b,1000\n30,a,3000\n";

Sequential two_layers() {
  Sequential model({Input({.shape = {3}}), Dense({.units = 2, .name = "body"}), Dense({.units = 1, .name = "head"})});
  model.compile({.optimizer = SGD({.learning_rate = 0.05}), .loss = "mse"});
  return model;
}

Model trained_on_houses(const Scratch& folder) {
  set_random_seed(1);
  Model model = two_layers();
  const PreparedData data = TrainingSource({.csv = folder.write("t.csv", houses), .target = "price"}).prepare(model);
  model.fit(data.train, {.epochs = 300, .verbose = false});
  return model;
}

float price_of(const Model& model, const std::string& row) {
  return model.predict(encode_inputs(model, "size,town\n" + row))[0].item<float>();
}

TEST_CASE("load_weights brings the encoding and the target's scale into a plain model", "[provenance]") {
  const Scratch folder;
  const Model trained = trained_on_houses(folder), plain = two_layers();
  CHECK(price_of(trained, "20,a") == Approx(2000).epsilon(0.01));
  trained.save_weights(folder / "m.weights.h5");
  for (int again = 0; again < 2; ++again) plain.load_weights(folder / "m.weights.h5");
  CHECK(price_of(plain, "20,a") == price_of(trained, "20,a"));
  CHECK(plain.output_names() == std::vector<std::string>{"head"});
}

TEST_CASE("a model that is made of a saved one's layers reads tables as that did", "[provenance]") {
  const Scratch folder;
  trained_on_houses(folder).save(folder / "m.keras");
  const Model saved = load_model(folder / "m.keras");
  const Model body(saved.inputs(), saved.output_of("body"), {.name = "base"});
  const Sequential grown({body});
  grown.add(Dense({.units = 1}));
  for (const Model& model : std::vector<Model>{Sequential({body, Dense({.units = 1})}), grown}) {
    model.compile({.optimizer = SGD(), .loss = "mse"});
    // By itself, this file would give other statistics, and another order of columns.
    const TrainingSource later({.csv = folder.write("u.csv", "town,size,rent\nb,40,5\nb,60,7\n"), .target = "rent"});
    CHECK(mismatch(later.prepare(model).train.read(Ints{0, 1}).x[0], tensor({{2, 0, 1}, {4, 0, 1}})) == "");
  }
  CHECK(price_of(Model(saved.inputs(), saved.output_of("head")), "20,a") == price_of(saved, "20,a"));
}

TEST_CASE("a Sequential of a whole saved classifier keeps its classes", "[provenance]") {
  const Scratch folder;
  const CompileOptions settings = {.optimizer = SGD(), .loss = "sparse_categorical_crossentropy"};
  const Sequential first({Dense({.units = 3, .activation = "softmax"})});
  first.compile(settings);
  TrainingSource({.csv = folder.write("t.csv", "a,y\n1,ant\n2,bee\n3,cow\n"), .target = "y"}).prepare(first);
  const Sequential second({Layer(first)});
  second.compile(settings);
  TrainingSource({.csv = folder.write("u.csv", "a,y\n2,bee\n3,cow\n"), .target = "y"}).prepare(second);
  CHECK(class_names(second) == class_names(first));
}

TEST_CASE("a model that shares only an Input with another has no encoding", "[provenance]") {
  const Scratch folder;
  const Tensor input = trained_on_houses(folder).inputs()[0];
  const Model other(input, Dense({.units = 1})(input));
  CHECK_THAT(refusal([&] { price_of(other, "20,a"); }), Says("not trained on a table"));
}

TEST_CASE("fit validates on the last rows of each class where arrays are sorted by class", "[provenance]") {
  const Sequential model(
      {Input({.shape = {1}}), Dense({.units = 1, .activation = "sigmoid", .kernel_initializer = "zeros"})});
  model.compile({.optimizer = SGD({.learning_rate = 1e-12}), .loss = "binary_crossentropy", .metrics = {"accuracy"}});
  std::vector<float> labels(100, 1);
  std::fill_n(labels.begin(), 30, 0);
  History history;
  const std::string said = standard_error_of([&] {
    history = model.fit(ops::zeros({100, 1}), tensor(labels, {100, 1}), {.verbose = false, .validation_split = 0.2});
  });
  // An output of 0.5 answers class 0.
  CHECK(history[0]["val_accuracy"] == Approx(0.3));
  CHECK_THAT(said, Says("sorted by class"));
}

TEST_CASE("class weights in C++ go by the classes' names", "[provenance]") {
  const Scratch folder;
  const Source source = {.csv = folder.write("t.csv", "a,y\n0,ant\n0,bee\n0,cow\n"), .target = "y"};
  const Sequential model({Dense({.units = 3, .activation = "softmax"})});
  model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "sparse_categorical_crossentropy"});
  ClassWeight weights;
  weights.named["bee"] = 20;
  model.fit(TrainingSource(source).prepare(model).train, {.epochs = 5, .verbose = false, .class_weight = weights});
  CHECK(labels_of(model, model.predict(ops::zeros({1, 1}))) == std::vector<std::string>{"bee"});
}

}  // namespace
}  // namespace lamina::test
