#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/serving.h>
#include <lamina/training/predictor.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/base/layer_classes.h"
#include "core/checks/suspects.h"
#include "core/model/pixel_scale.h"
#include "run/saving/saving.h"

namespace lamina {
namespace {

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
  const Variables from = model.weights(), to = copy.weights();
  for (size_t i = 0; i < from.size(); ++i) {
    require(from[i].spec() == to.at(i).spec(), "with these 'input_shapes' the weight '{}' would have shape {}, not {}.",
            from[i].name(), to[i].shape(), from[i].shape());
    to[i].assign(from[i]);
  }
  return copy;
}

Specs input_specs(const Network& model) {
  Specs specs;
  for (const Tensor& input : model.inputs()) specs.push_back(detail::without_symbols(input.spec()));
  return specs;
}

detail::Graph inference_graph(const Network& model, const Specs& inputs) {
  detail::Trace trace;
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

detail::Graph stream_graph(const Network& model, const std::vector<Shape>& shapes) {
  const Specs own = input_specs(model);
  const std::vector<std::string> names = model.input_names();
  Specs given = own;
  for (size_t i = 0; i < shapes.size(); ++i) {
    require(shapes[i].rank() == own[i].rank(), "the input '{}' has shape {}, but 'input_shapes' gives it {}.", names[i],
            own[i].shape, shapes[i]);
    given[i].shape = shapes[i];
  }
  // With the time left open, the graph shows what each op does with it.
  Specs open = given;
  std::vector<Shape> at_own_length;
  bool fits = true;
  const std::vector<bool> sequences = sequences_among(own, given);
  for (size_t i = 0; i < own.size(); ++i) {
    Shape rest = at_own_length.emplace_back(given[i].shape);
    if (sequences[i]) {
      at_own_length[i][1] = own[i].shape[1];
      open[i].shape[1] = unknown;
      rest[1] = 1;
    }
    require(rest.known(),
            "a stream needs a known batch size and known lengths but for the time, and the input '{}' has "
            "shape {}. Give 'input_shapes'.",
            names[i], given[i].shape);
    fits &= compatible(at_own_length[i], own[i].shape);
  }
  const Network fitting = fits ? model : with_input_shapes(model, at_own_length);
  detail::Graph whole;
  try {
    whole = inference_graph(fitting, open);
  } catch (const InputError& error) {
    refuse("the model cannot be streamed, since it does not take just any number of steps. {}", error.cause());
  }
  return detail::streamed(std::move(whole), given);
}

detail::FrozenGraph frozen(const Network& model, const PredictorOptions& options) {
  require(model.built(), "the model '{}' has no input yet. Start it with an Input, or call it once.", model.name());
  const std::vector<Shape>& shapes = options.input_shapes;
  require(shapes.empty() || shapes.size() == model.inputs().size(),
          "the model has {} inputs, but 'input_shapes' has {}.", model.inputs().size(), shapes.size());
  if (options.stateful) return detail::FrozenGraph(stream_graph(model, shapes));
  const Network fitting = shapes.empty() ? model : with_input_shapes(model, shapes);
  return detail::FrozenGraph(inference_graph(fitting, input_specs(fitting)));
}

/// What a call needs. A thread keeps it, so that later calls allocate nothing.
struct CallMemory {
  std::vector<Shape> shapes;
  std::vector<void*> inputs, outputs;
};

}  // namespace

struct Predictor::State {
  detail::FrozenGraph graph;
  std::vector<std::string> input_names;
  Specs inputs;
  /// Guards the values of `carried`.
  std::mutex mutex;
  Tensors carried;

  State(detail::FrozenGraph frozen_graph, std::vector<std::string> names)
      : graph(std::move(frozen_graph)), input_names(std::move(names)) {
    for (size_t i = 0; i < input_names.size(); ++i)
      inputs.push_back(detail::without_symbols(graph.graph().inputs[i].spec()));
    for (const Tensor& first : graph.first_state())
      carried.push_back(tensor_from_bytes(first.spec(), detail::bytes_of(first), first.spec().bytes()));
  }

  void check_shape(size_t index, const Shape& shape) const {
    if (shape.known() && compatible(shape, inputs[index].shape)) return;
    refuse("the input '{}' has shape {}, got {}.", input_names[index], inputs[index].shape, shape);
  }

  void check_dtype(size_t index, DType dtype) const {
    require(dtype == inputs[index].dtype, "the input '{}' takes {}, got {}.", input_names[index], inputs[index].dtype,
            dtype);
  }

  /// Adds the state to the memory's inputs.
  void run(const detail::FrozenGraph::Planned& planned, CallMemory& memory) {
    for (const Tensor& value : carried) memory.inputs.push_back(detail::bytes_of(value));
    std::unique_lock lock(mutex, std::defer_lock);
    if (!carried.empty()) lock.lock();
    detail::require_no_suspects(graph.graph(), input_names, memory.shapes, memory.inputs);
    planned.run(memory.inputs, memory.outputs);
  }

