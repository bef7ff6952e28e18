#include "core/model/flat_calls.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>

namespace lamina::detail {
namespace {

/// Places in the flat list.
using CallPlaces = std::vector<size_t>;

/// `given` has the calls that feed the network's inputs; any further input is listed itself. Gives the outputs' calls.
CallPlaces append_calls(const Network& network, const std::vector<CallPlaces>& given, std::vector<CallSummary>& flat) {
  std::vector<CallPlaces> places;
  CallPlaces outputs;
  for (CallSummary& call : calls_of(network)) {
    const bool is_output = std::exchange(call.is_output, false);
    std::vector<CallPlaces> sources;
    for (const size_t source : std::exchange(call.sources, {})) sources.push_back(places[source]);
    if (places.size() < given.size()) {
      places.push_back(given[places.size()]);
    } else if (call.nested) {
      places.push_back(append_calls(*call.nested, sources, flat));
    } else {
      for (const CallPlaces& source : sources) call.sources.insert(call.sources.end(), source.begin(), source.end());
      places.push_back({flat.size()});
      flat.push_back(std::move(call));
    }
    if (is_output) outputs.insert(outputs.end(), places.back().begin(), places.back().end());
  }
  return outputs;
}

}  // namespace

std::vector<CallSummary> flat_calls_of(const Network& network) {
  std::vector<CallSummary> flat;
  for (const size_t output : append_calls(network, {}, flat)) flat[output].is_output = true;
  return flat;
}

bool passes_through(const CallSummary& call, const std::vector<CallSummary>& calls) {
  if (!call.layer || !call.layer->weights().empty() || call.inputs.size() != 1 || call.sources.size() != 1)
    return false;
  const Specs& given = calls[call.sources[0]].outputs;
  if (given.size() != 1 || call.outputs.size() != 1 || !compatible(given[0].shape, call.outputs[0].shape)) return false;
  const EagerScope apart;
  Shape shape = given[0].shape;
  for (Dim& length : shape) length = length.known() ? length : Dim(3);
  // Whole numbers of both signs, which every dtype of a layer holds exactly.
  std::vector<float> values(int64_t{shape.elements()});
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 97 % 251) - 125;
  try {
    const Tensor result = (*call.layer)(Tensors{converted(tensor(values, shape), given[0].dtype)}, {.training = false});
    return result.shape() == shape && result.to_vector<float>() == values;
  } catch (const InputError&) {
    return false;  // a layer that passes its input on takes any
  }
}

std::string described(const CallSummary& call) { return format_text("{} '{}'", call.class_name, call.name); }

}  // namespace lamina::detail
