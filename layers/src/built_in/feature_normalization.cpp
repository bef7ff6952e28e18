// Normalization, whose statistics are those of a data set.

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/normalization.h>

#include "built_in/axes.h"
#include "built_in/built_in.h"
#include "core/adaptation.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

struct NormalizationBody : LayerBody<NormalizationOptions>, detail::Adaptable {
  static constexpr auto class_name = "Normalization";
  static constexpr bool passes_mask = true;
  /// Unless the statistics are given.
  Variable mean, variance;

  void set_up() override {
    const Tensor &means = options.mean.values, &variances = options.variance.values;
    require(means.defined() == variances.defined(), "Normalization needs both 'mean' and 'variance', or neither.");
    if (!means.defined()) return;
    require(means.shape() == variances.shape() && means.shape().size() <= options.axis.size(),
            "Normalization's 'mean' and 'variance' need one shape with at most the {} axes of 'axis', got {} and {}.",
            options.axis.size(), means.shape(), variances.shape());
    const std::span<const double> all = variances.values<double>();
    require(std::all_of(all.begin(), all.end(), [](double value) { return value >= 0; }),
            "Normalization's 'variance' must be at least 0, got {}.", options.variance.config());
  }

  void build(const Shape& input) override {
    Shape shape;
    for (const int64_t axis : detail::sorted_axes(input, options.axis)) shape.emplace_back(fix_input_axis(input, axis));
    if (const Tensor& given = options.mean.values; given.defined()) {
      for (int back = 1; back <= given.rank(); ++back) {
        require(given.shape().end()[-back] == 1 || given.shape().end()[-back] == shape.end()[-back],
                "its mean of shape {} does not fit the lengths {} along its axis in {}.", given.shape(), shape, input);
      }
      return;
    }
    mean = add_weight({.shape = shape, .initializer = "zeros", .trainable = false, .name = "mean"});
    variance = add_weight({.shape = shape, .initializer = "ones", .trainable = false, .name = "variance"});
    // Keras saves it, and never uses it.
    add_weight({.initializer = "zeros", .dtype = DType::int64, .trainable = false, .name = "count"});
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Ints axes = detail::sorted_axes(x.shape(), options.axis);
    const auto laid_out = [&](const Variable& stored, const GivenValues& given) {
      const Tensor values = stored.defined() ? stored.read() : detail::converted(given.values, options.dtype);
      Shape shape(x.shape().size(), 1);
      for (int back = 1; back <= values.rank(); ++back) shape[axes.end()[-back]] = values.shape().end()[-back];
      return ops::reshape(values, shape);
    };
    const Tensor center = laid_out(mean, options.mean);
    const Tensor deviation = ops::maximum(ops::sqrt(laid_out(variance, options.variance)), 1e-7);
    return options.invert ? x * deviation + center : (x - center) / deviation;
  }

  bool lacks_statistics() const override {
    const auto is_all = [](const Variable& stored, double value) {
      const std::vector<double> values = stored.read().to_vector<double>();
      return std::all_of(values.begin(), values.end(), [value](double each) { return each == value; });
    };
    return !is_from_file && mean.defined() && is_all(mean, 0) && is_all(variance, 1);
  }

  void start_adapting() override {
    seen_ = 0;
    means_.assign(mean.shape().elements(), 0);
    squares_ = means_;
  }

  /// Joins the batch's moments to those so far, as Chan, Golub and LeVeque do.
  void see(const Tensor& batch) override {
    const Ints rows = detail::other_axes(batch.rank(), detail::sorted_axes(batch.shape(), options.axis));
    const Tensor x = ops::cast(batch, options.dtype);
    const auto means = (rows.empty() ? x : ops::mean(x, {.axis = rows})).to_vector<double>();
    const auto variances = (rows.empty() ? ops::zeros_like(x) : ops::var(x, {.axis = rows})).to_vector<double>();
    require(means.size() == means_.size(), "Normalization '{}' cannot adapt to shape {}.", detail::state_of(*this).name,
            x.shape());
    const double count = static_cast<double>(int64_t{x.shape().elements()}) / static_cast<double>(means.size());
    const double share = count / (seen_ + count);
    for (size_t i = 0; i < means.size(); ++i) {
      const double shift = means[i] - means_[i];
      means_[i] += shift * share;
      squares_[i] += variances[i] * count + shift * shift * seen_ * share;
    }
    seen_ += count;
  }

  void finish_adapting() override {
    for (double& sum : squares_) sum /= seen_;
    mean.assign(detail::converted(tensor(means_, mean.shape()), options.dtype));
    variance.assign(detail::converted(tensor(squares_, mean.shape()), options.dtype));
  }

 private:
  double seen_ = 0;
  std::vector<double> means_, squares_;
};

}  // namespace

Normalization::Normalization(NormalizationOptions options)
    : Layer(detail::make_built_in<NormalizationBody>(std::move(options))) {}

void Normalization::adapt(const Tensor& data) const {
  auto& own = static_cast<NormalizationBody&>(body());
  require(!own.options.mean.values.defined(), "Normalization '{}' was given its statistics, so it cannot adapt.",
          name());
  require(data.concrete() && data.rank() > 0 && data.shape().elements() > 0,
          "Normalization '{}' needs rows of values to adapt to, got shape {}.", name(), data.shape());
  // This builds the layer, or checks the data against what it was built for.
  const Shape& shape = data.shape();
  (*this)(Input({.shape = Shape(shape.begin() + 1, shape.end())}));
  own.start_adapting();
  own.see(data);
  own.finish_adapting();
}

void detail::add_feature_normalization_layers(Registry<Layer>& registry) { add_layers<NormalizationBody>(registry); }

}  // namespace lamina
