#pragma once

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include "core/base/restoration.h"

namespace lamina::detail {

/// A weights file that also holds the architecture, the compile settings and the random state.
io::ModelFile checkpoint_of(const Model& model);
/// A checkpoint with all else that a step reads: the metrics, and the optimizer's slots for weights that are frozen.
io::ModelFile snapshot_of(const Model& model);
/// Refuses a snapshot of which anything does not fit.
Restoration restoration_of(const Model& model, const io::ModelFile& snapshot);

/// Saves a run's final model. The model and the file both get the outcome, which no other way of saving writes.
void save_with_outcome(const Model& model, const std::string& path, const Config& outcome);
/// Writes a `.keras` or a `.weights.h5` file without the optimizer's state.
void save_for_inference(const Model& model, const std::string& path);
/// Refuses what `save` would refuse of the model.
void check_savable(const Model& model);
/// What its optimizer leaves out of weight decay, or null. The compile settings lack it, as Keras's do.
Config decay_exclusions_of(const Model& model);

/// Calls `visit` with each weight, and the key of the array that marks it as excluded from weight decay.
void for_each_exclusion_key(const Model& model, const std::function<void(const Variable&, const std::string&)>& visit);

/// Without `with_compile`, the file's compile settings and optimizer state are not read. With it, the large arrays of
/// that state are read when the optimizer first needs them.
Model read_model(const std::string& path, bool with_compile);
/// Like `read_model`, but the JSON of an architecture gives a model with new weights.
Model read_model_or_architecture(const std::string& path, bool with_compile);
/// The model in a file that was read at `path`. Without `with_adapters`, it has a checkpoint's adapters merged.
Model model_from(const io::ModelFile& file, const std::string& path, bool with_compile, bool with_adapters = false);

}  // namespace lamina::detail
