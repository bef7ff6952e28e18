#include "pretrained/unwritten_layers.h"

#include <algorithm>
#include <set>

#include "core/model/flat_calls.h"
#include "pretrained/text_decoder.h"

namespace lamina::detail {
namespace {

/// Which calls belong to the published model. An op has no heritage, so it is known by its name.
std::vector<bool> published_calls(const std::vector<CallSummary>& calls, const Model& published) {
  std::set<std::string> names;
  for (const CallSummary& call : flat_calls_of(published)) names.insert(call.name);
  std::vector<bool> is_published;
  for (const CallSummary& call : calls) {
    const bool is_op = !call.layer || call.class_name.starts_with("ops.");
    is_published.push_back(is_op ? call.class_name != "Input" && names.contains(call.name)
                                 : heritage_of(*call.layer).pretrained != nullptr);
  }
  return is_published;
}

/// The `output` that cuts the model at the end of its pretrained part.
std::string base_output_name(const Model& model) {
  for (const CallSummary& call : calls_of(model)) {
    if (call.nested && heritage_of(*call.nested).pretrained != nullptr) return call.name;
  }
  return "features";
}

}  // namespace

void require_same_result(const Model& model, const Model& published, const std::optional<NewHead>& head,
                         bool has_class) {
  const std::vector<CallSummary> calls = flat_calls_of(model);
  const std::vector<bool> is_published = published_calls(calls, published);
  std::vector<bool> follows_base = is_published;
  std::vector<std::string> before, after;
  for (size_t i = 0; i < calls.size(); ++i) {
    const CallSummary& call = calls[i];
    if (is_published[i] || call.class_name == "Input") continue;
    follows_base[i] = std::ranges::any_of(call.sources, [&](size_t source) { return follows_base[source]; });
    const bool is_in_head = follows_base[i] && head && std::ranges::count(head->layers, call.name) > 0;
    if (!is_in_head && !passes_through(call, calls)) (follows_base[i] ? after : before).push_back(described(call));
  }
  require(before.empty(),
          "a folder for Transformers has no place for {} in front of the pretrained model, and would give other "
          "results. Keep the model as a .keras file. To do without what is in front, take it out of the run's config, "
          "and convert that config with --weights and this model.",
          before);
  require(after.empty(),
          "a folder for Transformers has no place for {} after the pretrained model, and would give other results. "
          "Keep the model as a .keras file. For the pretrained part alone, convert a config with "
          "`model: {{file: MODEL, output: {}}}`.",
          after, base_output_name(model));

  for (size_t i = 0; i < calls.size() && !has_class; ++i) {
    if (!calls[i].is_output) continue;
    size_t end = i;
    while (!is_published[end] && !calls[end].sources.empty()) end = calls[end].sources[0];
    const std::string& name = calls[end].name;
    require(name == "features" || name == "tokens" || name == classifier_name || name == logits_name,
            "the pretrained model is cut at '{}', and no class of Transformers ends there. Keep the model as a .keras "
            "file, or cut it at 'features' or 'tokens'.",
            name);
  }
}

}  // namespace lamina::detail
