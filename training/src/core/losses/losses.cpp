#include <lamina/graph/processes.h>
#include <lamina/training/losses.h>

#include "core/losses/loss_functions.h"
#include "core/losses/score_arguments.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"

namespace lamina {
namespace {

Loss::Reduction reduction_named(const std::string& name) {
  if (name == "mean_with_sample_weight") return Loss::Reduction::mean_with_sample_weight;
  if (name == "none") return Loss::Reduction::none;
  return name == "sum" ? Loss::Reduction::sum : Loss::Reduction::mean;
}

template <class ClassOptions>
Loss built_in(const char* class_name, const ClassOptions& options,
              Tensor (*function)(const Tensor&, const Tensor&, const ClassOptions&), Loss::Traits traits = {},
              const char* default_name = nullptr) {
  traits.reduction = reduction_named(options.reduction);
  return {detail::describe_score("losses", class_name, options, default_name),
          [options, function](const Tensor& y_true, const Tensor& y_pred) { return function(y_true, y_pred, options); },
          traits};
}

Loss built_in(const char* class_name, const LossOptions& options, Tensor (*of_aligned)(const Tensor&, const Tensor&)) {
  const auto values = [of_aligned](const Tensor& y_true, const Tensor& y_pred) {
    const auto [targets, predictions] = detail::aligned(y_true, y_pred);
    return of_aligned(targets, predictions);
  };
  return {
      detail::describe_score("losses", class_name, options), values, {.reduction = reduction_named(options.reduction)}};
}

template <class Class, class ClassOptions = LossOptions>
void add_loss(Registry<Loss>& registry, const char* name, std::initializer_list<const char*> aliases = {}) {
  detail::add_score<Class, ClassOptions>(registry, name, aliases);
}

void add_built_ins(Registry<Loss>& registry) {
  add_loss<BinaryCrossentropy, CrossentropyOptions>(registry, "BinaryCrossentropy", {"bce", "BCE"});
  add_loss<BinaryFocalCrossentropy, BinaryFocalOptions>(registry, "BinaryFocalCrossentropy");
  add_loss<CTC>(registry, "CTC");
  add_loss<CategoricalCrossentropy, CrossentropyOptions>(registry, "CategoricalCrossentropy");
  add_loss<CategoricalFocalCrossentropy, CategoricalFocalOptions>(registry, "CategoricalFocalCrossentropy");
  add_loss<CategoricalGeneralizedCrossEntropy, GeneralizedCrossEntropyOptions>(registry,
                                                                               "CategoricalGeneralizedCrossEntropy");
  add_loss<CategoricalHinge>(registry, "CategoricalHinge");
  add_loss<Circle, CircleOptions>(registry, "Circle");
  add_loss<CosineSimilarity, CosineOptions>(registry, "CosineSimilarity");
  add_loss<Dice, DiceOptions>(registry, "Dice");
  add_loss<Hinge>(registry, "Hinge");
  add_loss<Huber, HuberOptions>(registry, "Huber", {"huber_loss"});
  add_loss<KLDivergence>(registry, "KLDivergence", {"kld", "KLD", "kullback_leibler_divergence"});
  add_loss<LogCosh>(registry, "LogCosh", {"logcosh"});
  add_loss<MeanAbsoluteError>(registry, "MeanAbsoluteError", {"mae", "MAE"});
  add_loss<MeanAbsolutePercentageError>(registry, "MeanAbsolutePercentageError", {"mape", "MAPE"});
  add_loss<MeanSquaredError>(registry, "MeanSquaredError", {"mse", "MSE"});
  add_loss<MeanSquaredLogarithmicError>(registry, "MeanSquaredLogarithmicError", {"msle", "MSLE"});
  add_loss<Poisson>(registry, "Poisson");
  add_loss<SparseCategoricalCrossentropy, SparseCrossentropyOptions>(registry, "SparseCategoricalCrossentropy");
  add_loss<SquaredHinge>(registry, "SquaredHinge");
  add_loss<Tversky, TverskyOptions>(registry, "Tversky");
}

}  // namespace

Registry<Loss>& loss_registry() {
  static Registry<Loss> registry("loss", add_built_ins);
  return registry;
}

Loss::Loss(const char* name) : Loss(from_config(name)) {}
Loss::Loss(Config description, Values values) : Loss(std::move(description), std::move(values), {}) {}
Loss::Loss(Config description, Values values, Traits traits)
    : description_(std::move(description)),
      values_(detail::score_function(description_, std::move(values))),
      traits_(traits) {}
Loss Loss::from_config(const Config& config) { return loss_registry().make(config); }

Tensor Loss::operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const {
  using detail::lined_up;
  using detail::total_of;
  using detail::weighted;
  const Tensor each = detail::values_to_weigh(values_, y_true, y_pred, sample_weight);
  const Tensor mask = weighted(lined_up(y_pred.mask(), each), lined_up(each.mask(), each));
  const Tensor weights = weighted(lined_up(sample_weight, each), mask);
  Tensor terms = weighted(each, weights);
  if (traits_.reduction == Reduction::none) return terms;
  if (traits_.reduction == Reduction::sum) return total_of(terms, y_pred);
  if (traits_.reduction == Reduction::mean_with_sample_weight && weights.defined())
    return detail::divide_or_zero(total_of(terms, y_pred), replica_mean(total_of(weights, y_pred)));
  return mask.defined() ? detail::divide_or_zero(ops::mean(terms), replica_mean(ops::mean(mask))) : ops::mean(terms);
}

MeanSquaredError::MeanSquaredError(const LossOptions& options)
    : Loss(built_in("MeanSquaredError", options, detail::squared_error)) {}
MeanAbsoluteError::MeanAbsoluteError(const LossOptions& options)
    : Loss(built_in("MeanAbsoluteError", options, detail::absolute_error)) {}
MeanAbsolutePercentageError::MeanAbsolutePercentageError(const LossOptions& options)
    : Loss(built_in("MeanAbsolutePercentageError", options, detail::percentage_error)) {}
MeanSquaredLogarithmicError::MeanSquaredLogarithmicError(const LossOptions& options)
    : Loss(built_in("MeanSquaredLogarithmicError", options, detail::squared_log_error)) {}
LogCosh::LogCosh(const LossOptions& options) : Loss(built_in("LogCosh", options, detail::log_cosh)) {}
Poisson::Poisson(const LossOptions& options) : Loss(built_in("Poisson", options, detail::poisson)) {}
KLDivergence::KLDivergence(const LossOptions& options)
    : Loss(built_in("KLDivergence", options, detail::kl_divergence)) {}
Hinge::Hinge(const LossOptions& options) : Loss(built_in("Hinge", options, detail::hinge)) {}
SquaredHinge::SquaredHinge(const LossOptions& options)
    : Loss(built_in("SquaredHinge", options, detail::squared_hinge)) {}
CategoricalHinge::CategoricalHinge(const LossOptions& options)
    : Loss(built_in("CategoricalHinge", options, detail::categorical_hinge)) {}
Huber::Huber(const HuberOptions& options) : Loss(built_in("Huber", options, detail::huber, {}, "huber_loss")) {}
CosineSimilarity::CosineSimilarity(const CosineOptions& options)
    : Loss(built_in("CosineSimilarity", options, detail::negative_cosine)) {}
Dice::Dice(const DiceOptions& options) : Loss(built_in("Dice", options, detail::dice)) {}
Tversky::Tversky(const TverskyOptions& options) : Loss(built_in("Tversky", options, detail::tversky)) {}
BinaryCrossentropy::BinaryCrossentropy(const CrossentropyOptions& options)
    : Loss(built_in("BinaryCrossentropy", options, detail::binary_crossentropy)) {}
BinaryFocalCrossentropy::BinaryFocalCrossentropy(const BinaryFocalOptions& options)
    : Loss(built_in("BinaryFocalCrossentropy", options, detail::binary_focal)) {}
CategoricalCrossentropy::CategoricalCrossentropy(const CrossentropyOptions& options)
    : Loss(built_in("CategoricalCrossentropy", options, detail::categorical_crossentropy)) {}
CategoricalFocalCrossentropy::CategoricalFocalCrossentropy(const CategoricalFocalOptions& options)
    : Loss(built_in("CategoricalFocalCrossentropy", options, detail::categorical_focal)) {}
SparseCategoricalCrossentropy::SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options)
    : Loss(built_in("SparseCategoricalCrossentropy", options, detail::sparse_crossentropy,
                    {.class_axis = options.axis, .ignore_class = options.ignore_class})) {}
CategoricalGeneralizedCrossEntropy::CategoricalGeneralizedCrossEntropy(const GeneralizedCrossEntropyOptions& options)
    : Loss(built_in("CategoricalGeneralizedCrossEntropy", options, detail::generalized_crossentropy,
                    {.class_axis = -1})) {}
Circle::Circle(const CircleOptions& options) : Loss(built_in("Circle", options, detail::circle)) {}
CTC::CTC(const LossOptions& options) : Loss(built_in("CTC", options, detail::ctc, {.class_axis = -1})) {}

}  // namespace lamina
