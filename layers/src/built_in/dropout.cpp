#include <lamina/layers/dropout.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

struct DropoutBody : LayerBody<DropoutOptions> {
  static constexpr auto class_name = "Dropout";
  /// None at a rate of 0.
  std::optional<SeedGenerator> seed;

  void build(const Shape& /*input*/) override {
    if (options.rate > 0) seed = add_seed_generator(options.seed);
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    const std::optional<Shape> mask = mask_shape(x.shape());
    return args.training && seed ? random::dropout(x, options.rate.value_or(0), *seed, mask) : x;
  }

  std::optional<Shape> mask_shape(const Shape& input) const {
    if (!options.noise_shape) return {};
    Shape shape = *options.noise_shape;
    bool fits = shape.rank() <= input.rank();
    for (int back = 1; fits && back <= shape.rank(); ++back) {
      Dim& dim = shape.end()[-back];
      if (dim == unknown) dim = input.end()[-back];
      fits = dim == 1 || compatible(dim, input.end()[-back]);
    }
    require(fits, "its noise_shape {} does not broadcast to its input's {}.", *options.noise_shape, input);
    return shape;
  }
};

}  // namespace

Dropout::Dropout(DropoutOptions options) : Layer(detail::make_built_in<DropoutBody>(std::move(options))) {}

void detail::add_dropout_layers(Registry<Layer>& registry) { add_layers<DropoutBody>(registry); }

}  // namespace lamina
