#include "core/base/layer_classes.h"

#include <lamina/layers/layer_traits.h>

namespace lamina::detail {

io::LayerClass registered_layer_class(const std::string& class_name) {
  const LayerTraits traits = layer_traits(class_name);
  io::LayerClass described = {.takes_list = traits.input_form == InputForm::list,
                              .takes_query_and_value = traits.input_form == InputForm::query_value_key,
                              .is_recurrent = traits.is_recurrent,
                              .makes_mask = traits.makes_mask};
  for (const Keyword& keyword : traits.keywords) {
    if (keyword.kind == Keyword::Kind::tensor) described.tensor_keywords.emplace_back(keyword.name);
    if (keyword.kind == Keyword::Kind::tensors) described.list_keywords.emplace_back(keyword.name);
  }
  return described;
}

}  // namespace lamina::detail
