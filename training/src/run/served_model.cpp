#include "run/served_model.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/layers/internal/quantization.h>

#include <algorithm>

namespace lamina::detail {
namespace {

constexpr int64_t default_capacity = 8192;
/// Up to here, float32 tells all positions apart.
constexpr int64_t largest_capacity = 1 << 24;

void set_shape(Config& input, const Shape& shape) {
  require(shape.rank() > 0, "each of 'input_shapes' needs a batch axis.");
  input.set("shape", write_value(Shape(shape.begin() + 1, shape.end())));
  input.set("batch_size", write_value(shape[0]));
}

/// The model for inputs of these shapes, with the same weights.
Network with_input_shapes(const Network& model, const std::vector<Shape>& shapes) {
  Config config = model.config();
  Config& arguments = *config.find(config.class_name());
  for (size_t i = 0; i < shapes.size(); ++i) {
    Config* several = arguments.find("inputs");
    set_shape(several != nullptr ? *several->find(several->keys()[i]) : *arguments.find("input"), shapes[i]);
  }
  Network copy = Network::from_config(config);
  copy_quantization(model, copy);
  const NarrowScope never_trains;
  const Variables from = model.weights(), to = copy.weights();
  for (size_t i = 0; i < from.size(); ++i) {
    require(from[i].spec() == to.at(i).spec(), "with these 'input_shapes' the weight '{}' would have shape {}, not {}.",
            from[i].name(), to[i].shape(), from[i].shape());
    to[i].assign(stored_value(from[i]));
  }
  return copy;
}

Specs input_specs(const Network& model) {
  Specs specs;
  for (const Tensor& input : model.inputs()) specs.push_back(without_symbols(input.spec()));
  return specs;
}

Graph inference_graph(const Network& model, const Specs& inputs) {
  Trace trace;
  return trace.finish(model(trace.add_inputs(inputs), {.training = false}, {}));
}

/// Which inputs have the stream's steps along axis 1: those where that is open or `given` changes it, or else the first
/// with the most axes; and any other sequence that is as long in the model as one of those.
std::vector<bool> sequences_among(const Specs& own, const Specs& given) {
  std::vector<size_t> certain;
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i].rank() > 1 && (!own[i].shape[1].known() || own[i].shape[1] != given[i].shape[1])) certain.push_back(i);
  }
  if (certain.empty()) certain.push_back(std::ranges::max_element(own, {}, &Spec::rank) - own.begin());
  require(own[certain[0]].rank() > 1, "a stream needs an input of shape (batch, time, …), got {}.", own);
  std::vector<bool> sequences(own.size());
  for (size_t i = 0; i < own.size(); ++i) {
    sequences[i] = std::ranges::any_of(certain, [&](size_t other) {
      return own[i].rank() >= std::min(own[other].rank(), 3) && own[i].shape[1] == own[other].shape[1];
    });
  }
  return sequences;
}

/// With the time left open, a graph shows what each op does with it. A model that needs to know its number of steps is
/// traced for that number, and what it makes of their positions becomes tables.
Graph graph_of_sequences(const Network& model, const Specs& open, const Specs& at_own_length) {
  try {
    return inference_graph(model, open);
  } catch (const InputError& error) {
    require(std::ranges::all_of(at_own_length, [](const Spec& spec) { return spec.shape.known(); }),
            "the model cannot be streamed, since it does not take just any number of steps. {}", error.cause());
  }
  return inference_graph(model, at_own_length);
}

int64_t capacity_for(const PredictorOptions& options, Dim own_steps) {
  if (!options.capacity) return std::clamp(own_steps.code(), default_capacity, largest_capacity);
  require(*options.capacity >= 1 && *options.capacity <= largest_capacity, "'capacity' must be from 1 to {}, got {}.",
          largest_capacity, *options.capacity);
  return *options.capacity;
}

ServedModel served_stream(const Network& model, const PredictorOptions& options) {
  const std::vector<Shape>& shapes = options.input_shapes;
  const Specs own = input_specs(model);
  const std::vector<std::string> names = model.input_names();
  Specs given = own;
  for (size_t i = 0; i < shapes.size(); ++i) {
    require(shapes[i].rank() == own[i].rank(), "the input '{}' has shape {}, but 'input_shapes' gives it {}.", names[i],
            own[i].shape, shapes[i]);
    given[i].shape = shapes[i];
  }
  Specs open = given, at_own_length = given;
  std::vector<Shape> own_shapes;
  Ints places;
  bool fits = true;
  const std::vector<bool> sequences = sequences_among(own, given);
  for (size_t i = 0; i < own.size(); ++i) {
    Shape rest = given[i].shape;
    if (sequences[i]) {
      places.push_back(static_cast<int64_t>(i));
      at_own_length[i].shape[1] = own[i].shape[1];
      open[i].shape[1] = unknown;
      rest[1] = 1;
    }
    require(rest.known(),
            "a stream needs a known batch size and known lengths but for the time, and the input '{}' has "
            "shape {}. Give 'input_shapes'.",
            names[i], given[i].shape);
    fits &= compatible(own_shapes.emplace_back(at_own_length[i].shape), own[i].shape);
  }
  const int64_t first = places.at(0);
  const StreamSettings settings = {.sequences = sequences,
                                   .own_steps = own[first].shape[1],
                                   .run_steps = given[first].shape[1],
                                   .capacity = capacity_for(options, own[first].shape[1]),
                                   .last_step_only = options.last_step_only};
  const Network fitting = fits ? model : with_input_shapes(model, own_shapes);
  const StreamedGraph stream = streamed(graph_of_sequences(fitting, open, at_own_length), given, settings);
  return {FrozenGraph(stream.graph), model.input_names(), places, stream.limit};
}

}  // namespace

ServedModel served_model(const Network& model, const PredictorOptions& options) {
  require(model.built(), "the model '{}' has no input yet. Start it with an Input, or call it once.", model.name());
  const std::vector<Shape>& shapes = options.input_shapes;
  require(shapes.empty() || shapes.size() == model.inputs().size(),
          "the model has {} inputs, but 'input_shapes' has {}.", model.inputs().size(), shapes.size());
  if (options.stateful) return served_stream(model, options);
  require(!options.capacity && !options.last_step_only, "'{}' is for a stream, so it needs 'stateful'.",
          options.capacity ? "capacity" : "last_step_only");
  const Network fitting = shapes.empty() ? model : with_input_shapes(model, shapes);
  return {FrozenGraph(inference_graph(fitting, input_specs(fitting))), model.input_names()};
}

}  // namespace lamina::detail
