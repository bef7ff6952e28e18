#pragma once

#include <lamina/layers/layer.h>

namespace lamina::detail {

void add_integer_lookup_layers(Registry<Layer>& registry);
void add_text_layers(Registry<Layer>& registry);

}  // namespace lamina::detail
