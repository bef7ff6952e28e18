#include "jobs/defaults/chosen_parts.h"

#include "jobs/defaults/first_look.h"

namespace lamina::detail {
namespace {

Choice choice_for(const Task& task) {
  const Source& source = task.source;
  if (!source.masks.empty()) return segmenter(task);
  if (!source.images.empty() || !source.image.empty()) return picture_model(task);
  if (source.window) return series_model(task);
  if (source.csv.empty() || (!source.text.empty() && source.features.empty())) return text_model(task, source.text);
  return table_model(task);
}

Config loss_for(const Head& head) {
  if (head.activation == "linear") return "mse";
  return head.activation == "softmax" ? "sparse_categorical_crossentropy" : "binary_crossentropy";
}

Config metrics_for(const Head& head) {
  if (head.activation == "linear") return Config::list({"mae", "r2_score"});
  if (head.activation == "softmax") return Config::list({"accuracy"});
  // Where one class is rare, a model that never names it has a high accuracy too.
  return Config::list({head.units == 1 ? "accuracy" : "binary_accuracy", "auc"});
}

Config for_each_head(const std::vector<Head>& heads, Config (*setting)(const Head&)) {
  Config list = Config::list();
  for (const Head& head : heads) list.push_back(setting(head));
  return heads.size() == 1 ? list.items()[0] : list;
}

void set_if_absent(Config& section, const char* key, Config value) {
  if (section.find(key) == nullptr) section.set(key, std::move(value));
}

}  // namespace

Config chosen_parts(Task task, const std::optional<Loss>& loss) {
  const Source given = task.source;
  look_at_data(task, loss);
  Choice choice = choice_for(task);

  const Source& source = task.source;
  if (source.categorical != given.categorical) set_if_absent(choice.train, "categorical", source.categorical.config());
  if (source.color != given.color) set_if_absent(choice.train, "color", source.color);
  if (source.split != given.split) set_if_absent(choice.train, "split", source.split);
  if (!task.heads.empty()) {
    set_if_absent(choice.compile, "loss", for_each_head(task.heads, loss_for));
    set_if_absent(choice.compile, "metrics", for_each_head(task.heads, metrics_for));
  }
  if (task.rule.fraction != 0) set_if_absent(choice.fit, "validation_split", task.rule.fraction);
  if (task.has_own_validation) choice.fit.take("validation_split");
  return Config::map({{"summary", choice.summary},
                      {"comment", choice.comment},
                      {"train", choice.train},
                      {"model", choice.model},
                      {"compile", choice.compile},
                      {"fit", choice.fit}});
}

}  // namespace lamina::detail
