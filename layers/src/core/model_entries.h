#pragma once

// What the entries of a config's `layers` can hold besides registered layers.

#include <lamina/graph/detail/arguments.h>

namespace lamina::detail {

/// The keys of an entry's `call`: the members of CallArgs, and the keywords of all registered layers.
ArgumentList call_arguments();
ClassInfo reuse_class();
/// `ops.Add` and so on.
std::vector<ClassInfo> keras_op_classes();
/// Those that only the files of keras.applications hold.
std::vector<ClassInfo> application_layer_classes();

}  // namespace lamina::detail
