#include "jobs/defaults/choice.h"

namespace lamina::detail {

Choice series_model(const Task& task) {
  Choice choice = {.summary = "a GRU", .comment = "A GRU reads each window."};
  choice.train = config_of("{window: {length: 24}}");
  choice.model = config_of("{layers: [GRU: {units: 32}]}");
  add_heads(choice.model, task.heads);
  choice.compile = config_of("{optimizer: adam}");
  choice.fit = config_of("{epochs: 20, batch_size: 32}");
  return choice;
}

}  // namespace lamina::detail
