#pragma once

// What the GAN and the VAE share: their command line, Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) and a picture.

#include <lamina/lamina.h>

#include <charconv>
#include <iostream>

namespace fashion {

using namespace lamina;

/// The side of one image in pixels, and that of the picture in images.
inline constexpr int side = 28, grid = 10;

/// Writes `grid` * `grid` images with values from 0 to 1 as one picture.
inline void save_samples(const std::string& path, const Tensor& images) {
  const Tensor tiles = ops::transpose(ops::reshape(images, {grid, grid, side, side}), {0, 2, 1, 3});
  save_png(path, ops::reshape(tiles, {grid * side, grid * side}) * 255);
}

inline int count_in(std::string_view argument) {
  int count = 0;
  const auto [end, error] = std::from_chars(argument.data(), argument.data() + argument.size(), count);
  require(error == std::errc() && end == argument.data() + argument.size() && count > 0,
          "expected [EPOCHS [IMAGES]] as positive whole numbers, got '{}'.", argument);
  return count;
}

/// Reads `[EPOCHS [IMAGES]]`, and calls `train` with that many training images, whose values are 0 to 1. Returns the
/// exit status.
inline int run(int argc, char** argv, int epochs, void (*train)(const Tensor& images, int epochs)) {
  try {
    require(argc <= 3, "expected [EPOCHS [IMAGES]], got {} arguments.", argc - 1);
    if (argc > 1) epochs = count_in(argv[1]);
    const int64_t rows = argc > 2 ? count_in(argv[2]) : INT64_MAX;
    // From Debian's package dataset-fashion-mnist.
    const Tensor all = load_array("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz", DType::float32);
    set_random_seed(1);
    train(ops::slice(all, {.stop = rows}) / 255, epochs);
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace fashion
