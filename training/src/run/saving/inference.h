#pragma once

// Reading a model that will never train. Kernels that its file has in bfloat16 stay so, which halves their memory.

#include <lamina/training/model.h>

#include <span>

namespace lamina::detail {

/// Takes what `load_model` takes. `with_compile` reads the losses and metrics too, for `evaluate`.
Model read_for_inference(const std::string& path, bool with_compile = false);
/// The same for the bytes of a model file, which are not needed afterwards. `origin` stands for its name in errors.
Model read_for_inference(std::span<const std::byte> bytes, const std::string& origin);

}  // namespace lamina::detail
