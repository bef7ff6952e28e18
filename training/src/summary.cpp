#include <lamina/graph/detail/trace.h>
#include <lamina/io/detail/json.h>
#include <lamina/layers/detail/inspect.h>
#include <lamina/training/summary.h>

#include <set>

#include "text_table.h"

namespace lamina {
namespace {

using detail::Row;
using detail::text_table;

struct Write {
  std::string layer, variable;
  UpdateKind kind;
};

/// By variable, and without those of random numbers and metrics.
std::vector<Write> listed_writes(const Network& model) {
  std::vector<Write> writes;
  for (const Update& update : model.writes()) {
    for (const Variable& variable : update.variables) {
      if (variable.role() != Role::rng && variable.role() != Role::metric)
        writes.push_back({update.layer, variable.name(), update.kind});
    }
  }
  return writes;
}

/// A shared layer's weights count at its first call.
std::vector<int64_t> params_of(const std::vector<detail::CallSummary>& calls) {
  std::set<const detail::VariableState*> counted;
  std::vector<int64_t> counts;
  for (const detail::CallSummary& call : calls) {
    int64_t& count = counts.emplace_back(0);
    for (const Variable& weight : call.layer ? call.layer->weights() : Variables()) {
      if (counted.insert(weight.identity()).second) count += weight.shape().elements();
    }
  }
  return counts;
}

int64_t trainable_params(const Network& model) {
  int64_t count = 0;
  for (const Variable& weight : model.trainable_weights()) count += weight.shape().elements();
  return count;
}

std::string grouped(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = static_cast<int>(digits.size()) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

}  // namespace

std::string summary(const Network& model) {
  const std::vector<Write> writes = listed_writes(model);
  const std::vector<detail::CallSummary> calls = detail::calls_of(model);
  const std::vector<int64_t> params = params_of(calls);
  std::vector<Row> rows = {{"Layer", "Class", "Output shape", "Params", "Inputs"}};
  for (size_t i = 0; i < calls.size(); ++i) {
    std::vector<Shape> shapes;
    for (const Spec& output : calls[i].outputs) shapes.push_back(output.shape);
    rows.push_back({calls[i].name, calls[i].class_name, to_text(shapes), grouped(params[i]), to_text(calls[i].inputs)});
  }
  std::string text = format_text("Model '{}'\n\n{}\nParams: {} ({} trainable)\n", model.name(), text_table(rows, 3),
                                 grouped(model.count_params()), grouped(trainable_params(model)));
  if (writes.empty()) return text + "A training step makes no updates.\n";
  rows = {{"Updating layer", "Variable", "Kind"}};
  for (const Write& write : writes) rows.push_back({write.layer, write.variable, to_text(write.kind)});
  return text + "\n" + text_table(rows);
}

std::string summary_json(const Network& model) {
  Config updates = Config::list(), layers = Config::list();
  for (const Write& write : listed_writes(model)) {
    updates.push_back(
        Config::map({{"layer", write.layer}, {"variable", write.variable}, {"kind", to_text(write.kind)}}));
  }
  const std::vector<detail::CallSummary> calls = detail::calls_of(model);
  const std::vector<int64_t> params = params_of(calls);
  for (size_t i = 0; i < calls.size(); ++i) {
    Config shapes = Config::list();
    for (const Spec& output : calls[i].outputs) shapes.push_back(write_value(detail::without_symbols(output).shape));
    layers.push_back(Config::map({{"name", calls[i].name},
                                  {"class", calls[i].class_name},
                                  {"output_shapes", shapes},
                                  {"params", params[i]},
                                  {"inputs", write_value(calls[i].inputs)}}));
  }
  return io::to_json(Config::map({{"name", model.name()},
                                  {"params", model.count_params()},
                                  {"trainable_params", trainable_params(model)},
                                  {"layers", layers},
                                  {"updates", updates}}));
}

}  // namespace lamina
