#pragma once

// Metrics that count true and false predictions over a whole pass. A mask leaves positions out.

#include <lamina/training/metrics.h>

namespace lamina::metrics {

struct CountOptions {
  LAMINA_OPTIONS(  //
      (std::vector<double>, thresholds, {}, between(0, 1),
       "A prediction above a threshold (0.5 if none is given) is positive; several give a result for each."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The number of positive targets that are predicted as positive.
struct TruePositives : Metric {
  explicit TruePositives(const CountOptions& options = {});
};
/// The number of negative targets that are predicted as negative.
struct TrueNegatives : Metric {
  explicit TrueNegatives(const CountOptions& options = {});
};
/// The number of negative targets that are predicted as positive.
struct FalsePositives : Metric {
  explicit FalsePositives(const CountOptions& options = {});
};
/// The number of positive targets that are predicted as negative.
struct FalseNegatives : Metric {
  explicit FalseNegatives(const CountOptions& options = {});
};

struct PrecisionRecallOptions {
  LAMINA_OPTIONS(  //
      (std::vector<double>, thresholds, {}, between(0, 1),
       "A prediction above a threshold (0.5 without top_k) is positive; several give a result for each."),
      (std::optional<int>, top_k, {}, positive, "Only each row's k largest predictions can be positive."),
      (std::optional<int>, class_id, {}, non_negative, "Scores only this column; null pools all columns."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The share of the positive predictions that are right.
struct Precision : Metric {
  explicit Precision(const PrecisionRecallOptions& options = {});
};
/// The share of the positive targets that are found.
struct Recall : Metric {
  explicit Recall(const PrecisionRecallOptions& options = {});
};

struct AtRecallOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, recall, {}, required, between(0, 1), "The recall that a threshold must reach."),
      (int, num_thresholds, 200, positive, "How many thresholds are tried, evenly spaced from 0 to 1."),
      (std::optional<int>, class_id, {}, non_negative, "Scores only this column; null pools all columns."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The best precision among the thresholds that reach the given `recall`.
struct PrecisionAtRecall : Metric {
  explicit PrecisionAtRecall(const AtRecallOptions& options);
};

struct AtPrecisionOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, precision, {}, required, between(0, 1), "The precision that a threshold must reach."),
      (int, num_thresholds, 200, positive, "How many thresholds are tried, evenly spaced from 0 to 1."),
      (std::optional<int>, class_id, {}, non_negative, "Scores only this column; null pools all columns."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The best recall among the thresholds that reach the given `precision`.
struct RecallAtPrecision : Metric {
  explicit RecallAtPrecision(const AtPrecisionOptions& options);
};

struct AtSpecificityOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, specificity, {}, required, between(0, 1),
       "The specificity (true negative rate) that a threshold must reach."),
      (int, num_thresholds, 200, positive, "How many thresholds are tried, evenly spaced from 0 to 1."),
      (std::optional<int>, class_id, {}, non_negative, "Scores only this column; null pools all columns."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The best sensitivity among the thresholds that reach the given `specificity`.
struct SensitivityAtSpecificity : Metric {
  explicit SensitivityAtSpecificity(const AtSpecificityOptions& options);
};

struct AtSensitivityOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, sensitivity, {}, required, between(0, 1),
       "The sensitivity (recall) that a threshold must reach."),
      (int, num_thresholds, 200, positive, "How many thresholds are tried, evenly spaced from 0 to 1."),
      (std::optional<int>, class_id, {}, non_negative, "Scores only this column; null pools all columns."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The best specificity among the thresholds that reach the given `sensitivity`.
struct SpecificityAtSensitivity : Metric {
  explicit SpecificityAtSensitivity(const AtSensitivityOptions& options);
};

struct AucOptions {
  LAMINA_OPTIONS(  //
      (int, num_thresholds, 200, between(2, 1 << 24), "How many evenly spaced thresholds trace the curve."),
      (std::string, curve, "ROC", one_of("ROC", "PR", "PRGAIN", "roc", "pr", "prgain"),
       "The curve whose area is taken: ROC, precision-recall, or precision-recall gain."),
      (std::string, summation_method, "interpolation", one_of("interpolation", "minoring", "majoring"),
       "The curve's height between two thresholds: interpolated, the lower end's or the higher end's."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."),
      (std::vector<double>, thresholds, {}, between(0, 1), "Thresholds to use instead of the evenly spaced ones."),
      (bool, multi_label, false, "Averages an area for each column instead of pooling all columns."),
      (std::optional<int>, num_labels, {}, positive, "The number of columns to expect, with multi_label."),
      (std::vector<double>, label_weights, {}, non_negative, "A weight for each column of the output."),
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."))
};
/// The area under the ROC curve or the precision-recall curve, approximated at a set of thresholds.
struct AUC : Metric {
  explicit AUC(const AucOptions& options = {});
};

struct F1Options {
  LAMINA_OPTIONS(  //
      (std::optional<std::string>, average, {}, one_of("micro", "macro", "weighted"),
       "Pools all counts (micro), or averages the classes equally (macro) or by size; null scores each class."),
      (std::optional<double>, threshold, {}, positive, between(0, 1),
       "A prediction above it is positive; null picks each row's largest, or cuts a single unit at 0.5."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The harmonic mean of precision and recall.
struct F1Score : Metric {
  explicit F1Score(const F1Options& options = {});
};

struct FBetaOptions {
  LAMINA_OPTIONS(  //
      (std::optional<std::string>, average, {}, one_of("micro", "macro", "weighted"),
       "Pools all counts (micro), or averages the classes equally (macro) or by size; null scores each class."),
      (double, beta, 1, positive, "How many times as much recall matters as precision."),
      (std::optional<double>, threshold, {}, positive, between(0, 1),
       "A prediction above it is positive; null picks each row's largest, or cuts a single unit at 0.5."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// A harmonic mean of precision and recall in which recall is `beta` times as important.
struct FBetaScore : Metric {
  explicit FBetaScore(const FBetaOptions& options = {});
};

// These metrics give the intersection over union, averaged over the classes that occur.

#define LAMINA_IOU_OPTIONS                                                                            \
  (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."), \
      (std::string, dtype, "int", one_of("int", "int32", "int64", "float32"),                         \
       "The type of the counts; an integer type rounds sample weights toward 0.")

struct IoUOptions {
  LAMINA_OPTIONS(  //
      (int, num_classes, {}, required, positive, "The number of classes that a label can name."),
      (Ints, target_class_ids, {}, required, non_negative, "The classes whose scores are averaged."),
      LAMINA_IOU_OPTIONS,  //
      (std::optional<int>, ignore_class, {}, "A label, such as one for padding, that is left out."),
      (bool, sparse_y_true, true, "Takes the targets as class numbers; false takes them as one-hot."),
      (bool, sparse_y_pred, true, "Takes the predictions as class numbers; false takes a score for each class."),
      (int, axis, -1, "The axis that holds the classes, where they are not given as numbers."))
};
/// The mean intersection over union of the classes in `target_class_ids`.
struct IoU : Metric {
  explicit IoU(const IoUOptions& options);
};

struct MeanIoUOptions {
  LAMINA_OPTIONS(                                                                                  //
      (int, num_classes, {}, required, positive, "The number of classes that a label can name."),  //
      LAMINA_IOU_OPTIONS,                                                                          //
      (std::optional<int>, ignore_class, {}, "A label, such as one for padding, that is left out."),
      (bool, sparse_y_true, true, "Takes the targets as class numbers; false takes them as one-hot."),
      (bool, sparse_y_pred, true, "Takes the predictions as class numbers; false takes a score for each class."),
      (int, axis, -1, "The axis that holds the classes, where they are not given as numbers."))
};
/// The mean intersection over union of all classes.
struct MeanIoU : Metric {
  explicit MeanIoU(const MeanIoUOptions& options);
};

struct OneHotIoUOptions {
  LAMINA_OPTIONS(  //
      (int, num_classes, {}, required, positive, "The number of classes that a label can name."),
      (Ints, target_class_ids, {}, required, non_negative, "The classes whose scores are averaged."),
      LAMINA_IOU_OPTIONS,  //
      (std::optional<int>, ignore_class, {}, "A label, such as one for padding, that is left out."),
      (bool, sparse_y_pred, false, "Takes the predictions as class numbers; false takes a score for each class."),
      (int, axis, -1, "The axis that holds the classes, where they are not given as numbers."))
};
/// IoU for one-hot targets.
struct OneHotIoU : Metric {
  explicit OneHotIoU(const OneHotIoUOptions& options);
};

struct OneHotMeanIoUOptions {
  LAMINA_OPTIONS(                                                                                  //
      (int, num_classes, {}, required, positive, "The number of classes that a label can name."),  //
      LAMINA_IOU_OPTIONS,                                                                          //
      (std::optional<int>, ignore_class, {}, "A label, such as one for padding, that is left out."),
      (bool, sparse_y_pred, false, "Takes the predictions as class numbers; false takes a score for each class."),
      (int, axis, -1, "The axis that holds the classes, where they are not given as numbers."))
};
/// MeanIoU for one-hot targets.
struct OneHotMeanIoU : Metric {
  explicit OneHotMeanIoU(const OneHotMeanIoUOptions& options);
};

struct BinaryIoUOptions {
  LAMINA_OPTIONS(  //
      (Ints, target_class_ids, (Ints{0, 1}), required, between(0, 1), "The classes whose scores are averaged."),
      (double, threshold, 0.5, "A prediction that reaches this value counts as class 1."),  //
      LAMINA_IOU_OPTIONS)
};
/// IoU for two classes, with predictions that are cut at `threshold`.
struct BinaryIoU : Metric {
  explicit BinaryIoU(const BinaryIoUOptions& options = {});
};

#undef LAMINA_IOU_OPTIONS

}  // namespace lamina::metrics
