#include <lamina/graph/detail/state_ops.h>
#include <lamina/graph/gradient.h>

#include "backprop.h"

namespace lamina {
namespace {

Tensors seeds_for(const Tensors& targets, const GradientOptions& options) {
  const Tensors& given = options.output_gradients;
  require(given.empty() || given.size() == targets.size(), "there are {} targets, but {} output gradients.",
          targets.size(), given.size());
  Tensors seeds;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (given.empty()) {
      seeds.push_back(ops::ones_like(targets[i]));
    } else if (given[i].defined()) {
      require(compatible(given[i].shape(), targets[i].shape()), "target {} has shape {}, but its gradient has {}.", i,
              targets[i].shape(), given[i].shape());
      seeds.push_back(ops::cast(given[i], targets[i].dtype()));
    } else {
      seeds.emplace_back();
    }
  }
  return seeds;
}

template <class Source>
Tensors with_zeros_on_request(Tensors gradients, const std::vector<Source>& sources, const GradientOptions& options) {
  for (size_t i = 0; i < sources.size() && options.unconnected_zeros; ++i) {
    if (!gradients[i].defined()) gradients[i] = ops::zeros(sources[i].shape(), sources[i].dtype());
  }
  return gradients;
}

}  // namespace

GradientTape::GradientTape() : recording_(std::make_unique<detail::Recording>()) {}
GradientTape::~GradientTape() = default;

Tensors GradientTape::gradients(const TensorList& targets, const Tensors& sources,
                                const GradientOptions& options) const {
  return with_zeros_on_request(detail::backprop(recording_->nodes, targets, seeds_for(targets, options), sources),
                               sources, options);
}

Tensors GradientTape::gradients(const TensorList& targets, const Variables& sources,
                                const GradientOptions& options) const {
  std::unordered_map<const detail::VariableState*, Tensor> totals;
  for (const Variable& source : sources) totals[source.identity()];
  Tensors reads;
  std::vector<Tensor*> total_of_read;
  for (const detail::Node& node : recording_->nodes) {
    const detail::ReadVariable* read = detail::as_read(*node.op);
    const auto total = read != nullptr ? totals.find(read->variable.identity()) : totals.end();
    if (total == totals.end()) continue;
    reads.push_back(node.outputs[0]);
    total_of_read.push_back(&total->second);
  }
  const Tensors of_reads = detail::backprop(recording_->nodes, targets, seeds_for(targets, options), reads);
  for (size_t i = 0; i < reads.size(); ++i) *total_of_read[i] = detail::add_gradients(*total_of_read[i], of_reads[i]);

  Tensors result;
  for (const Variable& source : sources) result.push_back(totals[source.identity()]);
  return with_zeros_on_request(std::move(result), sources, options);
}

Tensor GradientTape::gradient(const TensorList& targets, const Variable& source, const GradientOptions& options) const {
  return gradients(targets, Variables{source}, options)[0];
}

Tensor GradientTape::gradient(const TensorList& targets, const Tensor& source, const GradientOptions& options) const {
  return gradients(targets, Tensors{source}, options)[0];
}

}  // namespace lamina
