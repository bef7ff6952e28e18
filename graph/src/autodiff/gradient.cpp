#include <lamina/graph/gradient.h>

#include "autodiff/backprop.h"
#include "ir/state_ops.h"

namespace lamina {
namespace {

/// `given`, checked against `values` and in their types.
Tensors fitted(const Tensors& given, const Specs& values, const char* given_name, const char* values_name) {
  require(given.size() == values.size(), "there are {} {}s, but {} {}s.", values.size(), values_name, given.size(),
          given_name);
  Tensors result(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].defined()) continue;
    require(compatible(given[i].shape(), values[i].shape), "{} {} has shape {}, but its {} has {}.", values_name, i,
            values[i].shape, given_name, given[i].shape());
    result[i] = ops::cast(given[i], values[i].dtype);
  }
  return result;
}

Tensors seeds_for(const Tensors& targets, const GradientOptions& options) {
  if (!options.output_gradients.empty())
    return fitted(options.output_gradients, specs_of(targets), "gradient", "target");
  Tensors seeds;
  for (const Tensor& target : targets) seeds.push_back(ops::ones_like(target));
  return seeds;
}

template <class Value>
Tensors with_zeros(Tensors derivatives, const std::vector<Value>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (!derivatives[i].defined()) derivatives[i] = ops::zeros(values[i].shape(), values[i].dtype());
  }
  return derivatives;
}

/// Each read of one of some variables, and which of them it is.
struct Reads {
  Tensors values;
  std::vector<size_t> positions;

  Reads(const std::deque<detail::Node>& nodes, const Variables& variables) {
    std::unordered_multimap<const detail::VariableState*, size_t> wanted;
    for (size_t i = 0; i < variables.size(); ++i) wanted.emplace(variables[i].identity(), i);
    for (const detail::Node& node : nodes) {
      const detail::ReadVariable* read = detail::as_read(*node.op);
      if (read == nullptr) continue;
      for (auto [entry, end] = wanted.equal_range(read->variable.identity()); entry != end; ++entry) {
        values.push_back(node.outputs[0]);
        positions.push_back(entry->second);
      }
    }
  }
};

}  // namespace

GradientTape::GradientTape() : recording_(std::make_unique<detail::Recording>()) {}
GradientTape::~GradientTape() = default;

Tensors GradientTape::gradients(const TensorList& targets, const Tensors& sources,
                                const GradientOptions& options) const {
  const Tensors found = detail::backprop(recording_->nodes, targets, seeds_for(targets, options), sources);
  return options.unconnected_zeros ? with_zeros(found, sources) : found;
}

Tensors GradientTape::gradients(const TensorList& targets, const Variables& sources,
                                const GradientOptions& options) const {
  const Reads reads(recording_->nodes, sources);
  const Tensors of_reads = detail::backprop(recording_->nodes, targets, seeds_for(targets, options), reads.values);
  Tensors totals(sources.size());
  for (size_t i = 0; i < of_reads.size(); ++i)
    totals[reads.positions[i]] = detail::add_gradients(totals[reads.positions[i]], of_reads[i]);
  return options.unconnected_zeros ? with_zeros(totals, sources) : totals;
}

Tensor GradientTape::gradient(const TensorList& targets, const Variable& source, const GradientOptions& options) const {
  return gradients(targets, Variables{source}, options)[0];
}

Tensor GradientTape::gradient(const TensorList& targets, const Tensor& source, const GradientOptions& options) const {
  return gradients(targets, Tensors{source}, options)[0];
}

Tensors GradientTape::jvp(const TensorList& targets, const Tensors& sources, const TensorList& tangents) const {
  const Tensors given = fitted(tangents, specs_of(sources), "tangent", "source");
  return with_zeros(detail::push_forward(recording_->nodes, sources, given, targets), targets);
}

Tensors GradientTape::jvp(const TensorList& targets, const Variables& sources, const TensorList& tangents) const {
  Specs specs;
  for (const Variable& source : sources) specs.push_back(source.spec());
  const Tensors given = fitted(tangents, specs, "tangent", "source");
  const Reads reads(recording_->nodes, sources);
  Tensors of_reads;
  for (const size_t position : reads.positions) of_reads.push_back(given[position]);
  return jvp(targets, reads.values, of_reads);
}

Duals jvp(const TensorFunction& function, const TensorList& inputs, const TensorList& tangents) {
  const GradientTape tape;
  Tensors distinct;
  for (const Tensor& input : inputs) distinct.push_back(detail::fresh_handle(input));
  const TensorList outputs = function(distinct);
  return {outputs, tape.jvp(outputs, distinct, tangents)};
}

}  // namespace lamina
