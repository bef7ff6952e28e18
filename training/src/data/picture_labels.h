#pragma once

// Several labels for a row, which are a target of 0 and 1 each.

#include "data/table_file.h"

namespace lamina::detail {

/// Reads the labels that are no numbers already: a column such as "cat;dog", or several columns of yes and no.
class LabelColumns {
 public:
  /// Nothing if the source's targets are ordinary ones. For learning, it gives `encoding` a target for each label.
  static std::optional<LabelColumns> of(const io::Table& table, Encoding& encoding, Purpose purpose,
                                        std::vector<std::string>& notes);
  /// Whether the targets of a complete encoding are such labels.
  static bool are_in(const io::Table& table, Encoding encoding) {
    std::vector<std::string> notes;
    return of(table, encoding, Purpose::scoring, notes).has_value();
  }

  bool lacks_target(int64_t row) const { return lacks_target_[row]; }
  /// An array (rows, 1) for each label.
  Tensors targets(const Ints& rows) const;

 private:
  void read_lists(const io::Table& table, Encoding& encoding, Purpose purpose);
  bool read_answers(const io::Table& table, const Encoding& encoding, const Names& columns);

  size_t labels_ = 0;
  /// The numbers of each row's labels.
  std::vector<std::vector<int32_t>> rows_;
  std::vector<bool> lacks_target_;
};

/// Whether each unit of the model's one output says whether a label applies.
bool predicts_labels(const Model& model);
/// The labels of each row, with the training data's separator between them, or else with ";".
std::vector<std::string> joined_labels(const Model& model, const Tensor& predictions);
/// The labels in the form of the training table: one column of lists, or a column of 0 and 1 for each.
std::vector<io::TextColumn> label_columns(const Model& model, const Tensor& predictions);

}  // namespace lamina::detail
