#include <lamina/graph/internal/ir.h>
#include <lamina/layers/categories.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "built_in/built_in.h"
#include "built_in/lookup/numbers.h"
#include "built_in/lookup/quantiles.h"
#include "core/adaptation.h"
#include "core/layer_state.h"
#include "core/lookup_state.h"

namespace lamina {
namespace {

void check_boundaries(const std::vector<double>& boundaries) {
  for (size_t i = 0; i < boundaries.size(); ++i) {
    require(!std::isnan(boundaries[i]), "Discretization's 'bin_boundaries' must be numbers, got NaN.");
    if (i > 0 && boundaries[i] < boundaries[i - 1]) {
      refuse("Discretization's 'bin_boundaries' must be in rising order, but {} follows {}.", boundaries[i],
             boundaries[i - 1]);
    }
  }
}

struct DiscretizationBody : LayerBody<DiscretizationOptions>, detail::LookupState, detail::Adaptable {
  static constexpr auto class_name = "Discretization";

  void set_up() override {
    // Rounding to 16 bits would move values into other bins.
    detail::state_of(*this).casts_inputs = false;
    require(options.num_bins || has_vocabulary(), "Discretization needs 'bin_boundaries' or 'num_bins'.");
    check_boundaries(options.bin_boundaries);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    require(has_vocabulary() || !x.concrete(), "it has no boundaries yet. Let it adapt, or give it 'bin_boundaries'.");
    is_current_.get();
    const Tensor values = ops::cast(x, x.dtype() == DType::float64 ? DType::float64 : DType::float32);
    std::vector<double> starts = options.bin_boundaries;
    starts.insert(starts.begin(), -HUGE_VAL);
    starts.resize(std::bit_ceil(starts.size()), HUGE_VAL);
    const Tensor table = detail::converted(tensor(starts, {starts.size()}), values.dtype());
    // NaN is below no boundary, so it gets the last bin, as in NumPy.
    Tensor bins = ops::minimum(detail::place_in_table(table, values), static_cast<double>(width() - 1));
    if (options.output_mode == "int") return bins;
    return ops::cast(detail::encode_numbers(bins, options.output_mode, width()), options.dtype);
  }

  bool has_vocabulary() const override { return !options.bin_boundaries.empty(); }
  std::function<void()> vocabulary_setter(const Config& saved) override {
    const std::vector<double> boundaries = GivenList<double>::from_config(saved.at("bin_boundaries"));
    check_boundaries(boundaries);
    require(options.output_mode == "int" || std::ssize(boundaries) + 1 == width(),
            "it has {} bins, but {} in the file.", width(), boundaries.size() + 1);
    return [this, boundaries] { adopt(boundaries); };
  }

  bool lacks_statistics() const override { return !has_vocabulary(); }
  void start_adapting() override {
    require(options.num_bins.has_value(), "Discretization '{}' was given its boundaries, so it cannot adapt.",
            detail::state_of(*this).name);
    // The summary needs at least a point for each bin.
    quantiles_ = detail::Quantiles(std::min(options.epsilon, 1.0 / static_cast<double>(width())));
  }
  void see(const Tensor& batch) override { quantiles_.see(batch.to_vector<float>()); }
  void finish_adapting() override {
    const std::vector<double> boundaries = std::exchange(quantiles_, detail::Quantiles(1)).boundaries(width());
    require(!boundaries.empty(), "Discretization '{}' got no finite value to adapt to.", detail::state_of(*this).name);
    adopt(boundaries);
  }

 private:
  int64_t width() const {
    return has_vocabulary() ? std::ssize(options.bin_boundaries) + 1 : options.num_bins.value_or(1);
  }

  void adopt(const std::vector<double>& boundaries) {
    options.bin_boundaries = boundaries;
    // Traces of the old boundaries end here.
    std::exchange(is_current_, detail::TracedFlag(true)).set(false);
  }

  detail::Quantiles quantiles_{1};
  detail::TracedFlag is_current_{true};
};

}  // namespace

Config DiscretizationOptions::unsupported() { return Config::map({{"sparse", false}}); }

Discretization::Discretization(DiscretizationOptions options)
    : Layer(detail::make_built_in<DiscretizationBody>(std::move(options))) {}

void Discretization::adapt(const Tensor& values) const {
  detail::Adaptable& own = *detail::as_adaptable(*this);
  own.start_adapting();
  own.see(values);
  own.finish_adapting();
}

std::vector<double> Discretization::bin_boundaries() const {
  return static_cast<const DiscretizationBody&>(body()).options.bin_boundaries;
}

void detail::add_discretization_layers(Registry<Layer>& registry) { add_layers<DiscretizationBody>(registry); }

}  // namespace lamina
