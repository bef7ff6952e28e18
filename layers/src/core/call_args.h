#pragma once

// A call's keywords, as a network keeps them and as a config's `call` gives them.

#include <lamina/layers/layer.h>

namespace lamina::detail {

/// Those that are defined, in the order of CallArgs.
Tensors keyword_tensors(const CallArgs& args);
/// `args` with the last of `values` in their places. The values before them stay in `values`.
CallArgs take_keyword_tensors(CallArgs args, Tensors& values);

/// Refuses a keyword that is set, unless it is `training`, `mask` or one of `taken`.
void check_keywords(const CallArgs& args, const std::vector<std::string>& taken);

/// An empty map if no keyword is set.
Config write_call_args(const CallArgs& args, const std::function<Config(const Tensor&)>& name_of);
CallArgs read_call_args(const Config& config, const std::function<Tensor(const Config& name)>& named);

}  // namespace lamina::detail
