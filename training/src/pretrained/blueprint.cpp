#include "pretrained/blueprint.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/dense.h>

#include <algorithm>

#include "core/model/provenance.h"
#include "pretrained/sentence_modules.h"

namespace lamina::detail {
namespace {

constexpr int most_labels = 1 << 20;

std::vector<std::string> labels_by_id(const Assembly& net) {
  const Config* names = net.config().find("id2label");
  std::vector<std::string> labels;
  if (names == nullptr || names->is_null()) {
    for (int id = 0; id < net.size("num_labels", 2, most_labels); ++id) labels.push_back(format_text("LABEL_{}", id));
    return labels;
  }
  std::map<std::string, std::string> by_id;
  for (const std::string& id : names->keys()) by_id[id] = names->at(id).spelling();
  for (size_t id = 0; id < std::max<size_t>(by_id.size(), 1); ++id) {
    const auto found = by_id.find(std::to_string(id));
    if (found == by_id.end()) refuse_at(names->where(), "'id2label' has no label for the id {}.", id);
    labels.push_back(found->second);
  }
  return labels;
}

/// sentence-transformers notes what its cross-encoders apply to their one score.
bool asks_for_sigmoid(const Config& config) {
  const Config* section = config.find("sentence_transformers");
  const Config* function =
      section != nullptr ? section->find("activation_fn") : config.find("sbert_ce_default_activation_function");
  return function != nullptr && function->is_text() && function->as_text().ends_with(".Sigmoid");
}

Task::Kind kind_of_problem(const Assembly& net, int units) {
  const auto problem = net.option<std::string>("problem_type", "");
  if (problem == "multi_label_classification" || (units == 1 && asks_for_sigmoid(net.config())))
    return Task::Kind::multi_label;
  if (problem == "regression" || units == 1) return Task::Kind::regression;
  net.require_option("problem_type", "single_label_classification");
  return Task::Kind::single_label;
}

std::optional<Task> task_of(Assembly& net, const Family& family) {
  if (family.model_type == std::string_view("timm")) {
    if (net.option("num_classes", 1000) == 0) return {};
    Task task = {.units = net.size("num_classes", 1000, most_labels)};
    if (const Config* names = net.config().find("label_names"); names != nullptr && names->is_list())
      task.labels = Names::from_config(*names);
    if (std::ssize(task.labels) != task.units) task.labels.clear();
    return task;
  }
  const auto classes = net.option<std::vector<std::string>>("architectures", {});
  const auto has_class = [&](const char* ending) {
    return std::ranges::any_of(classes, [&](const std::string& name) { return name.ends_with(ending); });
  };
  const bool is_for_each_token = has_class("ForTokenClassification") && family.token_dropout != nullptr;
  if (!is_for_each_token && !has_class(family.takes_pictures ? "ForImageClassification" : "ForSequenceClassification"))
    return {};
  if (!family.takes_pictures && embeds_sentences(net)) return {};
  std::vector<std::string> labels = labels_by_id(net);
  const int units = static_cast<int>(labels.size());
  return Task{kind_of_problem(net, units), units, std::move(labels), is_for_each_token};
}

Head token_head(const Assembly& net, const Family& family, const Encoded& base) {
  return {with_dropout(base.tokens, family.token_dropout(net), "head_dropout"), family.token_module};
}

Tensor classified(Assembly& net, const Family& family, const Encoded& base, const Task& task) {
  const Head head = task.is_for_each_token ? token_head(net, family, base) : family.head(net, base);
  constexpr std::array activations = {"softmax", "sigmoid", "linear"};
  const Dense last({.units = task.units,
                    .activation = activations.at(static_cast<size_t>(task.kind)),
                    .use_bias = head.has_bias,
                    .name = classifier_name});
  return net.add(last, "/" + head.module, head.input);
}

std::vector<ColumnEncoding> target_columns(const Task& task) {
  if (task.kind == Task::Kind::single_label && !task.labels.empty())
    return {{.name = "label", .kind = "category", .categories = task.labels}};
  std::vector<ColumnEncoding> columns;
  columns.reserve(task.labels.size());
  for (const std::string& label : task.labels) columns.push_back({.name = label});
  return columns;
}

}  // namespace

Blueprint assemble(Assembly& net) {
  const Family family = family_of(net.config());
  for (const char* key : {"quantization_config", "auto_map"}) {
    if (const Config* given = net.config().find(key); given != nullptr && !given->is_null()) {
      refuse_at(given->where(), "'{}' is not supported: lamina reads plain weights, and runs no code of a checkpoint.",
                key);
    }
  }
  const std::optional<Task> task = task_of(net, family);
  const PlaceholderScope without_values;
  Blueprint made = located(net.config().where(), [&]() -> Blueprint {
    const Encoded base = family.encoder(net);
    const NetworkOptions options = {.name = family.model_type};
    if (!task && base.logits) {
      const Tensor logits = base.logits();
      return {family, Model(base.input, logits, options), Model(base.input, {logits, base.features}, options), task,
              true};
    }
    const Model model(base.input, task ? classified(net, family, base, *task) : base.features, options);
    return {family, model, model, task, false};
  });
  if (net.encoding) {
    if (task) net.encoding->targets = target_columns(*task);
    set_encoding(made.model, *net.encoding);
  }
  return made;
}

CompileOptions scoring_of(const Task& task) {
  const auto scored_by = [](const char* loss, const char* metric) {
    return CompileOptions::from_config(Config::map({{"loss", loss}, {"metrics", Config::list({metric})}}));
  };
  if (task.kind == Task::Kind::single_label) return scored_by("sparse_categorical_crossentropy", "accuracy");
  return task.kind == Task::Kind::multi_label ? scored_by("binary_crossentropy", "binary_accuracy")
                                              : scored_by("mse", "mae");
}

}  // namespace lamina::detail
