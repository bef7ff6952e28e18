#include <lamina/graph/ops.h>
#include <lamina/io/internal/pictures.h>
#include <lamina/io/pictures.h>
#include <png.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

using Bytes = std::vector<png_byte>;

/// Height, width and channels, and then the values.
std::pair<Shape, Bytes> read_png(const std::string& path) {
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  REQUIRE(png_image_begin_read_from_file(&image, path.c_str()) != 0);
  Bytes bytes(PNG_IMAGE_SIZE(image));
  REQUIRE(png_image_finish_read(&image, nullptr, bytes.data(), 0, nullptr) != 0);
  return {{image.height, image.width, PNG_IMAGE_PIXEL_CHANNELS(image.format)}, bytes};
}

TEST_CASE("a PNG file holds the pixels, with one to four channels", "[io]") {
  const int channels = GENERATE(1, 2, 3, 4);
  const Scratch folder;
  const Tensor pixels = ops::reshape(ops::arange(6 * channels) * 10, {2, 3, channels});
  save_png(folder / "a.png", pixels);
  const auto [shape, bytes] = read_png(folder / "a.png");
  CHECK(shape == pixels.shape());
  CHECK(std::vector<int32_t>(bytes.begin(), bytes.end()) == pixels.to_vector<int32_t>());
}

TEST_CASE("pixels are rounded and clipped, and what is no picture is refused", "[io]") {
  const Scratch folder;
  const auto complaint = [&](const Tensor& pixels) { return refusal([&] { save_png(folder / "a.png", pixels); }); };
  CHECK_THAT(complaint(tensor({{0, 0}, {0, 0}, {0, NAN}})), Says("a.png: the pixel in row 2, column 1 is NaN"));
  for (const Shape& shape : {Shape{4}, Shape{0, 4}, Shape{2, 2, 5}, Shape{1, 2, 2, 3}})
    CHECK_THAT(complaint(ops::zeros(shape)), Says(to_text(shape)));
  CHECK(folder.listing().empty());

  save_png(folder / "a.png", tensor({{-7, 0.4, 0.6, 300, INFINITY}}));
  CHECK(read_png(folder / "a.png").second == Bytes{0, 0, 1, 255, 255});
}

TEST_CASE("a picture as it is stored has its palette's indices, and no alpha", "[io]") {
  const Scratch folder;
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  image.width = 3, image.height = 1, image.colormap_entries = 3;
  image.format = PNG_FORMAT_RGB_COLORMAP;
  const Bytes indices = {2, 0, 1}, palette = {9, 9, 9, 128, 0, 0, 0, 128, 0};
  REQUIRE(png_image_write_to_file(&image, std::string(folder / "a.png").c_str(), 0, indices.data(), 0,
                                  palette.data()) != 0);
  const auto values_in = [](const io::Picture& picture) {
    return Bytes(picture.values.get(), picture.values.get() + picture.bytes());
  };
  const io::Picture mask = io::read_stored_picture(folder / "a.png");
  CHECK(values_in(mask) == indices);
  CHECK(mask.palette == palette);

  save_png(folder / "b.png", tensor(std::vector<float>{7, 0, 8, 100}, {1, 2, 2}));
  CHECK(values_in(io::read_stored_picture(folder / "b.png")) == Bytes{7, 8});
}

}  // namespace
}  // namespace lamina::test
