#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace lamina {
class Model;
struct Data;
}  // namespace lamina

namespace lamina::detail {

/// What one output of a classifier took each class for.
struct Confusion {
  std::string output;
  int classes = 0;
  /// One for each class, or none.
  std::vector<std::string> class_names = {};
  /// By true class and predicted class, where that is not 0.
  std::map<std::pair<int, int>, int64_t> counts = {};
  /// The number of cases whose prediction holds NaN.
  int64_t unpredicted = 0;
  /// Whether each row has many labels, as a sequence or a picture may.
  bool is_by_position = false;
};

/// Hands each batch of checked data to its argument, until that returns false.
using BatchWalk = std::function<void(const std::function<bool(const Data&)>&)>;

/// For each output that is a classifier of these batches.
/// The model's variables end as they were, also if inference writes to them.
std::vector<Confusion> count_confusions(const Model& model, const BatchWalk& for_each_batch);

/// `rows` says what was counted: "the 200 validation rows".
std::string confusion_html(const Confusion& confusion, const std::string& rows);

}  // namespace lamina::detail
