#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/serving.h>
#include <lamina/training/predictor.h>

#include <algorithm>
#include <mutex>

#include "core/checks/suspects.h"
#include "core/model/pixel_scale.h"
#include "run/saving/inference.h"
#include "run/served_model.h"

namespace lamina {
namespace {

/// What a call needs. A thread keeps it, so that later calls allocate nothing.
struct CallMemory {
  std::vector<Shape> shapes;
  std::vector<void*> inputs, outputs;
};

}  // namespace

struct Predictor::State : detail::ServedModel {
  Specs inputs;
  /// Guards the two below.
  std::mutex mutex;
  detail::CarriedState carried;
  /// How many steps a stream with a limit has taken.
  int64_t steps = 0;

  explicit State(const detail::ServedModel& model) : ServedModel(model), carried(graph) {
    for (size_t i = 0; i < input_names.size(); ++i)
      inputs.push_back(detail::without_symbols(graph.graph().inputs[i].spec()));
  }

  void check_shape(size_t index, const Shape& shape) const {
    if (shape.known() && compatible(shape, inputs[index].shape)) return;
    refuse("the input '{}' has shape {}, got {}.", input_names[index], inputs[index].shape, shape);
  }

  void check_dtype(size_t index, DType dtype) const {
    require(dtype == inputs[index].dtype, "the input '{}' takes {}, got {}.", input_names[index], inputs[index].dtype,
            dtype);
  }

  /// The number of steps after a call with these shapes.
  int64_t steps_after(std::span<const Shape> shapes) const {
    if (!limit) return 0;
    const int64_t more = shapes[sequences[0]][1];
    for (const int64_t other : sequences) {
      require(shapes[other][1] == more, "the inputs '{}' and '{}' must have the same number of steps, got {} and {}.",
              input_names[sequences[0]], input_names[other], more, shapes[other][1]);
    }
    require(steps + more <= limit->steps,
            "the stream has taken {} steps, and {} more would pass its limit of {}, which comes from {}. Call "
            "reset_state() to start a new sequence.",
            steps, more, limit->steps, limit->cause);
    return steps + more;
  }

  /// Adds the state to the memory's inputs.
  void run(const detail::FrozenGraph::Planned& planned, CallMemory& memory) {
    memory.inputs.insert(memory.inputs.end(), carried.values().begin(), carried.values().end());
    std::unique_lock lock(mutex, std::defer_lock);
    if (!carried.values().empty() || limit) lock.lock();
    const int64_t after = steps_after(memory.shapes);
    detail::require_no_suspects(graph.graph(), input_names, memory.shapes, memory.inputs);
    carried.run(planned, memory.inputs, memory.outputs);
    if (limit) steps = after;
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
  state_ = std::make_shared<State>(detail::served_model(model, options));
}

Predictor::Predictor(const std::string& path, const PredictorOptions& options)
    : Predictor(detail::read_for_inference(path), options) {}

Predictor Predictor::from_bytes(std::span<const std::byte> file, const PredictorOptions& options) {
  return Predictor(detail::read_for_inference(file, "the model's bytes"), options);
}

Specs Predictor::inputs() const { return state_->inputs; }

Specs Predictor::outputs() const {
  Specs specs;
  for (const Tensor& output : state_->graph.graph().outputs) specs.push_back(detail::without_symbols(output.spec()));
  specs.resize(specs.size() - state_->carried.values().size());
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
  return Predictor(std::make_shared<State>(static_cast<const detail::ServedModel&>(*state_)));
}

void Predictor::reset_state() const {
  const std::lock_guard lock(state_->mutex);
  state_->carried.reset();
  state_->steps = 0;
}

std::optional<int64_t> Predictor::capacity() const {
  return state_->limit ? std::optional(state_->limit->steps) : std::nullopt;
}

}  // namespace lamina
