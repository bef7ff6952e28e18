#include "serving/protocol/signatures.h"

#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/text.h>
#include <lamina/training/sources.h>

#include <algorithm>
#include <cstring>

#include "core/model/output_kinds.h"
#include "core/model/provenance.h"
#include "data/model_data.h"
#include "serving/model/json_arrays.h"

namespace lamina::detail {
namespace {

constexpr std::string_view default_signature = "serving_default", labels_signature = "labels";

const char* protocol_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return "DT_FLOAT";
    case DType::float64: return "DT_DOUBLE";
    case DType::int32: return "DT_INT32";
    case DType::int64: return "DT_INT64";
    case DType::boolean: return "DT_BOOL";
    case DType::uint8: return "DT_UINT8";
    case DType::int8: return "DT_INT8";
    case DType::float16: return "DT_HALF";
    case DType::bfloat16: return "DT_BFLOAT16";
  }
  return "DT_INVALID";
}

/// A map of TensorInfo messages. Their JSON has 64-bit integers as texts.
Config tensor_infos(const std::vector<RequestField>& fields) {
  Config infos = Config::map();
  for (const RequestField& field : fields) {
    Config lengths = Config::list();
    for (const Dim length : field.spec.shape)
      lengths.push_back(Config::map({{"size", length.known() ? to_text(length) : "-1"}, {"name", ""}}));
    infos.set(field.name, Config::map({{"dtype", field.is_text ? "DT_STRING" : protocol_type(field.spec.dtype)},
                                       {"tensor_shape", Config::map({{"dim", lengths}, {"unknown_rank", false}})},
                                       {"name", field.name + ":0"}}));
  }
  return infos;
}

/// What the outputs' numbers stand for.
Config targets_description(const Encoding& encoding) {
  Config targets = Config::list();
  for (const ColumnEncoding& column : encoding.targets) {
    Config target = Config::map({{"name", column.name}});
    if (column.is_category()) target.set("classes", Config::list({column.categories.begin(), column.categories.end()}));
    if (const std::optional<WindowOptions>& window = encoding.source.window)
      target.set("horizons", Config::list({window->horizon.begin(), window->horizon.end()}));
    targets.push_back(std::move(target));
  }
  return targets;
}

Tensor stacked_output(const ServedRows& rows, size_t output) {
  Spec spec = rows[0][output].spec();
  const size_t bytes = spec.bytes();
  spec.shape[0] = rows.size();
  Tensor all = allocate_tensor(spec);
  for (size_t row = 0; row < rows.size(); ++row)
    std::memcpy(bytes_of(all) + row * bytes, bytes_of(rows[row][output]), bytes);
  return all;
}

template <class Append>
void append_each(std::string& json, std::string_view brackets, size_t count, const Append& append) {
  json += brackets[0];
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) json += ", ";
    append(i);
  }
  json += brackets[1];
}

}  // namespace

Signatures::Signatures(const Model& model) : model_(model) {
  const Encoding encoding = encoding_of(model).value_or(Encoding());
  const std::vector<std::string> names = model.output_names();
  const auto free_name = [&](std::string name) {
    while (std::ranges::count(outputs_, name, &RequestField::name) > 0) name += "_";
    return name;
  };
  for (size_t i = 0; i < names.size(); ++i) {
    Spec spec = without_symbols(model.outputs()[i].spec());
    spec.shape[0] = unknown;
    outputs_.push_back({free_name(names[i]), spec});
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Shape& shape = outputs_[i].spec.shape;
    const bool has_one_choice =
        (shape.rank() == 1 || (shape.rank() == 2 && shape[1].known())) && encoding.horizons() == 1;
    if (!has_one_choice || !predicts_classes(model, i)) continue;
    // The first call traces the model, which requests then need not do.
    threshold_of(model, i);
    labels_.push_back({free_name(names.size() == 1 ? "label" : outputs_[i].name + "_label"), {{unknown}}, true});
    labelled_outputs_.push_back(i);
  }
}

bool Signatures::has_labels(std::string_view signature) const {
  if (signature.empty() || signature == default_signature) return false;
  require(signature == labels_signature, "there is no signature {}. The model has '{}'{}.", io::excerpt(signature),
          default_signature, labels_.empty() ? "" : format_text(" and '{}'", labels_signature));
  require(!labels_.empty(), "the model does not predict one class for each row, so it has no signature '{}'.",
          labels_signature);
  return true;
}

std::string Signatures::answer(const ServedRows& outputs, const EncodedRequest& request, const AnswerForm& form) const {
  std::vector<std::string> keys;
  for (const RequestField& output : outputs_) keys.push_back(json_string(output.name) + ": ");
  std::vector<std::vector<std::string>> labels;
  for (size_t i = 0; form.has_labels && i < labels_.size(); ++i) {
    keys.push_back(json_string(labels_[i].name) + ": ");
    labels.push_back(labels_of(model_, stacked_output(outputs, labelled_outputs_[i]), labelled_outputs_[i]));
  }

  std::string json = form.is_columnar ? R"({"outputs": )" : R"({"predictions": )";
  const auto append_value = [&](size_t row, size_t key) {
    if (key < outputs_.size()) return append_row_as_json(json, outputs[row][key]);
    json += json_string(labels[key - outputs_.size()][row]);
  };
  // One output goes without its name.
  const auto append_by_key = [&](const auto& append) {
    if (keys.size() == 1) return append(0);
    append_each(json, "{}", keys.size(), [&](size_t key) {
      json += keys[key];
      append(key);
    });
  };
  if (form.is_columnar) {
    append_by_key(
        [&](size_t key) { append_each(json, "[]", outputs.size(), [&](size_t row) { append_value(row, key); }); });
  } else {
    append_each(json, "[]", outputs.size(),
                [&](size_t row) { append_by_key([&](size_t key) { append_value(row, key); }); });
  }
  if (!request.windows.empty()) {
    json += R"(, "windows": )";
    append_each(json, "[]", request.windows.size(), [&](size_t i) { json += request.windows[i]; });
  }
  if (!request.notes.empty()) {
    constexpr size_t most_warnings = 10;
    json += R"(, "warnings": )";
    append_each(json, "[]", std::min(request.notes.size(), most_warnings),
                [&](size_t i) { json += json_string(request.notes[i]); });
  }
  json += "}\n";
  return json;
}

std::string Signatures::metadata(const std::string& model_name, const std::vector<RequestField>& inputs) const {
  const auto signature_with = [&](const std::vector<RequestField>& outputs) {
    return Config::map({{"inputs", tensor_infos(inputs)},
                        {"outputs", tensor_infos(outputs)},
                        {"method_name", "tensorflow/serving/predict"}});
  };
  Config signatures = Config::map({{std::string(default_signature), signature_with(outputs_)}});
  std::vector<RequestField> with_labels = outputs_;
  with_labels.insert(with_labels.end(), labels_.begin(), labels_.end());
  if (!labels_.empty()) signatures.set(std::string(labels_signature), signature_with(with_labels));
  const Config spec = Config::map({{"name", model_name}, {"signature_name", ""}, {"version", served_version}});
  const Config facts = Config::map({{"signature_def", Config::map({{"signature_def", signatures}})},
                                    {"targets", targets_description(encoding_of(model_).value_or(Encoding()))}});
  return io::to_json(Config::map({{"model_spec", spec}, {"metadata", facts}})) + "\n";
}

}  // namespace lamina::detail
