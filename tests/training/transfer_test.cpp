#include <lamina/layers/dense.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

Layer filled(int units, double value, const std::string& name) {
  return Dense(
      {.units = units, .use_bias = false, .kernel_initializer = initializers::Constant({value}), .name = name});
}

TEST_CASE("a model is cut, nested, and frozen by path", "[training]") {
  const Sequential whole({Input({.shape = {1}}), filled(1, 2, "low"), filled(1, 3, "high"), filled(10, 1, "head")});
  const Model base(whole.inputs(), whole.output_of("high"), {.trainable = false, .name = "base"});
  const Sequential model({Input({.shape = {1}}), base, filled(1, 5, "head")});
  CHECK(mismatch(Tensor(model.predict(tensor({1}))), tensor(std::vector<float>{30}, {1, 1})) == "");
  CHECK(model.trainable_weights().size() == 1);
  model.set_trainable("base/h*", true);
  CHECK(model.trainable_weights().size() == 2);
  CHECK_FALSE(whole.get_layer("low").trainable());
  CHECK_THAT(refusal([&] { model.set_trainable("base/hihg", true); }), Says("Did you mean 'base/high'?"));
}

TEST_CASE("loading by name changes nothing if a layer does not fit, unless that is skipped", "[training]") {
  const Scratch folder;
  const std::string path = folder / "a.weights.h5";
  Sequential({Input({.shape = {1}}), filled(1, 2, "low"), filled(10, 3, "head")}).save_weights(path);
  const Sequential model({Input({.shape = {1}}), filled(1, 7, "new"), filled(1, 1, "low"), filled(1, 5, "head")});
  const auto output = [&] { return Tensor(model.predict(tensor({1}))).item<float>(); };
  CHECK_THAT(refusal([&] { model.load_weights(path, {.by_name = true}); }), Says("Dense 'head'"));
  CHECK(output() == 35);
  CHECK_THAT(standard_error_of([&] { model.load_weights(path, {.by_name = true, .skip_mismatch = true}); }),
             Says("Dense 'head'") && Says("Dense 'new'"));
  CHECK(output() == 70);
}

TEST_CASE("tensor ops between the layers of a model are saved", "[training]") {
  const Tensor x = Input({.shape = {unknown, 3}});
  const Tensor y = ops::tanh(Dense({.units = 3})(x)) * tensor({1, 2, 3}) - 0.5;
  const Tensor largest = ops::max(ops::slice(y, {.axis = 1, .start = 1}), {.axis = 1, .keepdims = true});
  const Model model(x, {ops::expand_dims(ops::where(y > 0, y, largest), -1), ops::mean(y, {.axis = -1})});
  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  const Tensor batch = seeded({2, 4, 3}, 1);
  CHECK(mismatch(Tensors(loaded.predict(batch)), Tensors(model.predict(batch))) == "");
  CHECK(loaded.layers().size() == 1);
}

}  // namespace
}  // namespace lamina::test
