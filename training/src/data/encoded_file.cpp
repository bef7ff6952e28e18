// The file that `lamina encode` writes.

#include <lamina/graph/internal/ir.h>
#include <lamina/io/arrays.h>
#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/streams.h>
#include <lamina/io/internal/text.h>

#include <algorithm>

#include "core/encoding/column_slots.h"
#include "core/encoding/tokenizers.h"
#include "core/model/flat_calls.h"
#include "data/model_data.h"
#include "data/piped_input.h"
#include "data/source_opening.h"

namespace lamina {
namespace {

/// In a window, "size[-2]" is two rows before the last one.
std::vector<std::string> encoded_names(const detail::Encoding& encoding) {
  const WindowOptions window = encoding.source.window.value_or(WindowOptions{.length = 1});
  std::vector<std::string> names;
  for (int64_t step = 1 - *window.length; step <= 0; ++step) {
    for (const detail::ColumnEncoding& column : encoding.features) {
      const std::string name =
          encoding.source.window ? format_text("{}[{}]", column.name, step * window.sampling_rate) : column.name;
      std::ranges::move(detail::slot_names(column, name), std::back_inserter(names));
    }
  }
  return names;
}

/// The tokenizer's own ids, without the marks by which a model tells a separator in a text from that of a pair.
Tensor unmarked_ids(const Model& model, const Tensor& marked, const std::string& place) {
  std::vector<int32_t> ids = marked.to_vector<int32_t>();
  const auto is_marked = [](int32_t id) { return id < 0; };
  const int64_t first = std::ranges::find_if(ids, is_marked) - ids.begin();
  if (first == std::ssize(ids)) return marked;
  if (std::ranges::count(detail::flat_calls_of(model), detail::separator_search_name, &detail::CallSummary::name) > 0) {
    warn(format_text(
        "{}: text {} is the first that spells out the separator of a pair. From the ids alone, the model takes what "
        "follows for a second text. Give it the texts, or write {} for that id.",
        place, first / int64_t{marked.shape()[1]} + 1, ids[first]));
  }
  for (int32_t& id : ids) id = is_marked(id) ? io::marked_id(id) : id;
  return detail::converted(tensor(ids, marked.shape()), marked.dtype());
}

}  // namespace

void encode_file(const Model& model, const std::vector<std::string>& x, const std::string& output) {
  const std::string lower = io::folded(output);
  const size_t count = lower.ends_with(".npy") ? 1 : model.inputs().size();
  io::check_array_target(output, count);
  const std::vector<std::string> sources = detail::with_piped_input(model, x, output);
  const std::vector<std::string> paths = detail::paths_named(model, sources);
  io::guard_output(output, paths);
  const std::unique_ptr<detail::Samples> samples = detail::open_named(model, sources);
  if (samples == nullptr)
    refuse_at({"--x"}, "encode takes a table, a folder, pictures or texts. A model takes an array as it is.");

  const std::string place = paths.size() == 1 ? paths[0] : "--x";
  const Dataset rows = located({place}, [&] {
    const detail::Examples examples = samples->examples(samples->items(), {});
    for (const std::string& note : samples->notes) warn(note);
    return dataset_for(model, samples->encoding, examples, place, detail::Purpose::predicting);
  });
  Tensors inputs = rows.read(detail::numbers_below(rows.rows())).x;
  inputs.resize(count);
  for (size_t i = 0; i < count; ++i) {
    if (detail::tokenizer_of(model, i) != nullptr) inputs[i] = unmarked_ids(model, inputs[i], place);
  }
  if (!lower.ends_with(".csv") && !io::is_standard_output(output)) return save_arrays(output, inputs);
  const detail::Encoding& encoding = samples->encoding;
  std::vector<std::vector<std::string>> names(count);
  for (size_t i = 0; i < count; ++i) {
    if (i + 1 == count && !encoding.features.empty()) names[i] = encoded_names(encoding);
    const std::string input = i < text_input_count(encoding, model) ? encoding.texts[i] : model.input_names()[i];
    for (int64_t place = std::ssize(names[i]); place < inputs[i].shape().elements() / rows.rows(); ++place)
      names[i].push_back(format_text("{}_{}", input, place));
  }
  located({output}, [&] { io::write_csv(output, {}, inputs, names); });
}

}  // namespace lamina
