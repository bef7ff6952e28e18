#pragma once

// From a body's type to a layer, for the templates of layer.h and for the built-in layers.

#include <lamina/layers/dtype_policy.h>
#include <lamina/layers/layer_traits.h>
#include <lamina/layers/penalties.h>

#include <functional>
#include <memory>

namespace lamina {

class Layer;
class LayerBase;

namespace detail {

struct LayerState;
LayerState& state_of(const LayerBase& body);

/// Gives a keyword that is a member of CallArgs the kind of that member.
Keyword resolved_keyword(Keyword declared);

template <class Body>
LayerTraits traits_of() {
  LayerTraits traits;
  if constexpr (requires { Body::keywords.begin(); }) {
    for (const auto& declared : Body::keywords) traits.keywords.push_back(resolved_keyword(Keyword(declared)));
  }
  // Only a constant counts, since a body may have a variable of the same name.
#define LAMINA_TRAIT(name)                                                                                \
  if constexpr (requires { requires std::same_as<decltype(&Body::name), const decltype(traits.name)*>; }) \
  traits.name = Body::name
  LAMINA_TRAIT(input_form);
  LAMINA_TRAIT(passes_mask);
  LAMINA_TRAIT(makes_mask);
  LAMINA_TRAIT(merges_inputs);
  LAMINA_TRAIT(is_recurrent);
  LAMINA_TRAIT(reads_ids);
  LAMINA_TRAIT(moves_pixels);
  LAMINA_TRAIT(is_model);
  LAMINA_TRAIT(is_lookup);
  LAMINA_TRAIT(reads_text);
  LAMINA_TRAIT(splits_text);
  LAMINA_TRAIT(is_augmentation);
  LAMINA_TRAIT(mixes_rows);
#undef LAMINA_TRAIT
  return traits;
}

/// Names the layer and runs its `set_up`. `family` is "custom" for users' own classes.
Layer adopt_layer(std::shared_ptr<LayerBase> body, const char* family, const char* class_name, const std::string& name,
                  bool trainable, DTypePolicy dtype, LayerTraits traits = {}, Regularizer activity_regularizer = {});

using LayerCloner = std::function<Layer(const Layer&)>;
/// Makes a new layer with the class, name and options of `layer`, and `clone` of each layer among those options.
using Remake = Layer (*)(const Layer& layer, const LayerCloner& clone);
/// With it, `clone_model` needs no registered class.
void set_remake(const Layer& layer, Remake remake);

/// The result is a Layer, which is not yet a complete type here.
template <class Body>
auto make_layer(typename Body::Options options, const char* family) {
  check_options(options, Body::class_name);
  const auto body = std::make_shared<Body>();
  body->options = std::move(options);
  Regularizer of_activity;
  if constexpr (requires { options.activity_regularizer; }) of_activity = body->options.activity_regularizer;
  return adopt_layer(body, family, Body::class_name, body->options.name, body->options.trainable, body->options.dtype,
                     traits_of<Body>(), std::move(of_activity));
}

}  // namespace detail
}  // namespace lamina
