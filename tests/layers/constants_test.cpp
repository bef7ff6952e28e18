#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/recurrent.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

TEST_CASE("a layer that is called on a constant is part of the model, and is trained", "[constants]") {
  const Embedding positions({.input_dim = 2, .output_dim = 1, .embeddings_initializer = "ones"});
  const Tensor x = Input({.shape = {2, 1}}), ids = tensor({0, 1}, DType::int32);
  const Model model(x, GENERATE(false, true) ? Tensor(Add()({x, positions(ops::expand_dims(ids, 0))}))
                                             : x + ops::expand_dims(positions(ids), 0));
  REQUIRE(model.trainable_weights().size() == 1);
  model.compile({.optimizer = SGD({.learning_rate = 1}), .loss = "mse"});
  // The mean of two squares has the error itself as its gradient, so one step reaches the targets.
  const Tensor zeros = ops::zeros({1, 2, 1}), targets = tensor({{{3}, {-2}}});
  model.fit(zeros, targets, {.verbose = false});
  CHECK(mismatch(model(zeros), targets) == "");

  const Scratch folder;
  model.save(folder / "m.keras");
  const Model loaded = load_model(folder / "m.keras");
  CHECK(loaded.trainable_weights().size() == 1);
  CHECK(mismatch(loaded(zeros), targets) == "");
}

TEST_CASE("a layer on a constant sequence is trained when its state comes from an input", "[constants]") {
  const Tensor state = Input({.shape = {2}, .batch_size = 1});
  const Model model(state, SimpleRNN({.units = 2})(ops::ones({1, 3, 1}), {.initial_state = state}));
  CHECK(model.trainable_weights().size() == 3);
}

TEST_CASE("a result stays a constant behind stop_gradient, and one from a whole batch is refused", "[constants]") {
  const Dense dense({.units = 1, .name = "prototype"});
  const Tensor x = Input({.shape = {1}}), small = dense(ops::ones({1, 100}));
  CHECK(small.concrete());
  CHECK(Model(x, x + ops::stop_gradient(small)).weights().empty());
  CHECK_THROWS_WITH(x + ops::mean(dense(ops::ones({1000, 100}))), Says("Dense 'prototype'") && Says("stop_gradient"));
}

}  // namespace
}  // namespace lamina::test
