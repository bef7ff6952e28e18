#pragma once

#include <lamina/graph/ops.h>
#include <lamina/graph/options.h>
#include <lamina/graph/registry.h>

#include <functional>

namespace lamina {

/// Scores predictions against targets.
class Loss {
 public:
  /// One value for each sample, or for each step of a sample. A mask on them leaves some out.
  using Values = std::function<Tensor(const Tensor& y_true, const Tensor& y_pred)>;
  /// `mean` divides the weighted sum by the number of values that no mask leaves out.
  enum class Reduction : uint8_t { mean, mean_with_sample_weight, sum, none };
  struct Traits {
    Reduction reduction = Reduction::mean;
    /// Set if the targets are class numbers: the predictions' axis that holds the classes.
    std::optional<int> class_axis = {};
    /// A target that is allowed besides the classes.
    std::optional<int> ignore_class = {};
  };

  /// By Keras's name: "mse", "sparse_categorical_crossentropy", …
  Loss(const char* name);
  /// Your own. `description` is what a saved model holds; add its class to `loss_registry` to load that.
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

/// LAMINA_OPTIONS, with the two that every loss has.
#define LAMINA_LOSS_OPTIONS(...)                                                                                   \
  LAMINA_OPTIONS(                                                                                                  \
      __VA_ARGS__ __VA_OPT__(, )(std::string, reduction, "sum_over_batch_size",                                    \
                                 one_of("sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none")), \
      (std::string, name, {}))

struct LossOptions {
  LAMINA_LOSS_OPTIONS()
  static Config unsupported();
};
struct MeanSquaredError : Loss {
  explicit MeanSquaredError(const LossOptions& options = {});
};
struct MeanAbsoluteError : Loss {
  explicit MeanAbsoluteError(const LossOptions& options = {});
};

// A cross-entropy that follows a softmax or a sigmoid is computed from that one's input, as in Keras.

struct CrossentropyOptions {
  LAMINA_LOSS_OPTIONS((bool, from_logits, false), (double, label_smoothing, 0, between(0, 1)), (int, axis, -1))
  static Config unsupported();
};
struct BinaryCrossentropy : Loss {
  explicit BinaryCrossentropy(const CrossentropyOptions& options = {});
};
struct CategoricalCrossentropy : Loss {
  explicit CategoricalCrossentropy(const CrossentropyOptions& options = {});
};

struct SparseCrossentropyOptions {
  LAMINA_LOSS_OPTIONS((bool, from_logits, false), (int, axis, -1))
  static Config unsupported();
};
struct SparseCategoricalCrossentropy : Loss {
  explicit SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options = {});
};

}  // namespace lamina
