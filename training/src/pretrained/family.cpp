#include "pretrained/family.h"

namespace lamina::detail {

Family family_of(const Config& config) {
  const std::vector<Family> families = {
      bert_family(),
      distilbert_family(),
      roberta_family(),
      gpt2_family(),
      llama_family(),
      mistral_family(),
      qwen2_family(),
      qwen3_family(),
      resnet_family(),
      timm_family(),
      vit_family(),
      dinov2_family(),
      dinov2_with_registers_family(),
  };
  const Config* given = config.find("model_type");
  if (given == nullptr && config.find("architecture") == nullptr)
    refuse_at(config.where(), "it has no 'model_type', which says what kind of model this is.");
  const std::string type = given != nullptr ? given->as_text() : "timm";
  std::vector<std::string> known;
  for (const Family& family : families) {
    if (type == family.model_type) return family;
    known.emplace_back(family.model_type);
  }
  refuse_at((given != nullptr ? *given : config).where(), "the family '{}' is not supported. These are: {}.", type,
            known);
}

}  // namespace lamina::detail
