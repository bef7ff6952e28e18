#include <lamina/layers/merging.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

void require_several(const Tensors& inputs) {
  require(inputs.size() > 1, "it needs at least two inputs, got one. In a config, name them: `inputs: [a, b]`.");
}

struct AddBody : LayerBody<MergeOptions> {
  static constexpr auto class_name = "Add";

  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    require_several(inputs);
    int rank = 0;
    for (const Tensor& input : inputs) rank = std::max(rank, input.rank());
    Tensor sum;
    for (Tensor term : inputs) {
      // Keras lines up the batch axes, and then the last ones.
      while (term.rank() > 0 && term.rank() < rank) term = ops::expand_dims(term, 1);
      sum = sum.defined() ? sum + term : term;
    }
    return {sum};
  }
};

struct ConcatenateBody : LayerBody<ConcatenateOptions> {
  static constexpr auto class_name = "Concatenate";

  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    require_several(inputs);
    return {ops::concatenate(inputs, options.axis)};
  }
};

}  // namespace

Add::Add(MergeOptions options) : Layer(detail::make_built_in<AddBody>(std::move(options))) {}
Concatenate::Concatenate(ConcatenateOptions options)
    : Layer(detail::make_built_in<ConcatenateBody>(std::move(options))) {}

void detail::add_merging_layers(Registry<Layer>& registry) { add_layers<AddBody, ConcatenateBody>(registry); }

}  // namespace lamina
