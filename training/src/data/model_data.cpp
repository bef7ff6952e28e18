#include "data/model_data.h"

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>
#include <lamina/layers/lookup.h>

#include <algorithm>

#include "core/checks/dataset_check.h"
#include "core/datasets/dataset_state.h"
#include "core/model/model_state.h"
#include "core/model/pixel_scale.h"
#include "data/horizons.h"
#include "data/mask_encoding.h"
#include "data/mask_samples.h"
#include "data/parallel.h"
#include "data/picture_reading.h"
#include "data/picture_rows.h"
#include "data/picture_table.h"
#include "data/shared_reading.h"
#include "data/source_opening.h"
#include "data/sparse_features.h"
#include "data/text_inputs.h"
#include "data/working_copy.h"

namespace lamina::detail {
namespace {

/// Past this, rows that are cheap to make are made when a batch needs them.
constexpr uint64_t most_held_row_bytes = uint64_t{64} << 20;

Shape with_rows(Dim rows, Shape shape) {
  shape.insert(shape.begin(), rows);
  return shape;
}

void check_inputs(const Model& model, const Encoding& encoding) {
  const size_t texts = text_input_count(encoding, model), count = texts + input_shapes(encoding).size();
  require(!model.built() || model.inputs().size() == count, "the model has {} inputs, but the data gives {}: {}.",
          model.inputs().size(), count,
          encoding.source.image.empty() ? "one for each 'text', and one for all else"
                                        : "the picture, and then one for the columns that 'features' lists");
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Layer> reader = text_layer_of(model, i);
    const bool has_tokenizer = input_tokenizer_of(model, i) != nullptr;
    require(has_tokenizer || !encoding.predicts_tokens,
            "a language model of bytes continues a text with `generate`. To predict, give it an array of the bytes.");
    require(reader || has_tokenizer || i >= texts,
            "text needs a TextVectorization or a StringLookup as the layer that reads it, or a pretrained model with "
            "a tokenizer.");
    require(!has_tokenizer || i < texts, "the pretrained model needs text. Name its column, as `text: COLUMN`.");
    if (reader && i >= texts)
      refuse("{} '{}' needs text. Name its column, as `text: COLUMN`.", reader->class_name(), reader->name());
  }
}

/// Class numbers as this output's loss takes them.
Tensor class_targets(const Model& model, size_t output, const Encoding& encoding, const Tensor& classes) {
  const ColumnEncoding& column = encoding.targets[output];
  const std::optional<Loss> loss = losses_of(model).at(output);
  const Dim units = class_units_of(model.outputs().at(output).shape(), encoding);
  const int64_t count = column.width();
  if (!loss || !units.known()) return classes;
  const bool is_sparse = loss->traits().class_axis.has_value();
  require(has_units_for(count, units, *loss), "the target {} has {} classes, but the model's output '{}' has {} {}.",
          io::excerpt(column.name), count, model.output_names().at(output), units, units == 1 ? "unit" : "units");
  return is_sparse || units == 1 ? classes : ops::one_hot(classes, units);
}

Tensors targets_for(const Model& model, const Encoding& encoding, const Tensors& columns) {
  if (columns.empty()) {
    require(!takes_targets(compile_options_of(model)), "it needs a 'target': the column that the model is to predict.");
    return {};
  }
  const size_t outputs = model.outputs().size();
  const bool has_classes = std::ranges::any_of(encoding.targets, &ColumnEncoding::is_category);
  if (outputs == 1 && columns.size() > 1 && !has_classes)
    return {joined_targets(columns, model.outputs()[0].shape(), encoding)};
  require(columns.size() == outputs, "the model has {} outputs, so it needs as many columns of 'target'; got {}.",
          outputs, columns.size());
  Tensors targets = columns;
  for (size_t i = 0; i < outputs; ++i) {
    targets[i] = encoding.targets[i].is_category() ? class_targets(model, i, encoding, columns[i])
                                                   : joined_targets({columns[i]}, model.outputs()[i].shape(), encoding);
  }
  return targets;
}

/// Makes the input that is not text.
struct InputMaker {
  std::function<void(int64_t, float*)> fill;
  Shape shape;
  bool is_costly;
  IdFill id_fill = {};

  InputMaker(const Model& model, const Encoding& encoding, const Examples& examples)
      : fill(examples.fill), shape(encoding.shape()), is_costly(encoding.has_pictures) {
    const DType dtype = model.inputs().back().dtype();
    if (examples.id_fill && takes_ids(model, dtype)) id_fill = examples.id_fill(dtype);
  }

  Spec spec_of(Dim rows) const { return {with_rows(rows, shape), id_fill ? DType::int64 : DType::float32}; }

