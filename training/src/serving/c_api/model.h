#pragma once

#include <lamina/training/generator.h>
#include <lamina/training/predictor.h>

#include <map>
#include <mutex>

#include "serving/c_api/boundary.h"

namespace lamina::detail {

/// Inputs or outputs as C takes them.
class CTensors {
 public:
  CTensors(std::vector<std::string> names, const Specs& specs);
  CTensors(const CTensors&) = delete;
  CTensors& operator=(const CTensors&) = delete;

  /// Shows these values, which it does not own.
  void show(const Tensors& values);
  const lamina_tensor* data() const { return views_.data(); }
  size_t size() const { return views_.size(); }

 private:
  void describe(size_t index, const Spec& spec);

  std::vector<std::string> names_;
  std::vector<Ints> shapes_;
  std::vector<lamina_tensor> views_;
};

}  // namespace lamina::detail

struct lamina_model {  // NOLINT(readability-identifier-naming)
  explicit lamina_model(const lamina::Model& given);

  lamina::Model model;
  lamina::detail::CTensors inputs, outputs;
  lamina::detail::CTexts class_names;
  /// One thread at a time traces or saves the model. The mutex also guards what is made at its first use.
  mutable std::mutex mutex;
  /// By their options in JSON.
  mutable std::map<std::string, lamina::Predictor> predictors;
  mutable std::optional<lamina::Generator> generator;
};
