#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

void drop(Config& arguments, std::initializer_list<const char*> keys) {
  for (const char* key : keys) arguments.take(key);
}

/// Drops an argument that has the value at which it does nothing.
void drop_at(Config& arguments, const char* key, const Config& idle) {
  if (optional_at(arguments, key).is_null() || arguments.at(key) == idle) arguments.take(key);
}

void rename(Config& arguments, const char* from, const char* to) {
  if (arguments.find(from) != nullptr) arguments.set(to, arguments.take(from));
}

/// Python takes any number for a flag.
void make_flags(Config& arguments, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (optional_at(arguments, key).is_number()) arguments.set(key, arguments.at(key).as_real() != 0);
  }
}

void upgrade_common(const std::string& class_name, Config& arguments) {
  drop(arguments, {"batch_input_shape", "input_dtype", "input_length", "implementation", "rng_type"});
  if (class_name != "Embedding") drop(arguments, {"input_dim"});
  for (const char* key : {"dtype", "data_format", "activity_regularizer"}) drop_at(arguments, key, nullptr);
  // The first layer's `dtype` was also that of the model's input.
  const Config& dtype = optional_at(arguments, "dtype");
  if (dtype.is_text() && !dtype.as_text().starts_with("float") && dtype.as_text().find("int") != std::string::npos)
    arguments.take("dtype");
  drop_at(arguments, "time_major", false);
  drop_at(arguments, "num_constants", 0);
  drop_at(arguments, "dynamic", false);
  drop_at(arguments, "enable_caching_device", false);
  make_flags(arguments, {"trainable", "use_bias", "return_sequences", "return_state", "go_backwards", "stateful",
                         "unroll", "unit_forget_bias", "reset_after", "mask_zero", "keepdims", "normalize"});
  for (const char* key : {"activation", "recurrent_activation"}) {
    if (optional_at(arguments, key) == "hard_sigmoid") arguments.set(key, "keras2_hard_sigmoid");
    if (optional_at(arguments, key) == "swish") arguments.set(key, "silu");
    if (optional_at(arguments, key) == "softmax_v2") arguments.set(key, "softmax");
  }
}

void upgrade_batch_norm(Config& arguments) {
  const Config& axis = optional_at(arguments, "axis");
  if (axis.is_list() && axis.items().size() == 1) arguments.set("axis", Config(axis.items()[0]));
  drop(arguments, {"fused"});
  drop_at(arguments, "virtual_batch_size", nullptr);
  drop_at(arguments, "adjustment", nullptr);
  drop_at(arguments, "renorm", false);
  if (arguments.find("renorm") == nullptr) drop(arguments, {"renorm_clipping", "renorm_momentum"});
}

void upgrade_convolution(const std::string& class_name, Config& arguments) {
  const bool is_depthwise = class_name.starts_with("DepthwiseConv");
  const bool has_own_kernels = is_depthwise || class_name.starts_with("SeparableConv");
  if (has_own_kernels) drop(arguments, {"kernel_initializer", "kernel_regularizer", "kernel_constraint"});
  if (is_depthwise) drop_at(arguments, "filters", nullptr);
  if (has_own_kernels || class_name.ends_with("Transpose")) drop_at(arguments, "groups", 1);
}

void upgrade_initializer(std::string& class_name, Config& arguments) {
  if (class_name == "VarianceScaling" && optional_at(arguments, "distribution") == "normal")
    arguments.set("distribution", "truncated_normal");
  if (class_name.ends_with("V2")) class_name.resize(class_name.size() - 2);
  drop(arguments, {"dtype"});
}

}  // namespace

void upgrade_arguments(std::string& class_name, Config& arguments) {
  const bool is_layer = arguments.find("trainable") != nullptr || arguments.find("name") != nullptr;
  if (!is_layer) return upgrade_initializer(class_name, arguments);
  upgrade_common(class_name, arguments);
  if (class_name == "SyncBatchNormalization" || class_name == "BatchNormalizationV1" ||
      class_name == "BatchNormalizationV2") {
    class_name = "BatchNormalization";
  }
  if (class_name.ends_with("Normalization")) make_flags(arguments, {"center", "scale"});
  if (class_name.find("Conv") != std::string::npos) upgrade_convolution(class_name, arguments);
  for (const char* merging : {"Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract"}) {
    if (class_name == merging) arguments.set("keras2_masks", true);
  }
  if (class_name.starts_with("SpatialDropout")) drop_at(arguments, "noise_shape", nullptr);

  if (class_name == "BatchNormalization") {
    upgrade_batch_norm(arguments);
  } else if (class_name == "GRU" || class_name == "GRUCell") {
    if (arguments.find("reset_after") == nullptr) arguments.set("reset_after", false);
  } else if (class_name == "CuDNNLSTM" || class_name == "CuDNNGRU") {
    // They have no choice of activations, and theirs are Keras 3's defaults.
    class_name.erase(0, std::string_view("CuDNN").size());
    if (class_name == "GRU") arguments.set("reset_after", true);
  } else if (class_name == "LeakyReLU") {
    rename(arguments, "alpha", "negative_slope");
  } else if (class_name == "ThresholdedReLU") {
    class_name = "ReLU";
    rename(arguments, "theta", "threshold");
  } else if (class_name == "MultiHeadAttention") {
    drop(arguments, {"query_shape", "key_shape", "value_shape"});
  } else if (class_name == "Attention" || class_name == "AdditiveAttention") {
    drop_at(arguments, "causal", false);
  } else if (class_name == "RandomContrast" || class_name == "RandomRotation") {
    // For Keras 3, a single factor only raises the contrast, and may not exceed one turn.
    if (optional_at(arguments, "factor").is_number()) {
      const double factor = arguments.at("factor").as_real();
      arguments.set("factor", Config::list({class_name == "RandomContrast" ? factor : -factor, factor}));
    }
  } else if (class_name == "Embedding") {
    drop_at(arguments, "sparse", false);
  }
}

}  // namespace lamina::io
