#include "jobs/defaults/choice.h"

namespace lamina::detail {

Choice picture_model(const Task& task) {
  Choice choice = {.summary = "a convnet", .comment = "Two convolutions read each picture."};
  choice.train = config_of("{size: [32, 32]}");
  choice.model = config_of(
      "{layers: [Normalization, Conv2D: {filters: 16, kernel_size: 3, strides: 2, activation: relu}, "
      "Conv2D: {filters: 32, kernel_size: 3, strides: 2, activation: relu}, Flatten]}");
  add_heads(choice.model, task.heads);
  choice.compile = config_of("{optimizer: adam}");
  choice.fit = config_of("{epochs: 20, batch_size: 32}");
  return choice;
}

}  // namespace lamina::detail
