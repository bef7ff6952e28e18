#include "built_in/recurrent/cell.h"

#include <lamina/graph/internal/ir.h>

#include "core/inspect.h"
#include "core/layer_state.h"
#include "core/names.h"

namespace lamina {
namespace detail {

Tensors SequenceCell::one_step(const Tensors& inputs, bool training) {
  const size_t count = state_shapes().size();
  require(inputs.size() == 1 + count, "it takes an input and {} states, got {} tensors.", count, inputs.size());
  PassResult result =
      over_time({ops::expand_dims(inputs[0], 1), {inputs.begin() + 1, inputs.end()}, {}, false, training});
  result.states.insert(result.states.begin(), ops::squeeze(result.outputs, 1));
  return result.states;
}

Cell& cell_of(const Layer& layer) {
  auto* cell = dynamic_cast<Cell*>(&layer.body());
  if (cell == nullptr)
    refuse("{} '{}' is no cell. Use one such as LSTMCell, or derive yours from Cell.", layer.class_name(),
           layer.name());
  return *cell;
}

PassResult run_cell(const Layer& cell, const CellPass& pass) {
  const PrecisionScope products(state_of(cell).dtype.precision());
  if (auto* whole = dynamic_cast<SequenceCell*>(&cell.body())) return whole->over_time(pass);
  const auto step = [&](const Tensors& slices, const Tensors& states) -> Tensors {
    Tensors inputs = slices;
    inputs.insert(inputs.end(), states.begin(), states.end());
    Tensors results = cell(inputs, {.training = pass.training}, {});
    require(results.size() == inputs.size(), "the cell '{}' must give an output and {} states, got {} tensors.",
            cell.name(), states.size(), results.size());
    return results;
  };
  const Tensors results = prim::scan_over_time(step, {pass.sequence}, pass.states, pass.mask, pass.reverse);
  return {results[0], {results.begin() + 1, results.end()}};
}

Specs state_specs(const Layer& cell, Dim batch, DType dtype) {
  Specs specs;
  for (Shape shape : cell_of(cell).state_shapes()) {
    shape.insert(shape.begin(), batch);
    specs.push_back({shape, dtype});
  }
  return specs;
}

}  // namespace detail

namespace {

struct StackedRNNCellsBody : LayerBody<StackedRNNCellsOptions>, detail::SequenceCell {
  static constexpr auto class_name = "StackedRNNCells";

  void set_up() override {
    // Keras names the items of a list by their classes.
    detail::NameCounter names;
    for (const Layer& cell : options.cells) {
      detail::cell_of(cell);
      if (!trainable()) cell.set_trainable(false);
      detail::state_of(*this).sublayers.push_back({"cells/" + names.next(detail::snake_case(cell.class_name())), cell});
      detail::state_of(*this).sublayer_bodies.insert(&cell.body());
    }
  }

  void build(const Shape& input) override {
    detail::Trace scratch;
    Tensor x = scratch.add_input({input, options.dtype});
    for (const Layer& cell : options.cells) {
      detail::build_once(cell, {x.spec()});
      Tensors inputs = scratch.add_inputs(detail::state_specs(cell, x.shape()[0], options.dtype));
      inputs.insert(inputs.begin(), x);
      x = cell(inputs, {}, {})[0];
    }
  }

  std::vector<Shape> state_shapes() const override {
    std::vector<Shape> all;
    for (const Layer& cell : options.cells) {
      for (const Shape& shape : detail::cell_of(cell).state_shapes()) all.push_back(shape);
    }
    return all;
  }

  // No cell looks at a later one, so each can make its whole pass in turn.
  detail::PassResult over_time(const detail::CellPass& pass) override {
    detail::PassResult all{pass.sequence, {}};
    for (const Layer& cell : options.cells) {
      const auto first = pass.states.begin() + std::ssize(all.states);
      const Tensors states(first, first + std::ssize(detail::cell_of(cell).state_shapes()));
      const detail::PassResult own =
          detail::run_cell(cell, {all.outputs, states, pass.mask, pass.reverse, pass.training});
      all.outputs = own.outputs;
      all.states.insert(all.states.end(), own.states.begin(), own.states.end());
    }
    return all;
  }

  Tensors call_many(const Tensors& inputs, const CallArgs& args) override { return one_step(inputs, args.training); }
};

}  // namespace

StackedRNNCells::StackedRNNCells(StackedRNNCellsOptions options)
    : Layer(detail::make_built_in<StackedRNNCellsBody>(std::move(options))) {}

void detail::add_recurrent_layers(Registry<Layer>& registry) {
  add_layers<StackedRNNCellsBody>(registry);
  add_cell_layers(registry);
  add_rnn_layers(registry);
  add_bidirectional_layer(registry);
  add_time_distributed_layer(registry);
}

}  // namespace lamina
