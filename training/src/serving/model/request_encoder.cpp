#include "serving/model/request_encoder.h"

#include <lamina/graph/device.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>

#include "core/datasets/series_windows.h"
#include "core/model/pixel_scale.h"
#include "core/model/provenance.h"
#include "data/model_data.h"
#include "data/picture_reading.h"
#include "data/picture_rows.h"
#include "data/picture_table.h"
#include "data/table_file.h"
#include "data/text_inputs.h"
#include "serving/model/json_arrays.h"

namespace lamina::detail {
namespace {

/// It is above what phones and most cameras give.
constexpr int64_t most_served_pixels = 64'000'000;

/// How a model that was not trained on files of pictures would read them, if this input can be one.
std::optional<Encoding> picture_encoding_for(const Model& model, const Shape& shape) {
  if (shape.rank() != 4 || !shape[1].known() || !shape[2].known() || (shape[3] != 1 && shape[3] != 3)) return {};
  Encoding encoding;
  encoding.has_pictures = true;
  encoding.pictures_as_shown = sees_pictures_as_shown(model);
  encoding.source.size = {static_cast<int>(shape[1]), static_cast<int>(shape[2])};
  encoding.source.color = shape[3] == 1 ? "gray" : "rgb";
  return encoding;
}

/// Whether a JSON number cannot give the column's values.
bool needs_text(const ColumnEncoding& column) {
  return column.kind != "number" || column.spelling.unit == "%" || column.spelling.unit == "h:mm";
}

/// A table's cell may also be a number or null.
std::string text_in(const io::JsonValue& value, bool is_cell) {
  // Keras gives an input of text a last axis of length 1.
  if (value.is_list() && value.size == 1) return text_in(*value.first(), is_cell);
  if (is_base64_object(value)) return io::decoded_text(bytes_in_base64_object(value));
  if (!is_cell && !value.is_text()) refuse("expected a text, got {}.", value.description());
  return plain_cell(value);
}

/// Clients of other servers often scale pixels to within ±1, or standardize them as for ImageNet, which stays below 3.
bool seems_scaled(const Tensor& pixels) {
  const Tensor floats = converted(pixels, DType::float32);
  const std::span<const float> values = floats.values<float>();
  return std::ranges::all_of(values, [](float value) { return value < 3; }) &&
         std::ranges::any_of(values, [](float value) { return value != std::trunc(value); });
}

template <class Action>
void for_instance(size_t index, const Action& action) {
  try {
    action();
  } catch (Error& error) {
    error.add_context(format_text("instance {}: ", index + 1));
    throw;
  }
}

std::vector<std::string> described(const SeriesWindows& windows) {
  std::vector<std::string> descriptions;
  for (size_t window = 0; window < windows.last.size(); ++window) {
    Config cells = Config::map();
    for (size_t i = 0; i < windows.group_names.size(); ++i)
      cells.set(windows.group_names[i], windows.series[windows.series_of[window]].group[i]);
    if (!windows.times.empty()) cells.set(windows.time_name, windows.times[windows.last[window]]);
    descriptions.push_back(io::to_json(cells));
  }
  return descriptions;
}

}  // namespace

RequestEncoder::RequestEncoder(const Model& model)
    : needs_exact_ids_(looks_up_ids(model)),
      encoding_(encoding_of(model).value_or(Encoding())),
      decoders_(std::clamp(thread_count(), 2, 8)) {
  for (const Tensor& input : model.inputs()) inputs_.push_back(without_symbols(input.spec()));
  const bool has_table = !encoding_.features.empty();
  if (has_table) build_for(model, encoding_);
  if (encoding_.has_pictures) require_unscaled_pixels(model, PixelSource::pictures);
  if (encoding_.texts.empty() && inputs_.size() == 1 && takes_text(model, 0)) encoding_.texts = "text";
  fields_.are_columns = has_table || !encoding_.source.text.empty() || !encoding_.source.image.empty();
  for (size_t input = 0; input + (has_table ? 1 : 0) < inputs_.size(); ++input) add_slot(model, input);
  first_feature_ = fields().size();
  if (has_table) {
    const ServedTable& table = table_.emplace(model, encoding_);
    const Spec spec = {Shape(table.is_series() ? 2 : 1, unknown), DType::float64};
    for (size_t i = 0; i < table.columns().size(); ++i)
      fields_.add({table.columns()[i].name, spec, needs_text(table.columns()[i]), i >= table.feature_count()});
  }
  fields_.takes_unnamed = inputs_.size() == 1 && encoding_.features.size() <= 1;
}

void RequestEncoder::add_slot(const Model& model, size_t input) {
  Slot& slot = slots_.emplace_back();
  slot.field = fields().size();
  const std::string own_name = model.input_names()[input];
  // Beside features, a column may have the input's name.
  const std::string alias = encoding_.features.empty() ? own_name : "";
  if (takes_text(model, input)) {
    slot.text.emplace(model, input);
    slot.is_pair = input == 0 && text_input_count(encoding_, model) < encoding_.texts.size();
    fields_.add({input < encoding_.texts.size() ? encoding_.texts[input] : own_name, {{unknown}}, true, false, alias});
    if (slot.is_pair) fields_.add({encoding_.texts[1], {{unknown}}, true});
    return;
  }
  slot.is_trained_picture = encoding_.has_pictures && input == text_input_count(encoding_, model);
  slot.picture = slot.is_trained_picture ? encoding_ : picture_encoding_for(model, inputs_[input].shape);
  Spec spec = inputs_[input];
  spec.shape[0] = unknown;
  const bool has_column = slot.is_trained_picture && !encoding_.source.image.empty();
  fields_.add({has_column ? encoding_.source.image : own_name, spec, false, false, alias});
}

bool RequestEncoder::takes(RawContent content) const {
  const auto reads_text = [](const Slot& slot) { return slot.text.has_value(); };
  // A table of pictures would make the server open the files that it names.
  if (content == RawContent::table)
    return std::ranges::all_of(slots_, reads_text) && encoding_.texts.size() >= slots_.size();
  if (inputs_.size() != 1 || has_features()) return false;
  return content == RawContent::text ? reads_text(slots_[0]) && !slots_[0].is_pair : slots_[0].picture.has_value();
}

Tensor RequestEncoder::fitted(const Tensor& row, size_t input) const {
  Tensor values = converted(row, inputs_[input].dtype);
  Shape shape = inputs_[input].shape;
  shape[0] = 1;
  if (shape == values.shape() || !shape.known() || shape.elements() != values.shape().elements()) return values;
  return tensor_over({shape, values.dtype()}, buffer_of(values));
}

Tensor RequestEncoder::text_row(const ServedText& reader, Allowance& allowance, std::string_view text,
                                std::optional<std::string_view> second) const {
  // The n-grams of a text's characters were measured at 180 bytes for each of its bytes.
  constexpr int64_t working_bytes = 256, longest_short_text = 4096;
  const int64_t size = std::ssize(text) + std::ssize(second.value_or("")),
                most = allowance.most_bytes() / working_bytes;
  if (size > most) refuse_with(HttpStatus::too_large, "the text is larger than the limit of {} KiB.", most >> 10);
  Tensor row;
  const auto encode = [&] { row = reader.row_of(text, second); };
  if (size > longest_short_text) {
    decoders_.pass(allowance, encode);
  } else {
    encode();
  }
  allowance.take_bytes(static_cast<double>(row.spec().bytes()), "its tokens");
  return row;
}

Tensor RequestEncoder::picture_row(const Encoding& encoding, std::string_view bytes, Allowance& allowance) const {
  Spec spec = {encoding.shape()};
  spec.shape.insert(spec.shape.begin(), 1);
  allowance.take_bytes(static_cast<double>(spec.bytes()), "its decoded pictures");
  Tensor row = allocate_tensor(spec);
  const io::PixelLimit limit(most_served_pixels);
  try {
    decoders_.pass(allowance, [&] { encode_picture(bytes, encoding, elements_of<float>(row)); });
  } catch (const io::TooManyPixels& error) {
    throw StatusError(HttpStatus::too_large, error.cause());
  }
  return row;
}

Tensor RequestEncoder::row_for(size_t input, const FieldValues& values, bool are_cells, Allowance& allowance) const {
  const Slot& slot = slots_[input];
  const io::JsonValue& value = *values[slot.field];
  if (is_base64_object(value) && !slot.text) {
    if (!slot.picture) refuse("it takes numbers of shape {}, and no picture's file.", inputs_[input].shape);
    return picture_row(*slot.picture, bytes_in_base64_object(value), allowance);
  }
  if (slot.picture && !value.is_list())
    refuse(R"(expected a picture's file as {{"b64": "…"}}, or lists of its pixels, got {}.)", value.description());
  const bool has_numbers = value.is_list() && value.size > 0 && value.first()->is_number();
  if (!slot.text || (has_numbers && !has_features())) {
    Tensor row = row_from_json(value, inputs_[input], needs_exact_ids_);
    allowance.take_bytes(static_cast<double>(row.spec().bytes()), "its inputs");
    return row;
  }
  if (slot.is_pair && values[slot.field + 1] != nullptr)
    return text_row(*slot.text, allowance, text_in(value, are_cells), text_in(*values[slot.field + 1], are_cells));
  if (value.is_list() && value.size == 2)
    return text_row(*slot.text, allowance, text_in(*value.first(), false), text_in(*value.first()->next(), false));
  require(!slot.is_pair, "the model takes a pair of texts, got {}.", value.description());
  return text_row(*slot.text, allowance, text_in(value, are_cells));
}

std::vector<FieldValues> RequestEncoder::series_rows(const JsonInstance& instance, Allowance& allowance) const {
  std::vector<FieldValues> rows;
  if (const io::JsonValue* list = instance.unnamed;
      list && list->is_list() && list->size > 0 && list->first()->is_object()) {
    for (const io::JsonValue* row : list->items()) rows.push_back(fields_.values_of(JsonInstance::of(*row)));
    return rows;
  }
  // A column that is no list, such as the group, has its value in all rows.
  const FieldValues columns = fields_.values_of(instance);
  const auto is_list = [](const io::JsonValue* column) { return column != nullptr && column->is_list(); };
  const auto first_list = std::ranges::find_if(columns, is_list);
  const size_t count = first_list != columns.end() ? (*first_list)->size : 1;
  allowance.take_bytes(static_cast<double>(count * (sizeof(FieldValues) + columns.size() * sizeof(void*))),
                       "its cells");
  rows.assign(count, columns);
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!is_list(columns[i])) continue;
    require(columns[i]->size == count, "the column {} has {} values, but {} has {}.", io::excerpt(fields()[i].name),
            columns[i]->size, io::excerpt(fields()[first_list - columns.begin()].name), count);
    const io::JsonValue* cell = columns[i]->first();
    for (FieldValues& row : rows) row[i] = std::exchange(cell, cell->next());
  }
  return rows;
}

