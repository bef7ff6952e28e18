#pragma once

// Keras's files hold a layer's calls in a form that depends on its class. io knows no layers, so its caller says.

#include <string>
#include <vector>

namespace lamina::io {

struct LayerClass {
  /// Keras passes the inputs as a list, even a single one.
  bool takes_list = false;
  /// Keras passes the inputs as `query`, `value` and `key`, and each one's mask under a name of its own.
  bool takes_query_and_value = false;
  /// The tensors after the first input are the `initial_state`.
  bool is_recurrent = false;
  bool makes_mask = false;
  /// The keywords of its call that hold one tensor, and those that hold a list of them.
  std::vector<std::string> tensor_keywords = {}, list_keywords = {};
};

/// Describes the class of this name. It gives the defaults for a class that it does not know.
using LayerClasses = LayerClass (*)(const std::string& class_name);

}  // namespace lamina::io
