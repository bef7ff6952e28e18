#pragma once

// From a request's instances and files to rows of a model's inputs.

#include "serving/model/batcher.h"
#include "serving/model/request_fields.h"
#include "serving/model/served_table.h"
#include "serving/model/served_text.h"

namespace lamina::detail {

struct EncodedRequest {
  ServedRows rows;
  std::vector<std::string> notes;
  /// For a series' file, each window's group and the time of its newest row, as a JSON object.
  std::vector<std::string> windows;
};

enum class RawContent : uint8_t { table, picture, text };

/// Any number of threads may use it.
class RequestEncoder {
 public:
  explicit RequestEncoder(const Model& model);

  const std::vector<RequestField>& fields() const { return fields_.all(); }
  /// Whether one such file gives all of the model's inputs.
  bool takes(RawContent content) const;

  void add_instances(const JsonInstances& instances, Allowance& allowance, EncodedRequest& request) const;
  void add_file(RawContent content, std::string_view bytes, Allowance& allowance, EncodedRequest& request) const;

 private:
  /// An input other than that of a table's features.
  struct Slot {
    size_t field = 0;
    /// The next field is the second text of a pair.
    bool is_pair = false;
    std::optional<ServedText> text = {};
    std::optional<Encoding> picture = {};
    /// The model was trained on files of pictures, so the range of its pixels is known.
    bool is_trained_picture = false;
  };

  bool has_features() const { return table_.has_value(); }
  void add_slot(const Model& model, size_t input);
  Tensor row_for(size_t input, const FieldValues& values, bool are_cells, Allowance& allowance) const;
  Tensor text_row(const ServedText& reader, Allowance& allowance, std::string_view text,
                  std::optional<std::string_view> second = {}) const;
  Tensor picture_row(const Encoding& encoding, std::string_view bytes, Allowance& allowance) const;
  std::vector<FieldValues> series_rows(const JsonInstance& instance, Allowance& allowance) const;
  void add_table(std::string_view bytes, Allowance& allowance, EncodedRequest& request) const;
  /// In the input's own type and shape.
  Tensor fitted(const Tensor& row, size_t input) const;

  Specs inputs_;
  bool needs_exact_ids_;
  Encoding encoding_;
  RequestFields fields_;
  std::vector<Slot> slots_;
  std::optional<ServedTable> table_;
  size_t first_feature_ = 0;
  /// A picture or a long text takes much memory while it is encoded, so only a few threads do that at a time.
  mutable Turnstile decoders_;
};

}  // namespace lamina::detail
