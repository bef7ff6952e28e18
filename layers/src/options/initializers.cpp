#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/random.h>
#include <lamina/layers/given_values.h>
#include <lamina/layers/initializers.h>

#include <cmath>

#include "core/inspect.h"
#include "options/orthogonal.h"

namespace lamina {
namespace initializers {
namespace {

// The standard deviation of a standard normal distribution that is cut off at two.
constexpr double truncated_stddev = 0.87962566103423978;

using detail::NoOptions;

template <Options T>
Config described(const char* class_name, const T& options) {
  return detail::described("initializers", class_name, options);
}

Tensor truncated_normal(const Shape& shape, const SeedGenerator& seed) {
  Tensor values = random::normal(shape, seed);
  while (shape.elements() != 0 && ops::max(ops::abs(values)).item<double>() > 2) {
    values = ops::where(ops::abs(values) > 2, random::normal(shape, seed), values);
  }
  return values;
}

/// The lengths of the input and of the output that a weight joins.
std::pair<double, double> fans_of(const Shape& shape, const VarianceScalingOptions& options) {
  const auto product = [&](const Ints& axes) {
    double result = 1;
    for (const int64_t axis : axes) result *= static_cast<double>(shape[shape.axis(axis)]);
    return result;
  };
  if (options.input_axes && options.output_axes) return {product(*options.input_axes), product(*options.output_axes)};
  const auto elements = static_cast<double>(shape.elements());
  if (shape.rank() < 2 || elements == 0) return {elements, elements};
  return {elements / product({-1}), elements / product({-2})};
}

Initializer::Make scaled(const VarianceScalingOptions& options) {
  return [options](const Shape& shape) {
    const auto [fan_in, fan_out] = fans_of(shape, options);
    const double fan =
        options.mode == "fan_in" ? fan_in : (options.mode == "fan_out" ? fan_out : (fan_in + fan_out) / 2);
    const double stddev = std::sqrt(options.scale / std::max(1.0, fan));
    const SeedGenerator seed(options.seed);
    if (options.distribution == "uniform")
      return random::uniform(shape, seed, -std::sqrt(3) * stddev, std::sqrt(3) * stddev);
    if (options.distribution == "untruncated_normal") return random::normal(shape, seed, 0, stddev);
    return truncated_normal(shape, seed) * (stddev / truncated_stddev);
  };
}

Initializer preset(const char* class_name, const FanOptions& options, double scale, const char* mode,
                   const char* distribution) {
  return {described(class_name, options),
          scaled({scale, mode, distribution, options.seed, options.input_axes, options.output_axes})};
}

struct TableOptions {
  LAMINA_OPTIONS((GivenValues, value, {}))
};

/// In a config the value may be an array, such as trained word vectors.
Initializer constant_from(const Config& arguments) {
  const Config* value = arguments.find("value");
  if (value == nullptr || !value->is_list()) return Constant(read_options<ConstantOptions>(arguments, "Constant"));
  const auto table = read_options<TableOptions>(arguments, "Constant");
  return {described("Constant", table),
          [table](const Shape& shape) { return ops::broadcast_to(table.value.values, shape); }};
}

template <class Class, class ClassOptions = NoOptions>
void add_initializer(Registry<Initializer>& registry, const char* name) {
  detail::add_class<Class, ClassOptions>(registry, name, {detail::snake_case(name)});
}

void add_built_ins(Registry<Initializer>& registry) {
  add_initializer<Zeros>(registry, "Zeros");
  add_initializer<Ones>(registry, "Ones");
  registry.add("Constant", constant_from, [] {
    detail::ArgumentList arguments = detail::arguments_of<ConstantOptions>();
    arguments.at(0).type = &typeid(GivenValues);
    return arguments;
  });
  registry.add_alias("constant", "Constant");
  add_initializer<Identity, IdentityOptions>(registry, "Identity");
  add_initializer<Orthogonal, OrthogonalOptions>(registry, "Orthogonal");
  add_initializer<RandomNormal, NormalOptions>(registry, "RandomNormal");
  add_initializer<TruncatedNormal, NormalOptions>(registry, "TruncatedNormal");
  add_initializer<RandomUniform, UniformOptions>(registry, "RandomUniform");
  add_initializer<VarianceScaling, VarianceScalingOptions>(registry, "VarianceScaling");
  add_initializer<GlorotUniform, FanOptions>(registry, "GlorotUniform");
  add_initializer<GlorotNormal, FanOptions>(registry, "GlorotNormal");
  add_initializer<HeUniform, FanOptions>(registry, "HeUniform");
  add_initializer<HeNormal, FanOptions>(registry, "HeNormal");
  add_initializer<LecunUniform, FanOptions>(registry, "LecunUniform");
  add_initializer<LecunNormal, FanOptions>(registry, "LecunNormal");
  registry.add_alias("zero", "Zeros");
  registry.add_alias("one", "Ones");
  registry.add_alias("normal", "RandomNormal");
  registry.add_alias("uniform", "RandomUniform");
  registry.add_alias("IdentityInitializer", "Identity");
  registry.add_alias("OrthogonalInitializer", "Orthogonal");
}

}  // namespace

Zeros::Zeros() : Initializer(described("Zeros", NoOptions{}), [](const Shape& shape) { return ops::zeros(shape); }) {}
Ones::Ones() : Initializer(described("Ones", NoOptions{}), [](const Shape& shape) { return ops::ones(shape); }) {}
Constant::Constant(const ConstantOptions& options)
    : Initializer(described("Constant", options),
                  [options](const Shape& shape) { return ops::full(shape, options.value, DType::float64); }) {}

Identity::Identity(const IdentityOptions& options)
    : Initializer(described("Identity", options), [options](const Shape& shape) {
        require(shape.rank() == 2, "the Identity initializer needs a matrix, got shape {}.", shape);
        return ops::one_hot(ops::arange(shape[0]), shape[1]) * options.gain;
      }) {}

Orthogonal::Orthogonal(const OrthogonalOptions& options)
    : Initializer(described("Orthogonal", options), [options](const Shape& shape) {
        require(shape.rank() >= 2, "the Orthogonal initializer needs at least two axes, got shape {}.", shape);
        const Tensor matrix = ops::reshape(random::normal(shape, SeedGenerator(options.seed)), {-1, shape.back()});
        return ops::reshape(detail::orthonormalized(matrix), shape) * options.gain;
      }) {}

RandomNormal::RandomNormal(const NormalOptions& options)
    : Initializer(described("RandomNormal", options), [options](const Shape& shape) {
        return random::normal(shape, SeedGenerator(options.seed), options.mean, options.stddev);
      }) {}

TruncatedNormal::TruncatedNormal(const NormalOptions& options)
    : Initializer(described("TruncatedNormal", options), [options](const Shape& shape) {
        return truncated_normal(shape, SeedGenerator(options.seed)) * options.stddev + options.mean;
      }) {}

RandomUniform::RandomUniform(const UniformOptions& options)
    : Initializer(described("RandomUniform", options), [options](const Shape& shape) {
        return random::uniform(shape, SeedGenerator(options.seed), options.minval, options.maxval);
      }) {}

VarianceScaling::VarianceScaling(const VarianceScalingOptions& options)
    : Initializer(described("VarianceScaling", options), scaled(options)) {}

GlorotUniform::GlorotUniform(const FanOptions& options)
    : Initializer(preset("GlorotUniform", options, 1, "fan_avg", "uniform")) {}
GlorotNormal::GlorotNormal(const FanOptions& options)
    : Initializer(preset("GlorotNormal", options, 1, "fan_avg", "truncated_normal")) {}
HeUniform::HeUniform(const FanOptions& options) : Initializer(preset("HeUniform", options, 2, "fan_in", "uniform")) {}
HeNormal::HeNormal(const FanOptions& options)
    : Initializer(preset("HeNormal", options, 2, "fan_in", "truncated_normal")) {}
LecunUniform::LecunUniform(const FanOptions& options)
    : Initializer(preset("LecunUniform", options, 1, "fan_in", "uniform")) {}
LecunNormal::LecunNormal(const FanOptions& options)
    : Initializer(preset("LecunNormal", options, 1, "fan_in", "truncated_normal")) {}

}  // namespace initializers

Registry<Initializer>& initializer_registry() {
  static Registry<Initializer> registry("initializer", initializers::add_built_ins);
  return registry;
}

Initializer::Initializer(const char* name) : Initializer(from_config(name)) {}
Initializer::Initializer(Config description, Make make)
    : description_(std::move(description)), make_(std::move(make)) {}
Initializer Initializer::from_config(const Config& config) { return initializer_registry().make(config); }

Tensor Initializer::operator()(const Shape& shape, DType dtype) const {
  const detail::EagerScope outside_traces;
  require(shape.known(), "a weight needs a known shape, got {}.", shape);
  const Tensor values = make_(shape);
  require(values.shape() == shape, "the initializer {} made shape {}, not {}.", description_, values.shape(), shape);
  return ops::cast(values, dtype);
}

}  // namespace lamina
