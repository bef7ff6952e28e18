// vae [EPOCHS [IMAGES]]: a variational autoencoder on Fashion-MNIST. It writes vae.png, a picture of samples, and a
// checkpoint.

#include "fashion.h"

using namespace lamina;
using fashion::side;

constexpr int code_size = 8, hidden_size = 256;

/// Gives the mean and the log of the variance of an image's code.
Model make_encoder() {
  const Tensor image = Input({.shape = {side, side}});
  const Tensor hidden = Sequential({Flatten(), Dense({.units = hidden_size, .use_bias = false}),
                                    BatchNormalization({.momentum = 0.9}), ReLU()})(image);
  return {image, {Dense({.units = code_size})(hidden), Dense({.units = code_size})(hidden)}};
}

/// Gives the logit of each pixel.
Sequential make_decoder() {
  return Sequential({Input({.shape = {code_size}}), Dense({.units = hidden_size, .activation = "relu"}),
                     Dense({.units = side * side}), Reshape({.target_shape = {side, side}})});
}

struct Vae : Trainer {
  Model encoder = track("encoder", make_encoder());
  Sequential decoder = track("decoder", make_decoder());
  Adam optimizer = track("optimizer", Adam());
  SeedGenerator seed = track("seed", SeedGenerator());
  metrics::Mean mean_loss = track(metrics::Mean({.name = "loss"}));
  metrics::Mean mean_reconstruction = track(metrics::Mean({.name = "reconstruction_loss"}));
  metrics::Mean mean_divergence = track(metrics::Mean({.name = "kl_loss"}));

  /// The negative evidence lower bound of an image, in nats.
  Tensor loss_of(const Tensor& images, bool training) const {
    const TensorList encoded = encoder({images}, {.training = training});
    const Tensor &mean = encoded[0], &log_variance = encoded[1];
    const Tensor code = mean + ops::exp(log_variance / 2) * random::normal(mean.shape(), seed);
    const Tensor logits = decoder(code, {.training = training});

    const Tensor reconstruction = ops::sum(ops::softplus(logits) - images * logits, {.axis = {1, 2}});
    const Tensor divergence = ops::sum(ops::square(mean) + ops::exp(log_variance) - log_variance - 1, {.axis = 1}) / 2;
    mean_reconstruction(reconstruction);
    mean_divergence(divergence);
    mean_loss(reconstruction + divergence);
    return ops::mean(reconstruction + divergence);
  }

  void train_step(const Data& batch) override {
    Variables weights = encoder.trainable_weights();
    for (const Variable& weight : decoder.trainable_weights()) weights.push_back(weight);
    const GradientTape tape;
    optimizer.apply(tape.gradients(loss_of(batch.x[0], true), weights), weights);
  }

  void test_step(const Data& batch) override { loss_of(batch.x[0], false); }
};

int main(int argc, char** argv) {
  return fashion::run(argc, argv, 10, [](const Tensor& images, int epochs) {
    const int64_t split = images.shape()[0] * 9 / 10;
    const Data held_out = {.x = ops::slice(images, {.start = split})};
    Vae vae;
    vae.fit(ops::slice(images, {.stop = split}), {.batch_size = 128, .epochs = epochs, .validation_data = held_out});
    vae.save_checkpoint("vae.h5");
    const Tensor codes = random::normal({fashion::grid * fashion::grid, code_size}, vae.seed);
    fashion::save_samples("vae.png", ops::sigmoid(vae.decoder(codes)));
  });
}
