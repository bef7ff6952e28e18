#include "jobs/defaults/chosen_parts.h"

#include "data/next_tokens.h"
#include "jobs/defaults/first_look.h"

namespace lamina::detail {
namespace {

Choice choice_for(const Problem& problem) {
  const Source& source = problem.source;
  if (!source.masks.empty()) return segmenter(problem);
  if (!source.images.empty() || !source.image.empty()) return picture_model(problem);
  if (source.window) return series_model(problem);
  if (source.csv.empty() || (!source.text.empty() && source.features.empty())) return text_model(problem, source.text);
  return table_model(problem);
}

Config loss_for(const TargetHead& head) {
  if (head.activation == "linear") return "mse";
  return head.activation == "softmax" ? "sparse_categorical_crossentropy" : "binary_crossentropy";
}

Config metrics_for(const TargetHead& head) {
  if (head.activation == "linear") return Config::list({"mae", "r2_score"});
  if (head.activation == "softmax") return Config::list({"accuracy"});
  // Where one class is rare, a model that never names it has a high accuracy too.
  return Config::list({head.units == 1 ? "accuracy" : "binary_accuracy", "auc"});
}

Config for_each_head(const std::vector<TargetHead>& heads, Config (*setting)(const TargetHead&)) {
  Config list = Config::list();
  for (const TargetHead& head : heads) list.push_back(setting(head));
  return heads.size() == 1 ? list.items()[0] : list;
}

void set_if_absent(Config& section, const char* key, Config value) {
  if (section.find(key) == nullptr) section.set(key, std::move(value));
}

}  // namespace

Config chosen_parts(Problem problem, const std::optional<Loss>& loss) {
  const Source given = problem.source;
  if (!has_only_text(given)) look_at_data(problem, loss);
  Choice choice = has_only_text(given) ? small_gpt(problem) : choice_for(problem);

  const Source& source = problem.source;
  if (source.categorical != given.categorical) set_if_absent(choice.train, "categorical", source.categorical.config());
  if (source.color != given.color) set_if_absent(choice.train, "color", source.color);
  if (source.split != given.split) set_if_absent(choice.train, "split", source.split);
  if (!problem.heads.empty()) {
    set_if_absent(choice.compile, "loss", for_each_head(problem.heads, loss_for));
    set_if_absent(choice.compile, "metrics", for_each_head(problem.heads, metrics_for));
  }
  if (problem.rule.fraction != 0) set_if_absent(choice.fit, "validation_split", problem.rule.fraction);
  if (problem.has_own_validation) choice.fit.take("validation_split");
  return Config::map({{"summary", choice.summary},
                      {"comment", choice.comment},
                      {"train", choice.train},
                      {"model", choice.model},
                      {"compile", choice.compile},
                      {"fit", choice.fit}});
}

}  // namespace lamina::detail
