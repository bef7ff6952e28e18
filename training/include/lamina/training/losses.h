#pragma once

#include <lamina/graph/ops.h>
#include <lamina/graph/options.h>
#include <lamina/graph/registry.h>

#include <functional>

namespace lamina {

class Loss;

/// A lambda or function of `(y_true, y_pred)`.
template <class Function>
concept ScoreFunction = !std::is_same_v<Function, Loss> && !std::is_base_of_v<Loss, Function> &&
                        std::is_invocable_r_v<Tensor, Function&, const Tensor&, const Tensor&>;

/// Scores predictions against targets.
class Loss {
 public:
  /// Gives one value for each sample, or for each step of a sample. A mask on them leaves some out.
  using Values = std::function<Tensor(const Tensor& y_true, const Tensor& y_pred)>;
  /// `mean` divides the weighted sum by the number of values that no mask leaves out.
  enum class Reduction : uint8_t { mean, mean_with_sample_weight, sum, none };
  struct Traits {
    Reduction reduction = Reduction::mean;
    /// The predictions' axis that holds the classes; set only if the targets are class numbers.
    std::optional<int> class_axis = {};
    /// A target that is allowed besides the classes.
    std::optional<int> ignore_class = {};
  };

  /// Makes the loss of this Keras name: "mse", "sparse_categorical_crossentropy", …
  Loss(const char* name);
  /// Makes a loss of a lambda that gives `Values`. A saved model cannot hold code, so it is saved as not compiled.
  template <ScoreFunction Function>
  Loss(Function function) : Loss(Config(), Values(std::move(function))) {}
  /// Makes your own loss. `description` is what a saved model holds; add its class to `loss_registry` to load that.
  Loss(Config description, Values values);
  Loss(Config description, Values values, Traits traits);
  static Loss from_config(const Config& config);

  /// The values, weighed by `sample_weight` and by the mask of `y_pred`, and reduced.
  Tensor operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const;
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const { return values_(y_true, y_pred); }
  const Traits& traits() const { return traits_; }
  const Config& config() const { return description_; }

