// gan [EPOCHS [IMAGES]]: a generative adversarial network on Fashion-MNIST. After each epoch it writes gan.png, a
// picture of samples, and a checkpoint.

#include "fashion.h"

using namespace lamina;
using fashion::side;

constexpr int noise_size = 64;

Sequential make_generator() {
  Sequential model({Input({.shape = {noise_size}})});
  for (const int units : {256, 512}) {
    model.add(Dense({.units = units, .use_bias = false}));
    model.add(BatchNormalization({.momentum = 0.9}));
    model.add(ReLU({.negative_slope = 0.2}));
  }
  model.add(Dense({.units = side * side, .activation = "sigmoid"}));
  model.add(Reshape({.target_shape = {side, side}}));
  return model;
}

/// Gives the logit of an image being real.
Sequential make_discriminator() {
  Sequential model({Input({.shape = {side, side}}), Flatten(), Rescaling({.scale = 2, .offset = -1})});
  for (const int units : {512, 256}) {
    model.add(Dense({.units = units}));
    model.add(ReLU({.negative_slope = 0.2}));
    model.add(Dropout({.rate = 0.3}));
  }
  model.add(Dense({.units = 1}));
  return model;
}

struct Gan : Trainer {
  Sequential generator = track("generator", make_generator());
  Sequential discriminator = track("discriminator", make_discriminator());
  Adam g_optimizer = track("g_optimizer", Adam({.learning_rate = 2e-4, .beta_1 = 0.5}));
  Adam d_optimizer = track("d_optimizer", Adam({.learning_rate = 2e-4, .beta_1 = 0.5}));
  SeedGenerator seed = track("seed", SeedGenerator());
  metrics::Mean mean_d_loss = track(metrics::Mean({.name = "d_loss"}));
  metrics::Mean mean_g_loss = track(metrics::Mean({.name = "g_loss"}));

  /// The cross-entropy of the discriminator's verdicts on these images.
  Tensor loss_of(const Tensor& images, bool are_real) const {
    const Tensor logits = discriminator(images, {.training = true});
    return ops::mean(ops::softplus(are_real ? -logits : logits));
  }

  void train_step(const Data& batch) override {
    const Tensor& real = batch.x[0];
    const Variables g_weights = generator.trainable_weights(), d_weights = discriminator.trainable_weights();
    const GradientTape tape;
    const Tensor fake = generator(random::normal({real.shape()[0], noise_size}, seed), {.training = true});

    const Tensor real_loss = loss_of(real, true);
    const Tensor d_loss = real_loss + loss_of(fake, false);
    d_optimizer.apply(tape.gradients(d_loss, d_weights), d_weights);
    mean_d_loss(d_loss);

    // The discriminator has made its step by now.
    const Tensor g_loss = loss_of(fake, true);
    g_optimizer.apply(tape.gradients(g_loss, g_weights), g_weights);
    mean_g_loss(g_loss);
  }
};

struct SaveEachEpoch : Callback {
  explicit SaveEachEpoch(const Gan& gan) : gan(gan) {}

  void on_epoch_end(Progress& /*progress*/) override {
    fashion::save_samples("gan.png", gan.generator(noise));
    gan.save_checkpoint("gan.h5");
  }

  const Gan& gan;
  Tensor noise = random::normal({fashion::grid * fashion::grid, noise_size}, SeedGenerator());
};

int main(int argc, char** argv) {
  return fashion::run(argc, argv, 20, [](const Tensor& images, int epochs) {
    Gan gan;
    gan.fit(images, {.batch_size = 128, .epochs = epochs, .callbacks = {std::make_shared<SaveEachEpoch>(gan)}});
  });
}
