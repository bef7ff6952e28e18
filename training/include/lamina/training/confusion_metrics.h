#pragma once

// Metrics that count true and false predictions over a whole pass. A mask leaves positions out.

#include <lamina/training/metrics.h>

namespace lamina::metrics {

// A prediction above a threshold is positive. The default is 0.5; several give a result for each.

struct CountOptions {
  LAMINA_OPTIONS((std::vector<double>, thresholds, {}, between(0, 1)), (std::string, name, {}))
};
struct TruePositives : Metric {
  explicit TruePositives(const CountOptions& options = {});
};
struct TrueNegatives : Metric {
  explicit TrueNegatives(const CountOptions& options = {});
};
struct FalsePositives : Metric {
  explicit FalsePositives(const CountOptions& options = {});
};
struct FalseNegatives : Metric {
  explicit FalseNegatives(const CountOptions& options = {});
};

struct PrecisionRecallOptions {
  LAMINA_OPTIONS((std::vector<double>, thresholds, {}, between(0, 1)), (std::optional<int>, top_k, {}, positive),
                 (std::optional<int>, class_id, {}, non_negative), (std::string, name, {}))
};
struct Precision : Metric {
  explicit Precision(const PrecisionRecallOptions& options = {});
};
struct Recall : Metric {
  explicit Recall(const PrecisionRecallOptions& options = {});
};

// The best value of one rate among the thresholds at which another is at least as high as given.

struct AtRecallOptions {
  LAMINA_OPTIONS((std::optional<double>, recall, {}, required, between(0, 1)), (int, num_thresholds, 200, positive),
                 (std::optional<int>, class_id, {}, non_negative), (std::string, name, {}))
};
struct PrecisionAtRecall : Metric {
  explicit PrecisionAtRecall(const AtRecallOptions& options);
};

struct AtPrecisionOptions {
  LAMINA_OPTIONS((std::optional<double>, precision, {}, required, between(0, 1)), (int, num_thresholds, 200, positive),
                 (std::optional<int>, class_id, {}, non_negative), (std::string, name, {}))
};
struct RecallAtPrecision : Metric {
  explicit RecallAtPrecision(const AtPrecisionOptions& options);
};

struct AtSpecificityOptions {
  LAMINA_OPTIONS((std::optional<double>, specificity, {}, required, between(0, 1)),
                 (int, num_thresholds, 200, positive), (std::optional<int>, class_id, {}, non_negative),
                 (std::string, name, {}))
};
struct SensitivityAtSpecificity : Metric {
  explicit SensitivityAtSpecificity(const AtSpecificityOptions& options);
};

struct AtSensitivityOptions {
  LAMINA_OPTIONS((std::optional<double>, sensitivity, {}, required, between(0, 1)),
                 (int, num_thresholds, 200, positive), (std::optional<int>, class_id, {}, non_negative),
                 (std::string, name, {}))
};
struct SpecificityAtSensitivity : Metric {
  explicit SpecificityAtSensitivity(const AtSensitivityOptions& options);
};

struct AucOptions {
  LAMINA_OPTIONS((int, num_thresholds, 200, between(2, 1 << 24)),
                 (std::string, curve, "ROC", one_of("ROC", "PR", "PRGAIN", "roc", "pr", "prgain")),
                 (std::string, summation_method, "interpolation", one_of("interpolation", "minoring", "majoring")),
                 (std::string, name, {}), (std::vector<double>, thresholds, {}, between(0, 1)),
                 (bool, multi_label, false), (std::optional<int>, num_labels, {}, positive),
                 (std::vector<double>, label_weights, {}, non_negative), (bool, from_logits, false))
};
struct AUC : Metric {
  explicit AUC(const AucOptions& options = {});
};

// Without `average`, a score for each class. Without `threshold`, a row's largest prediction is the positive one,
// and a single unit is cut at 0.5.

struct F1Options {
  LAMINA_OPTIONS((std::optional<std::string>, average, {}, one_of("micro", "macro", "weighted")),
                 (std::optional<double>, threshold, {}, positive, between(0, 1)), (std::string, name, {}))
};
struct F1Score : Metric {
  explicit F1Score(const F1Options& options = {});
};

struct FBetaOptions {
  LAMINA_OPTIONS((std::optional<std::string>, average, {}, one_of("micro", "macro", "weighted")),
                 (double, beta, 1, positive), (std::optional<double>, threshold, {}, positive, between(0, 1)),
                 (std::string, name, {}))
};
struct FBetaScore : Metric {
  explicit FBetaScore(const FBetaOptions& options = {});
};

// Intersection over union, averaged over the classes that occur. An integer `dtype` rounds the sample weights towards
// 0.

#define LAMINA_IOU_OPTIONS \
  (std::string, name, {}), (std::string, dtype, "int", one_of("int", "int32", "int64", "float32"))

struct IoUOptions {
  LAMINA_OPTIONS((int, num_classes, {}, required, positive), (Ints, target_class_ids, {}, required, non_negative),
                 LAMINA_IOU_OPTIONS, (std::optional<int>, ignore_class, {}), (bool, sparse_y_true, true),
                 (bool, sparse_y_pred, true), (int, axis, -1))
};
struct IoU : Metric {
  explicit IoU(const IoUOptions& options);
};

struct MeanIoUOptions {
  LAMINA_OPTIONS((int, num_classes, {}, required, positive), LAMINA_IOU_OPTIONS, (std::optional<int>, ignore_class, {}),
                 (bool, sparse_y_true, true), (bool, sparse_y_pred, true), (int, axis, -1))
};
struct MeanIoU : Metric {
  explicit MeanIoU(const MeanIoUOptions& options);
};

struct OneHotIoUOptions {
  LAMINA_OPTIONS((int, num_classes, {}, required, positive), (Ints, target_class_ids, {}, required, non_negative),
                 LAMINA_IOU_OPTIONS, (std::optional<int>, ignore_class, {}), (bool, sparse_y_pred, false),
                 (int, axis, -1))
};
struct OneHotIoU : Metric {
  explicit OneHotIoU(const OneHotIoUOptions& options);
};

struct OneHotMeanIoUOptions {
  LAMINA_OPTIONS((int, num_classes, {}, required, positive), LAMINA_IOU_OPTIONS, (std::optional<int>, ignore_class, {}),
                 (bool, sparse_y_pred, false), (int, axis, -1))
};
struct OneHotMeanIoU : Metric {
  explicit OneHotMeanIoU(const OneHotMeanIoUOptions& options);
};

struct BinaryIoUOptions {
  LAMINA_OPTIONS((Ints, target_class_ids, (Ints{0, 1}), required, between(0, 1)), (double, threshold, 0.5),
                 LAMINA_IOU_OPTIONS)
};
struct BinaryIoU : Metric {
  explicit BinaryIoU(const BinaryIoUOptions& options = {});
};

#undef LAMINA_IOU_OPTIONS

}  // namespace lamina::metrics