  Tensor operator()(std::span<const int64_t> rows) const {
    Tensor input = allocate_tensor(spec_of(rows.size()));
    const auto make = [&, bytes = bytes_of(input), width = int64_t{shape.elements()}](int64_t i) {
      if (id_fill) return id_fill(rows[i], reinterpret_cast<int64_t*>(bytes) + i * width);
      fill(rows[i], reinterpret_cast<float*>(bytes) + i * width);
    };
    if (is_costly) for_each_in_parallel(std::ssize(rows), make);
    for (int64_t i = 0; !is_costly && i < std::ssize(rows); ++i) make(i);
    return input;
  }
};

uint32_t checksum_with(const Data& arrays, uint32_t checksum) {
  for (const TensorList* list : {&arrays.x, &arrays.y, &arrays.sample_weight}) {
    for (const Tensor& array : *list) checksum = io::checksum(array, checksum);
  }
  return checksum;
}

Tensor rows_in(const Tensor& array, std::span<const int64_t> rows) {
  Tensor picked =
      allocate_tensor({with_rows(rows.size(), {array.shape().begin() + 1, array.shape().end()}), array.dtype()});
  const size_t bytes = picked.spec().bytes() / rows.size();
  for (size_t i = 0; i < rows.size(); ++i)
    std::copy_n(bytes_of(array) + rows[i] * bytes, bytes, bytes_of(picked) + i * bytes);
  return picked;
}

/// The ranks that read together keep a large one in a working copy.
NamedArray held_input(const Spec& spec, const RowMaker& make) {
  if (needs_working_copy(spec.bytes())) return {.values = {}, .name = {}, .stream = rows_in_working_copy(spec, make)};
  return {make(numbers_below(spec.shape[0])), {}};
}

NamedArrays held_inputs(const Tensors& arrays) {
  NamedArrays inputs;
  for (const Tensor& array : arrays) {
    inputs.push_back(held_input(array.spec(), [&](std::span<const int64_t> rows) {
      return std::ssize(rows) == array.shape()[0] ? array : rows_in(array, rows);
    }));
  }
  return inputs;
}

/// `held` has all arrays but the last input.
Dataset made_on_demand(const Data& held, const InputMaker& maker, const Examples& examples, const std::string& path) {
  const uint32_t checksum = checksum_with(held, examples.checksum());
  require_same_data(checksum, path);
  const auto read = [texts = held_inputs(held.x), rest = Data{{}, held.y, held.sample_weight}, maker](
                        const RowRequest& request, Data& batch) {
    batch = rest;
    for (TensorList* arrays : {&batch.y, &batch.sample_weight}) {
      for (Tensor& array : *arrays) array = rows_in(array, request.rows);
    }
    if (!request.needs_inputs) return;
    for (const NamedArray& text : texts)
      batch.x.push_back(text.stream != nullptr ? text.stream->read(request.rows) : rows_in(text.values, request.rows));
    batch.x.push_back(maker(request.rows));
  };
  const auto identity = [checksum] { return Config::map({{"checksum", checksum}}); };
  return Dataset(DatasetState{read, examples.rows, identity}).prefetch(maker.is_costly ? 2 : 0);
}

Dataset with_series(const Dataset& rows, const Examples& examples) {
  DatasetState state = rows.state();
  state.series = examples.series;
  return Dataset(std::move(state));
}

/// A model that reads one column of text looks as if it took a bare text. But then a table with a misspelt header
/// would pass for one.
std::unique_ptr<Samples> open_content_with_hint(std::string_view content, const std::string& origin,
                                                const Encoding& encoding) {
  try {
    return open_table_content(content, origin, encoding, Purpose::predicting);
  } catch (const InputError& error) {
    if (!encoding.features.empty() || encoding.texts.size() != 1) throw;
    refuse_at(error.where(), "{} The model was trained on a table, so send even one text as CSV, in the column {}.",
              error.cause(), io::excerpt(encoding.texts[0]));
  }
}

/// The kind of source that the model reads, with `name` for its path.
Source source_for_content(const Model& model, const std::string& name) {
  const std::optional<Encoding> saved = encoding_of(model);
  // Content must not make the program open the files that it names.
  require(!saved || input_shapes(*saved).size() < 2,
          "the model takes a picture and other columns, which one file's content cannot give. Give it arrays.");
  if (saved && (!saved->features.empty() || !saved->source.text.empty())) return {.csv = name};
  if (takes_text(model, 0)) return {.texts = name};
  require(saved || model.inputs().at(0).rank() == 4,
          "the model was not trained on a table and reads neither text nor pictures, so it takes only numbers.");
  return {.images = name};
}

Tensor picture_input(std::string_view bytes, const Encoding& encoding) {
  Tensor input = allocate_tensor({with_rows(1, encoding.shape())});
  encode_picture(bytes, encoding, elements_of<float>(input));
  return input;
}

}  // namespace

bool looks_up_ids(const Layer& layer) {
  if (!layer.traits().reads_ids) return std::ranges::any_of(layer.layers(), looks_up_ids);
  const Config count = layer.config().arguments().take("input_dim");
  return count.is_null() || count.as_integer() > most_float32_ids;
}

bool takes_ids(const Model& model, DType dtype) { return !is_floating(dtype) || looks_up_ids(model); }

