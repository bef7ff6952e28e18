#include "blocks/rotary.h"

#include <lamina/graph/ops.h>

#include <cmath>

#include "blocks/encoder_block.h"

namespace lamina::detail {

std::vector<float> rotary_frequencies(int64_t depth, double max_wavelength) {
  require(depth % 2 == 0, "rotary positions turn pairs of features, so they need an even number, got {}.", depth);
  std::vector<float> frequencies;
  // Each step is rounded as in Transformers, since a far position magnifies the last bit.
  for (int64_t i = 0; i < depth; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(depth);
    frequencies.push_back(1 / static_cast<float>(std::pow(max_wavelength, double{exponent})));
  }
  return frequencies;
}

RotaryTables rotary_tables(const Tensor& positions, const std::vector<float>& frequencies, int rank, DType dtype,
                           const std::string& name) {
  // The first half's angles are negative, which gives its sines their sign and leaves the cosines alone.
  std::vector<float> signed_frequencies = frequencies;
  for (float& frequency : signed_frequencies) frequency = -frequency;
  signed_frequencies.insert(signed_frequencies.end(), frequencies.begin(), frequencies.end());
  const Tensor factors = ops::cast(tensor(signed_frequencies, {std::ssize(signed_frequencies)}), dtype);

  std::vector<Config> key(2, Config::map());
  key.resize(rank);
  const Tensor column = keras_op("GetItem", name + "_column", {positions}, {{"key", Config::list(key)}});
  const Tensor times = keras_op("Cast", name + "_times", {column}, {{"dtype", write_value(dtype)}});
  const Tensor angles = keras_op("Multiply", name + "_angles", {times, factors});
  return {keras_op("Cos", name + "_cos", {angles}), keras_op("Sin", name + "_sin", {angles})};
}

Tensor rotated(const Tensor& x, const RotaryTables& tables, const std::string& name) {
  const Tensor own = keras_op("Multiply", name + "_own", {x, tables.cos});
  const int64_t half = int64_t{x.shape().back()} / 2;
  const Tensor partners = keras_op("Roll", name + "_partners", {x}, {{"shift", half}, {"axis", -1}});
  return keras_op("Add", name, {own, keras_op("Multiply", name + "_other", {partners, tables.sin})});
}

}  // namespace lamina::detail
