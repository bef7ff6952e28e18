#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/configs.h>
#include <lamina/layers/internal/core.h>
#include <lamina/training/model.h>
#include <lamina/training/summary.h>

#include <set>

#include "core/model/provenance.h"
#include "report/columns.h"
#include "report/layer_facts.h"
#include "report/markup.h"
#include "report/outcome.h"
#include "report/text_table.h"

namespace lamina {
namespace {

using detail::grouped;
using detail::listed_writes;
using detail::ListedWrite;
using detail::Row;
using detail::text_table;
using detail::trainable_params;

std::optional<detail::Outcome> outcome_of(const Model& model) {
  const Config& stored = detail::provenance_of(model).outcome;
  if (stored.is_null()) return {};
  return read_options<detail::Outcome>(stored, "the outcome of its run");
}

int64_t int8_params(const Network& model) {
  int64_t count = 0;
  for (const Variable& weight : model.weights())
    count += weight.dtype() == DType::int8 ? int64_t{weight.shape().elements()} : 0;
  return count;
}

Config summary_facts(const Network& model) {
  Config updates = Config::list(), layers = Config::list();
  for (const ListedWrite& write : listed_writes(model)) {
    updates.push_back(
        Config::map({{"layer", write.layer}, {"variable", write.variable}, {"kind", to_text(write.kind)}}));
  }
  const std::vector<detail::CallSummary> calls = detail::calls_of(model);
  const std::vector<int64_t> params = params_of(calls);
  for (size_t i = 0; i < calls.size(); ++i) {
    Config shapes = Config::list();
    for (const Spec& output : calls[i].outputs) shapes.push_back(write_value(detail::without_symbols(output).shape));
    layers.push_back(Config::map({{"name", calls[i].name},
                                  {"layer", calls[i].layer ? Config(calls[i].layer->name()) : Config()},
                                  {"class", calls[i].class_name},
                                  {"output_shapes", shapes},
                                  {"params", params[i]},
                                  {"inputs", write_value(calls[i].inputs)}}));
  }
  Config facts = Config::map({{"name", model.name()},
                              {"params", model.count_params()},
                              {"trainable_params", trainable_params(model)},
                              {"layers", layers},
                              {"updates", updates}});
  if (const int64_t count = int8_params(model); count > 0) facts.set("int8_params", count);
  return facts;
}

}  // namespace

std::string summary(const Network& model) {
  const std::vector<ListedWrite> writes = listed_writes(model);
  const std::vector<detail::CallSummary> calls = detail::calls_of(model);
  const std::vector<int64_t> params = params_of(calls);
  std::vector<Row> rows = {{"Layer", "Class", "Output shape", "Params", "Inputs"}};
  std::set<const LayerBase*> called;
  for (size_t i = 0; i < calls.size(); ++i) {
    const std::optional<Layer>& layer = calls[i].layer;
    const bool is_again = layer && !called.insert(&layer->body()).second;
    rows.push_back({calls[i].name, is_again ? "Reuse of " + layer->name() : calls[i].class_name,
                    output_shapes(calls[i]), is_again && layer->count_params() > 0 ? "shared" : grouped(params[i]),
                    to_text(calls[i].inputs)});
  }
  const int64_t in_int8 = int8_params(model);
  std::string text = format_text("Model '{}'\n\n{}\nParams: {} ({} trainable{})\n", model.name(), text_table(rows, 3),
                                 grouped(model.count_params()), grouped(trainable_params(model)),
                                 in_int8 > 0 ? ", " + grouped(in_int8) + " in int8" : "");
  if (writes.empty()) return text + "A training step makes no updates.\n";
  rows = {{"Updating layer", "Variable", "Kind"}};
  for (const ListedWrite& write : writes) rows.push_back({write.layer, write.variable, to_text(write.kind)});
  return text + "\n" + text_table(rows);
}

std::string summary(const Model& model) {
  const Network& network = model;
  const std::optional<detail::Outcome> outcome = outcome_of(model);
  return summary(network) + columns_text(columns_in(detail::encoding_of(model))) +
         (outcome ? outcome_text(*outcome) : "");
}

std::string summary_json(const Network& model) { return io::to_json(summary_facts(model)); }

std::string summary_json(const Model& model) {
  Config facts = summary_facts(model);
  if (const auto columns = detail::columns_in(detail::encoding_of(model)); !columns.empty())
    facts.set("columns", write_value(columns));
  if (const std::optional<detail::Outcome> outcome = outcome_of(model)) facts.set("run", write_options(*outcome));
  return io::to_json(facts);
}

}  // namespace lamina
