// The file that `lamina encode` writes.

#include <lamina/io/arrays.h>
#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/text.h>

#include "data/model_data.h"

namespace lamina {
namespace {

/// "size", "kind=red", "kind=(other)" and "size (missing)". In a window, "size[-2]" is two rows before the last one.
std::vector<std::string> encoded_names(const detail::Encoding& encoding) {
  const WindowOptions window = encoding.source.window.value_or(WindowOptions{.length = 1});
  std::vector<std::string> names;
  for (int64_t step = 1 - window.length; step <= 0; ++step) {
    for (const detail::ColumnEncoding& column : encoding.features) {
      const std::string name =
          encoding.source.window ? format_text("{}[{}]", column.name, step * window.sampling_rate) : column.name;
      if (!column.is_category()) names.push_back(name);
      for (const std::string& category : column.categories) names.push_back(format_text("{}={}", name, category));
      if (column.has_rare_slot) names.push_back(name + "=(other)");
      if (column.has_flag) names.push_back(name + " (missing)");
    }
  }
  return names;
}

}  // namespace

void encode_file(const Model& model, const std::vector<std::string>& x, const std::string& output) {
  const std::string lower = io::folded(output);
  const size_t count = lower.ends_with(".npy") ? 1 : model.inputs().size();
  io::check_array_target(output, count);
  const std::vector<std::string> paths = detail::paths_named(model, x);
  io::guard_output(output, paths);
  const std::unique_ptr<detail::Samples> samples = detail::open_named(model, x);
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
  if (!lower.ends_with(".csv")) return save_arrays(output, inputs);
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