void RequestEncoder::add_instances(const JsonInstances& instances, Allowance& allowance,
                                   EncodedRequest& request) const {
  const size_t first_row = request.rows.size();
  std::vector<FieldValues> table_rows;
  for (size_t index = 0; index < instances.count; ++index) {
    allowance.check_time();
    const JsonInstance instance = instances.next();
    Tensors& row = request.rows.emplace_back();
    for_instance(index, [&] {
      if (table_ && table_->is_series()) {
        const std::vector<FieldValues> series = series_rows(instance, allowance);
        row.push_back(fitted(table_->newest_window_of({series.begin(), series.end()}, allowance, request.notes), 0));
        return;
      }
      FieldValues values = fields_.values_of(instance);
      const bool are_cells = fields_.are_columns && instance.unnamed == nullptr;
      for (size_t input = 0; input < slots_.size(); ++input) {
        try {
          row.push_back(fitted(row_for(input, values, are_cells, allowance), input));
        } catch (Error& error) {
          if (inputs_.size() > 1) error.add_context(io::excerpt(fields()[slots_[input].field].name) + ": ");
          throw;
        }
        const Slot& slot = slots_[input];
        require(!slot.is_trained_picture || !values[slot.field]->is_list() || !seems_scaled(row.back()),
                "a picture's pixels seem to be scaled, but the model takes them from 0 to 255. If it really is nearly "
                "black, round them.");
      }
      if (table_) table_rows.push_back(std::move(values));
    });
  }
  if (!table_ || table_rows.empty()) return;
  std::vector<JsonCells> cells;
  cells.reserve(table_rows.size());
  for (const FieldValues& values : table_rows) cells.push_back(std::span(values).subspan(first_feature_));
  const Tensors features = table_->rows_of(cells, allowance, request.notes);
  for (size_t i = 0; i < features.size(); ++i)
    request.rows[first_row + i].push_back(fitted(features[i], slots_.size()));
}

