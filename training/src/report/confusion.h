#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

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

  std::string name_of(int label) const {
    return std::ssize(class_names) == classes ? class_names[label] : std::to_string(label);
  }
};

/// `rows` says what was counted: "the 200 validation rows".
std::string confusion_html(const Confusion& confusion, const std::string& rows);

}  // namespace lamina::detail