  void find_shape(size_t index, const InputBuffer& buffer, Shape& shape) const {
    const Spec& input = inputs[index];
    const std::string& name = input_names[index];
    check_dtype(index, buffer.dtype);
    shape = buffer.shape != nullptr ? *buffer.shape : input.shape;
    if (const auto open = std::find(shape.begin(), shape.end(), unknown);
        open != shape.end() && buffer.shape == nullptr) {
      *open = 1;
      require(shape.known(), "the input '{}' has shape {}, so give the buffer its shape.", name, input.shape);
      *open = static_cast<int64_t>(buffer.size) / std::max<int64_t>(shape.elements(), 1);
    }
    check_shape(index, shape);
    require(shape.elements() == buffer.size, "the input '{}' got {} values, which do not fill the shape {}.", name,
            buffer.size, buffer.shape != nullptr ? shape : input.shape);
  }
};

Predictor::Predictor(const Network& model, const PredictorOptions& options) {
  const detail::EagerScope apart;
  detail::require_unscaled_pixels(model);
  state_ = std::make_shared<State>(frozen(model, options), model.input_names());
}

Predictor::Predictor(const std::string& path, const PredictorOptions& options)
    : Predictor(detail::read_model(path, false), options) {}

Predictor Predictor::from_bytes(std::span<const std::byte> file, const PredictorOptions& options) {
  const std::string origin = "the model's bytes";
  const Model model = detail::model_from(
      io::read_model_bytes(file, origin, detail::registered_layer_class, {.defers_training_state = true}), origin,
      false);
  return Predictor(model, options);
}

Specs Predictor::inputs() const { return state_->inputs; }

Specs Predictor::outputs() const {
  Specs specs;
  for (const Tensor& output : state_->graph.graph().outputs) specs.push_back(detail::without_symbols(output.spec()));
  specs.resize(specs.size() - state_->carried.size());
  return specs;
}

Specs Predictor::outputs_for(const std::vector<Shape>& input_shapes) const {
  require(input_shapes.size() == state_->inputs.size(), "the model has {} inputs, got {}.", state_->inputs.size(),
          input_shapes.size());
  for (size_t i = 0; i < input_shapes.size(); ++i) state_->check_shape(i, input_shapes[i]);
  return state_->graph.planned(input_shapes)->outputs();
}

void Predictor::run(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) const {
  require(inputs.size() == state_->inputs.size(), "the model has {} inputs, got {}.", state_->inputs.size(),
          inputs.size());
  thread_local CallMemory spare;
  // Taken, not borrowed: a user's kernel may run another predictor.
  CallMemory memory = std::move(spare);
  if (memory.shapes.size() < inputs.size()) memory.shapes.resize(inputs.size());
  memory.inputs.clear();
  memory.outputs.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    state_->find_shape(i, inputs[i], memory.shapes[i]);
    memory.inputs.push_back(const_cast<void*>(inputs[i].data));  // A plan writes only to the state.
  }

  const auto planned = state_->graph.planned(std::span(memory.shapes).first(inputs.size()));
  const Specs& needed = planned->outputs();
  require(outputs.size() == needed.size(), "the model has {} outputs, got room for {}.", needed.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(outputs[i].dtype == needed[i].dtype && outputs[i].size * size_of(outputs[i].dtype) >= needed[i].bytes(),
            "output {} is {}, but its buffer holds {} values of {}.", i, needed[i], outputs[i].size, outputs[i].dtype);
    memory.outputs.push_back(outputs[i].data);
  }

  state_->run(*planned, memory);
  spare = std::move(memory);
}

Tensors Predictor::predict(const TensorList& inputs) const {
  require(inputs.size() == state_->inputs.size(), "the model has {} inputs, got {}.", state_->inputs.size(),
          inputs.size());
  CallMemory memory;
  for (size_t i = 0; i < inputs.size(); ++i) {
    state_->check_dtype(i, inputs[i].dtype());
    state_->check_shape(i, inputs[i].shape());
    memory.shapes.push_back(inputs[i].shape());
    memory.inputs.push_back(detail::bytes_of(inputs[i]));
  }
  const auto planned = state_->graph.planned(memory.shapes);
  Tensors outputs;
  for (const Spec& output : planned->outputs())
    memory.outputs.push_back(detail::bytes_of(outputs.emplace_back(detail::allocate_tensor(output))));
  state_->run(*planned, memory);
  return outputs;
}

Predictor Predictor::new_stream() const {
  return Predictor(std::make_shared<State>(state_->graph, state_->input_names));
}

void Predictor::reset_state() const {
  const std::lock_guard lock(state_->mutex);
  for (size_t i = 0; i < state_->carried.size(); ++i) {
    const Tensor& first = state_->graph.first_state()[i];
    std::memcpy(detail::bytes_of(state_->carried[i]), detail::bytes_of(first), first.spec().bytes());
  }
}

}  // namespace lamina