void RequestEncoder::add_table(std::string_view bytes, Allowance& allowance, EncodedRequest& request) const {
  // A table holds its text, and the start of each cell.
  allowance.take_bytes(5 * static_cast<double>(bytes.size()), "its cells");
  io::Table table = io::parse_table(std::string(bytes), request_origin, table_options(encoding_, Purpose::predicting));
  allowance.take_rows(table.rows());
  const std::unique_ptr<Samples> samples = samples_of_table(std::move(table), encoding_, Purpose::predicting);
  const Examples examples = samples->examples(samples->items(), {});
  const Tensors features = table_ ? table_->rows_of(examples, 0, allowance) : Tensors();
  for (int64_t row = 0; row < examples.rows; ++row) {
    allowance.check_time();
    Tensors& inputs = request.rows.emplace_back();
    for (const Slot& slot : slots_) {
      if (!slot.text) continue;
      const auto text_at = [&](size_t text) { return verbatim_text_of(examples, text, row); };
      const Tensor ids =
          text_row(*slot.text, allowance, text_at(slot.field), slot.is_pair ? std::optional(text_at(1)) : std::nullopt);
      inputs.push_back(fitted(ids, inputs.size()));
    }
    if (table_) inputs.push_back(fitted(features[row], inputs.size()));
  }
  std::ranges::move(samples->notes, std::back_inserter(request.notes));
  if (examples.series) std::ranges::move(described(*examples.series), std::back_inserter(request.windows));
}

void RequestEncoder::add_file(RawContent content, std::string_view bytes, Allowance& allowance,
                              EncodedRequest& request) const {
  if (content == RawContent::table) return add_table(bytes, allowance, request);
  allowance.take_rows(1);
  allowance.check_time();
  const Slot& slot = slots_.at(0);
  if (slot.picture) request.rows.push_back({fitted(picture_row(*slot.picture, bytes, allowance), 0)});
  if (!slot.text) return;
  const Tensor ids = text_row(*slot.text, allowance, verbatim_text(io::decoded_text(std::string(bytes))));
  request.rows.push_back({fitted(ids, 0)});
}

}  // namespace lamina::detail
