#include <lamina/graph/error.h>
#include <lamina/io/pictures.h>
#include <openssl/evp.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "containers/files.h"
#include "pictures/picture_reader.h"

namespace lamina {
namespace {

constexpr std::array<png_uint_32, 4> formats = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
/// libpng's own limit.
constexpr int64_t longest_side = 1'000'000;

std::vector<png_byte> bytes_of(const Tensor& pixels, int64_t width, int64_t channels) {
  std::vector<png_byte> bytes;
  bytes.reserve(pixels.shape().elements());
  for (const float value : pixels.to_vector<float>()) {
    if (std::isnan(value)) {
      const int64_t pixel = std::ssize(bytes) / channels;
      refuse("the pixel in row {}, column {} is NaN.", pixel / width, pixel % width);
    }
    bytes.push_back(static_cast<png_byte>(std::lround(std::clamp(value, 0.0F, 255.0F))));
  }
  return bytes;
}

std::string encoded(const Tensor& pixels) {
  const Shape& shape = pixels.shape();
  require(shape.rank() == 2 || shape.rank() == 3,
          "a picture has the shape (height, width) or (height, width, channels), got {}.", shape);
  const int64_t height = shape[0], width = shape[1], channels = shape.rank() == 3 ? int64_t{shape[2]} : 1;
  require(std::min(height, width) > 0 && std::max(height, width) <= longest_side && channels >= 1 && channels <= 4,
          "a picture has sides of 1 to {} pixels and 1 to 4 channels, got shape {}.", longest_side, shape);
  const std::vector<png_byte> bytes = bytes_of(pixels, width, channels);

  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  image.format = formats[channels - 1];
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, bytes.data(), 0, nullptr) == 0)
    throw Error(format_text("the picture cannot be encoded: {}.", image.message));
  file.resize(size);
  return file;
}

}  // namespace

std::string io::png_url(const Tensor& pixels) {
  const std::string file = encoded(pixels);
  std::string base64((file.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(base64.data()), reinterpret_cast<const unsigned char*>(file.data()),
                  static_cast<int>(file.size()));
  return "data:image/png;base64," + base64;
}

void save_png(const std::string& path, const Tensor& pixels) {
  io::write_file(path, located({path}, [&] { return encoded(pixels); }));
}

}  // namespace lamina
