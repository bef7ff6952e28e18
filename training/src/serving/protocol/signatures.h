#pragma once

// What the server answers. The signature "serving_default" gives the model's outputs, and "labels" the classes too.

#include "serving/model/request_encoder.h"

namespace lamina::detail {

inline constexpr auto served_version = "1";

struct AnswerForm {
  /// With "outputs", which has a list for each output, in the place of "predictions", which has an item for each row.
  bool is_columnar = false;
  bool has_labels = false;
};

class Signatures {
 public:
  explicit Signatures(const Model& model);

  /// Whether this signature has labels. Refuses one that the model lacks.
  bool has_labels(std::string_view signature) const;
  std::string answer(const ServedRows& outputs, const EncodedRequest& request, const AnswerForm& form) const;
  std::string metadata(const std::string& model_name, const std::vector<RequestField>& inputs) const;

 private:
  Model model_;
  std::vector<RequestField> outputs_, labels_;
  /// The output that each of `labels_` comes from.
  std::vector<size_t> labelled_outputs_;
};

}  // namespace lamina::detail
