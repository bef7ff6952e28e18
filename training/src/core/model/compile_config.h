#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// The opposite of CompileOptions::from_config.
Config compile_config(const CompileOptions& options);

/// The model's settings as a config's `compile` section; null for a model that is not compiled.
Config saved_compile_settings(const Model& model);
/// A file of such a model has no compile settings, since without that loss they would train for something else.
bool has_lambda_loss(const Model& model);

}  // namespace lamina::detail
