#include "jobs/defaults/choice.h"

namespace lamina::detail {

Choice table_model(const Task& task) {
  Choice choice = {.summary = "a network of 2 hidden layers", .comment = "Two hidden layers read the encoded columns."};
  choice.model = config_of("{layers: [Dense: {units: 64, activation: relu}, Dense: {units: 64, activation: relu}]}");
  add_heads(choice.model, task.heads);
  choice.compile = config_of("{optimizer: adam}");
  choice.fit = config_of("{epochs: 20, batch_size: 32}");
  return choice;
}

}  // namespace lamina::detail