void build_for(const Model& model, const Encoding& encoding) {
  check_inputs(model, encoding);
  if (model.built()) return;
  require(input_shapes(encoding).size() < 2, "a picture beside 'features' needs a model with two inputs.");
  if (input_tokenizer_of(model, 0)) return void(model(Input({.shape = {unknown}, .dtype = DType::int32})));
  const std::optional<Layer> reader = text_layer_of(model, 0);
  if (!reader) {
    const DType dtype = encoding.gives_whole_numbers() && looks_up_ids(model) ? DType::int64 : DType::float32;
    if (!encoding.shape().empty()) model(Input({.shape = encoding.shape(), .dtype = dtype}));
    return;
  }
  model(Input({.shape = {reader->traits().splits_text ? unknown : Dim(1)}, .dtype = DType::int32}));
}

bool has_units_for(int64_t classes, Dim units, const Loss& loss) {
  return !units.known() || units == classes ||
         (loss.traits().class_axis ? units > classes : units == 1 && classes <= 2);
}

Dataset dataset_for(const Model& model, const Encoding& encoding, const Examples& examples, const std::string& path,
                    Purpose purpose) {
  const bool has_targets = purpose != Purpose::predicting;
  build_for(model, encoding);
  if (encoding.has_pictures) require_unscaled_pixels(model, PixelSource::pictures);
  const TextInputs texts = located({path}, [&] { return TextInputs(model, encoding, examples, purpose); });
  Data held = {texts.held()};
  if (has_targets && examples.masks == nullptr) held.y = targets_for(model, encoding, examples.targets);
  if (examples.weights.defined()) held.sample_weight = weights_by_output(examples.weights, model);
  if (is_reading_shared()) require_same_data(checksum_with(held, 0), path);
  texts.share();

  const auto checked = [&](Dataset rows) {
    if (input_shapes(encoding).size() > 1) rows = with_features(rows, encoding, examples);
    if (examples.masks != nullptr) rows = with_masks(rows, model, encoding, examples.masks);
    return checked_dataset(model, texts.with_texts(with_series(rows, examples)), {.has_targets = has_targets});
  };

  std::optional<NamedArray> last_input;
  if (examples.fill) {
    const InputMaker maker(model, encoding, examples);
    const double bytes = static_cast<double>(examples.rows) * static_cast<double>(Spec{maker.shape}.bytes());
    // Rounded pictures are held as bytes, from which a row is cheap.
    const bool needs_decoding = maker.is_costly && !encoding.rounds_pixels;
    const uint64_t most = std::min(needs_decoding ? most_held_picture_bytes : most_held_row_bytes, memory_limit() / 8);
    const bool is_sparse = !encoding.has_pictures && pays_to_be_sparse(model, encoding, examples);
    if (for_any_reader(is_sparse || bytes > static_cast<double>(most))) {
      const Dataset rows = checked(made_on_demand(held, maker, examples, path));
      return is_sparse ? with_sparse_input(rows, examples) : rows;
    }
    last_input = held_input(maker.spec_of(examples.rows), std::cref(maker));
  }
  NamedData arrays = {held_inputs(held.x), named(held.y, "the target"), named(held.sample_weight, "the weights")};
  if (last_input) arrays.x.push_back(*last_input);
  const NamedArrays names = named(Tensors(arrays.x.size()), "the encoded input");
  for (size_t i = 0; i < names.size(); ++i) arrays.x[i].name = names[i].name;
  return checked(dataset_of(arrays));
}

Tensors encode_content(const Model& model, std::string_view content, Advice& advice) {
  const std::string origin = "the content";
  const Source source = source_for_content(model, origin);
  const Encoding encoding = encoding_for(model, source);
  check_inputs(model, encoding);
  Tensors inputs = located({origin}, [&]() -> Tensors {
    if (encoding.has_pictures) return {picture_input(content, encoding)};
    if (source.csv.empty()) {
      require(content.size() <= largest_text_bytes, "it is larger than the limit of {} MiB.", largest_text_bytes >> 20);
      const std::string text = io::decoded_text(std::string(content));
      return {text_ids(model, {input_tokenizer_of(model, 0) ? verbatim_text(text) : plain_text(text)})};
    }
    const std::unique_ptr<Samples> table = open_content_with_hint(content, origin, encoding);
    const Examples examples = table->examples(table->items(), {});
    advice.insert(advice.end(), table->notes.begin(), table->notes.end());
    Tensors encoded;
    for (size_t i = 0; i < text_input_count(encoding, model); ++i) {
      if (input_tokenizer_of(model, i)) {
        const RaggedTexts ids = tokenized(model, i, encoding, examples, fixed_token_count(model, i));
        encoded.push_back(ids.padded(numbers_below(examples.rows), false));
        continue;
      }
      require(
          examples.rows == 1 || encoding.version == 1 || !has_open_length(model, i) ||
              RaggedTexts(model, i, examples.texts[i]).has_equal_lengths() || !is_changed_by_padding(model, i),
          "padding changes this model's results, and it has no 'output_sequence_length'. Encode one text at a time.");
      encoded.push_back(text_ids(model, examples.texts[i], i));
    }
    if (examples.fill) encoded.push_back(InputMaker(model, encoding, examples)(numbers_below(examples.rows)));
    return encoded;
  });
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = converted(inputs[i], model.inputs()[i].dtype());
  return inputs;
}

}  // namespace lamina::detail
