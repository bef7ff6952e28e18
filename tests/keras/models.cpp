// Saves models that are built in C++ into the working folder, for check.py to open with Keras.

#include <lamina/lamina.h>

namespace {

using namespace lamina;

/// Before compiling, before fit and after it.
void save_at_each_stage(const std::string& name, const Model& model, const CompileOptions& options) {
  model.save(name + "_built.keras");
  model.compile(options);
  model.save(name + "_compiled.keras");
  const SeedGenerator seed(1);
  const auto batch_for = [&](const Tensors& tensors) {
    Tensors batch;
    for (const Tensor& tensor : tensors) {
      Shape shape = tensor.shape();
      shape[0] = 8;
      batch.push_back(random::uniform(shape, seed));
    }
    return batch;
  };
  model.fit(batch_for(model.inputs()), batch_for(model.outputs()), {.epochs = 3, .verbose = false});
  model.save(name + "_trained.keras");
}

Model reused_in_sequence() {
  const Conv2D refine({.filters = 4, .kernel_size = 3, .padding = "same"});
  return Sequential({Input({.shape = {8, 8, 1}}), Conv2D({.filters = 4, .kernel_size = 3, .activation = "relu"}),
                     refine, ReLU(), refine, GlobalAveragePooling2D(), Dense({.units = 3, .activation = "softmax"})});
}

Model nested() {
  const Sequential frozen({Dense({.units = 4}), BatchNormalization()}, {.trainable = false});
  const Sequential block(
      {Dense({.units = 4, .activation = "tanh"}), BatchNormalization({.momentum = 0.5}), Dropout({.rate = 0.2})});
  return Sequential({Input({.shape = {3}}), frozen, block, block, Dense({.units = 2})});
}

Model shared_with_a_nested_model() {
  const Dense shared({.units = 3, .activation = "tanh"});
  const Tensor own = Input({.shape = {3}}), a = Input({.shape = {3}}), b = Input({.shape = {3}});
  const Model inner(own, BatchNormalization({.momentum = 0.5})(shared(own)));
  shared(b);  // a call that belongs to no model
  const Tensor left = inner(a), right = shared(inner(b));
  return {{a, b}, Concatenate()({left, right})};
}

Model several_outputs() {
  const Tensor own = Input({.shape = {3}}), x = Input({.shape = {3}});
  const Model inner(own, {Dense({.units = 2})(own), Dense({.units = 4})(own)});
  const Tensors parts = inner({x});
  return {x,
          {Dense({.units = 1, .name = "size"})(parts[1]),
           Dense({.units = 3, .activation = "softmax", .name = "kind"})(parts[0])}};
}

}  // namespace

int main() {
  set_random_seed(1);
  save_at_each_stage("reused", reused_in_sequence(),
                     {.optimizer = Adam(), .loss = "categorical_crossentropy", .metrics = {"accuracy"}});
  save_at_each_stage("nested", nested(), {.optimizer = SGD({.momentum = 0.9}), .loss = "mse", .metrics = "mae"});
  save_at_each_stage("shared", shared_with_a_nested_model(), {.optimizer = "adam", .loss = MeanAbsoluteError()});
  save_at_each_stage("listed", several_outputs(),
                     {.optimizer = "sgd",
                      .loss = {"mse", "categorical_crossentropy"},
                      .loss_weights = {2.0, 0.5},
                      .metrics = {{"mae", "mse"}, "accuracy"}});
  save_at_each_stage(
      "named", several_outputs(),
      {.optimizer = "adam",
       .loss = Losses::by_name({{"kind", CategoricalCrossentropy({.label_smoothing = 0.1})}, {"size", "mse"}}),
       .loss_weights = LossWeights::by_name({{"size", 3.0}}),
       .metrics = Metrics::by_name({{"kind", metrics::CategoricalAccuracy()}})});
  save_at_each_stage("listed_losses_named_weights", several_outputs(),
                     {.optimizer = "sgd",
                      .loss = {"mse", "mae"},
                      .loss_weights = LossWeights::by_name({{"size", 3.0}, {"kind", 0.5}})});
  save_at_each_stage("one_loss", several_outputs(), {.optimizer = "sgd", .loss = "mse", .loss_weights = {2.0, 0.5}});
  save_at_each_stage("one_weight", several_outputs(),
                     {.optimizer = "sgd", .loss = {"mse", "mae"}, .loss_weights = 2.0});
  save_at_each_stage(
      "output_without_loss", several_outputs(),
      {.optimizer = "sgd", .loss = Losses::by_name({{"kind", "mse"}}), .metrics = Metrics::by_name({{"size", "mae"}})});
  const Tensor x = Input({.shape = {3}});
  save_at_each_stage("one_output_named", Model(x, Dense({.units = 2, .name = "size"})(x)),
                     {.optimizer = "sgd",
                      .loss = Losses::by_name({{"size", "mse"}}),
                      .loss_weights = LossWeights::by_name({{"size", 3.0}}),
                      .metrics = Metrics::by_name({{"size", "mae"}})});
}
