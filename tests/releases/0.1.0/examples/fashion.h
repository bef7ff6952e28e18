#pragma once

// What the examples on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) share: their command line, the data and a
// picture.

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

/// From Debian's package dataset-fashion-mnist.
inline const std::string folder = "/usr/share/datasets/fashion-mnist/";

struct Arguments {
  int passes;
  int64_t images;
};

/// Reads `[PASSES [IMAGES]]`, where `passes_name` is what the program calls the first.
inline Arguments arguments_of(int argc, char** argv, const char* passes_name, int default_passes) {
  require(argc <= 3, "expected [{} [IMAGES]], got {} arguments.", passes_name, argc - 1);
  const auto count_in = [&](std::string_view argument) {
    int count = 0;
    const auto [end, error] = std::from_chars(argument.data(), argument.data() + argument.size(), count);
    require(error == std::errc() && end == argument.data() + argument.size() && count > 0,
            "expected [{} [IMAGES]] as positive whole numbers, got '{}'.", passes_name, argument);
    return count;
  };
  return {argc > 1 ? count_in(argv[1]) : default_passes, argc > 2 ? count_in(argv[2]) : INT64_MAX};
}

/// Reads `[EPOCHS [IMAGES]]`, and calls `train` with that many training images, whose values are 0 to 1. Returns the
/// exit status.
inline int run(int argc, char** argv, int epochs, void (*train)(const Tensor& images, int epochs)) {
  try {
    const Arguments arguments = arguments_of(argc, argv, "EPOCHS", epochs);
    const Tensor all = load_array(folder + "train-images-idx3-ubyte.gz", DType::float32);
    set_random_seed(1);
    train(ops::slice(all, {.stop = arguments.images}) / 255, arguments.passes);
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace fashion