 private:
  Config description_;
  Values values_;
  Traits traits_;
};

Registry<Loss>& loss_registry();

#define LAMINA_REDUCTION_OPTION                                                     \
  (std::string, reduction, "sum_over_batch_size",                                   \
   one_of("sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none"), \
   "How the samples' losses become one: their mean, their sum divided by the weights', their sum, or not at all.")
/// LAMINA_OPTIONS, with the two options that every loss has.
#define LAMINA_LOSS_OPTIONS(...)                                     \
  LAMINA_OPTIONS(__VA_ARGS__ __VA_OPT__(, ) LAMINA_REDUCTION_OPTION, \
                 (std::string, name, {}, "The name that saved models store for the loss."))

struct LossOptions {
  LAMINA_LOSS_OPTIONS()
};
/// The mean of (y_true - y_pred)².
struct MeanSquaredError : Loss {
  explicit MeanSquaredError(const LossOptions& options = {});
};
/// The mean of |y_true - y_pred|.
struct MeanAbsoluteError : Loss {
  explicit MeanAbsoluteError(const LossOptions& options = {});
};
/// The mean of 100 * |y_true - y_pred| / |y_true|.
struct MeanAbsolutePercentageError : Loss {
  explicit MeanAbsolutePercentageError(const LossOptions& options = {});
};
/// The mean of (log(1 + y_true) - log(1 + y_pred))².
struct MeanSquaredLogarithmicError : Loss {
  explicit MeanSquaredLogarithmicError(const LossOptions& options = {});
};
/// The mean of log(cosh(y_pred - y_true)), which is quadratic for small errors and linear for large ones.
struct LogCosh : Loss {
  explicit LogCosh(const LossOptions& options = {});
};
/// The mean of y_pred - y_true * log(y_pred), for targets that are counts.
struct Poisson : Loss {
  explicit Poisson(const LossOptions& options = {});
};
/// The Kullback-Leibler divergence: the sum of y_true * log(y_true / y_pred).
struct KLDivergence : Loss {
  explicit KLDivergence(const LossOptions& options = {});
};
/// The mean of max(1 - y_true * y_pred, 0), for targets that are -1 and 1, or 0 and 1.
struct Hinge : Loss {
  explicit Hinge(const LossOptions& options = {});
};
/// The mean of max(1 - y_true * y_pred, 0)², for targets that are -1 and 1, or 0 and 1.
struct SquaredHinge : Loss {
  explicit SquaredHinge(const LossOptions& options = {});
};
/// The hinge loss of the true class's lead over the best other class, for one-hot targets.
struct CategoricalHinge : Loss {
  explicit CategoricalHinge(const LossOptions& options = {});
};
/// Connectionist temporal classification of logits (batch, time, classes). Class 0 is the blank, and pads the labels.
struct CTC : Loss {
  explicit CTC(const LossOptions& options = {});
};

struct HuberOptions {
  LAMINA_LOSS_OPTIONS((double, delta, 1, positive, "The error at which the loss turns from quadratic to linear."))
};
/// A loss that is quadratic for errors up to `delta` and linear beyond, so outliers count less.
struct Huber : Loss {
  explicit Huber(const HuberOptions& options = {});
};

struct CosineOptions {
  LAMINA_LOSS_OPTIONS((int, axis, -1, "The axis along which the vectors lie."))
};
/// The negated cosine: from -1, for vectors of one direction, to 1.
struct CosineSimilarity : Loss {
  explicit CosineSimilarity(const CosineOptions& options = {});
};

struct DiceOptions {
  LAMINA_OPTIONS(               //
      LAMINA_REDUCTION_OPTION,  //
      (std::string, name, {}, "The name that saved models store for the loss."),
      (IntList, axis, {}, "The axes to sum the overlap over; without any, the whole batch gives one value."))
};
/// 1 minus the Dice coefficient, which measures the overlap of a predicted and a true mask.
struct Dice : Loss {
  explicit Dice(const DiceOptions& options = {});
};

struct TverskyOptions {
  LAMINA_OPTIONS(  //
      (double, alpha, 0.5, "The weight of false negatives: what the prediction misses."),
      (double, beta, 0.5, "The weight of false positives: what the prediction finds wrongly."),  //
      LAMINA_REDUCTION_OPTION,                                                                   //
      (std::string, name, {}, "The name that saved models store for the loss."),
      (IntList, axis, {}, "The axes to sum the overlap over; without any, the whole batch gives one value."))
};
/// A Dice loss that weighs false positives by `alpha`, and false negatives by `beta`.
struct Tversky : Loss {
  explicit Tversky(const TverskyOptions& options = {});
};

struct CircleOptions {
  LAMINA_LOSS_OPTIONS(  //
      (double, gamma, 80, "Scales the similarities; larger values stress the hardest pairs."),
      (double, margin, 0.4, "The slack in cosine distance that pairs are allowed from their ideal."),
      (bool, remove_diagonal, true, "Leaves out the pair that each row forms with itself."))
};
/// Draws the embeddings of rows with the same label together. They should have length 1.
struct Circle : Loss {
  explicit Circle(const CircleOptions& options = {});
};

// A cross-entropy that follows a softmax or a sigmoid is computed from that one's input, as in Keras.

struct CrossentropyOptions {
  LAMINA_LOSS_OPTIONS(  //
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."),
      (double, label_smoothing, 0, between(0, 1), "The share of each target that is spread evenly over all classes."),
      (int, axis, -1, "The axis that holds the classes, or the binary labels."))
};
/// The cross-entropy for targets of 0 or 1, with one probability or logit for each.
struct BinaryCrossentropy : Loss {
  explicit BinaryCrossentropy(const CrossentropyOptions& options = {});
};
/// The cross-entropy for one-hot targets, with a probability or logit for each class.
struct CategoricalCrossentropy : Loss {
  explicit CategoricalCrossentropy(const CrossentropyOptions& options = {});
};

struct SparseCrossentropyOptions {
  LAMINA_OPTIONS(  //
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."),
      (std::optional<int>, ignore_class, {}, "A label, such as one for padding, that is left out."),
      LAMINA_REDUCTION_OPTION,  //
      (int, axis, -1, "The axis that holds the classes."),
      (std::string, name, {}, "The name that saved models store for the loss."))
};
/// The cross-entropy for targets that are class numbers, with a probability or logit for each class.
struct SparseCategoricalCrossentropy : Loss {
  explicit SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options = {});
};

struct BinaryFocalOptions {
  LAMINA_LOSS_OPTIONS(  //
      (bool, apply_class_balancing, false, "Weighs class 1 by alpha, and class 0 by 1 - alpha."),
      (double, alpha, 0.25, "The weight of class 1, with apply_class_balancing."),
      (double, gamma, 2, "Larger values make easy samples count less; 0 gives them their full weight."),
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."),
      (double, label_smoothing, 0, between(0, 1), "The share of each target that is spread evenly over all classes."),
      (int, axis, -1, "The axis over which a sample's losses are averaged."))
};
/// A binary cross-entropy in which the samples that are already predicted well count less.
struct BinaryFocalCrossentropy : Loss {
  explicit BinaryFocalCrossentropy(const BinaryFocalOptions& options = {});
};

struct CategoricalFocalOptions {
  LAMINA_LOSS_OPTIONS(  //
      (std::vector<double>, alpha, {0.25}, required, "The classes' weights: one for all, or one for each."),
      (double, gamma, 2, "Larger values make easy samples count less; 0 gives them their full weight."),
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."),
      (double, label_smoothing, 0, between(0, 1), "The share of each target that is spread evenly over all classes."),
      (int, axis, -1, "The axis that holds the classes."))
};
/// A categorical cross-entropy in which the samples that are already predicted well count less.
struct CategoricalFocalCrossentropy : Loss {
  explicit CategoricalFocalCrossentropy(const CategoricalFocalOptions& options = {});
};

struct GeneralizedCrossEntropyOptions {
  LAMINA_LOSS_OPTIONS((double, q, 0.5, positive, fraction,
                       "Near 0 the loss acts like cross-entropy; near 1 it tolerates wrong labels."))
};
/// A cross-entropy that tolerates wrong labels. It takes class numbers and probabilities.
struct CategoricalGeneralizedCrossEntropy : Loss {
  explicit CategoricalGeneralizedCrossEntropy(const GeneralizedCrossEntropyOptions& options = {});
};

}  // namespace lamina
