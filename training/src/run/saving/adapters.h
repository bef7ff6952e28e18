#pragma once

// LoRA's adapters in files. Every file has them merged into their kernels, as Keras's do, so that any reader gets the
// trained model. A checkpoint also has each kernel and its adapter apart.

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include <unordered_map>

#include "core/base/restoration.h"

namespace lamina::detail {

/// Values that stand in for those that some variables have now.
using WeightValues = std::unordered_map<const VariableState*, Tensor>;

/// The settings of each adapter, by the path of its layer; null without any.
Config adapter_settings_of(const Layer& model);
/// The kernels that have adapters, with those merged in. Those in int8 are left to quantized_layers.h.
WeightValues merged_kernels(const Layer& model);
/// The trainable weights of the model that Keras makes of the config, which lacks the adapters of `enable_lora`.
Variables trainable_weights_in_config(const Model& model);

/// For a checkpoint.
void write_adapters(const Layer& model, io::ModelFile& file);
/// Gives a model that was made from a checkpoint's architecture the adapters that the checkpoint has besides.
void add_adapters_of(const io::ModelFile& file, const Layer& model);
/// Whether the model and the file have the same adapters beyond those of a config. The optimizer's state in the file is
/// for other weights if not.
bool has_adapters_of(const io::ModelFile& file, const Layer& model);

/// Follows the assignment of a merged kernel from the group at `path`, if the file has groups. The layer gets the
/// checkpoint's kernel and adapter if they fit, and else its adapter starts again from no change. Returns the adapter's
/// variables, or none if the layer has no adapter.
Variables restore_adapter(Restoration& restoration, const Layer& layer, const io::ModelFile& file,
                          const std::optional<std::string>& path);

/// Puts `values` for kernels and adapters into a checkpoint of `model`, and changes those of the kernels to merged
/// ones.
void replace_adapter_values(io::ModelFile& file, const Layer& model, WeightValues& values);

}  // namespace lamina::detail
