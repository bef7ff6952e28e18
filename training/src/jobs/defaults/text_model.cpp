#include "jobs/defaults/choice.h"

namespace lamina::detail {

Choice text_model(const Task& task, const Names& columns) {
  Choice choice = {.summary = "a linear model of TF-IDF", .comment = "Each word has a weight for each class."};
  if (!columns.empty()) choice.train.set("text", columns.config());
  choice.model = config_of("{layers: [TextVectorization: {max_tokens: 20000, output_mode: tf_idf}]}");
  add_heads(choice.model, task.heads);
  choice.compile = config_of("{optimizer: adam}");
  choice.fit = config_of("{epochs: 20, batch_size: 32}");
  return choice;
}

}  // namespace lamina::detail
