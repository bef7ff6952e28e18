// What is known of a class of layers by its name alone.

#include "core/call_args.h"
#include "core/model_entries.h"
#include "network/network_body.h"

namespace lamina {

LayerTraits layer_traits(const std::string& class_name) {
  if (detail::is_network_class(class_name)) return detail::traits_of<detail::NetworkBody>();
  return layer_registry().traits(class_name);
}

detail::ArgumentList detail::call_arguments() {
  std::vector<Keyword> of_all_classes;
  for (const std::string& name : layer_registry().names()) {
    for (const Keyword& keyword : layer_traits(name).keywords) of_all_classes.push_back(keyword);
  }
  return describe_call_args(of_all_classes);
}

}  // namespace lamina
