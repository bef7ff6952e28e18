#include "built_in/recurrent/cell.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

bool mode_of(const Layer& layer, const char* key) {
  const Config arguments = layer.config().arguments();
  require(arguments.find(key) != nullptr, "Bidirectional needs a recurrent layer, got {} '{}'.", layer.class_name(),
          layer.name());
  return arguments.at(key).as_bool();
}

Layer copy_of(const Layer& layer, const std::string& name, bool go_backwards) {
  Config config = layer.config();
  Config& arguments = *config.find(layer.class_name());
  arguments.set("name", name);
  arguments.set("go_backwards", go_backwards);
  arguments.take("keras3_masks");
  // Or the two directions would repeat different outputs at a masked step.
  arguments.set("zero_output_for_mask", mode_of(layer, "return_sequences"));
  return Layer::from_config(config);
}

std::string with_prefix(const std::string& prefix, const std::string& name) {
  return name.starts_with(prefix) ? name : prefix + name;
}

struct BidirectionalBody : LayerBody<BidirectionalOptions> {
  static constexpr auto class_name = "Bidirectional";
  static constexpr std::array keywords = {"initial_state"};
  static constexpr bool is_recurrent = true;
  bool returns_sequences = false;

  void set_up() override {
    detail::state_of(*this).states_hide_mask = options.keras3_masks;
    const Layer forward = options.layer, given = options.backward_layer;
    const Layer backward = given != Layer() ? copy_of(given, given.name(), mode_of(given, "go_backwards"))
                                            : copy_of(forward, with_prefix("backward_", forward.name()), true);
    require(mode_of(forward, "go_backwards") != mode_of(backward, "go_backwards"),
            "Bidirectional's two layers must differ in 'go_backwards'.");
    for (const char* key : {"stateful", "return_sequences", "return_state"})
      require(mode_of(forward, key) == mode_of(backward, key), "Bidirectional's two layers must agree in '{}'.", key);
    returns_sequences = mode_of(forward, "return_sequences");
    options.layer = add_sublayer(
        "forward_layer", copy_of(forward, with_prefix("forward_", forward.name()), mode_of(forward, "go_backwards")));
    options.backward_layer = add_sublayer("backward_layer", backward);
  }

  Tensors merged(const Tensor& a, const Tensor& b) const {
    if (!options.merge_mode) return {a, b};
    if (options.merge_mode == "concat") return {ops::concatenate({a, b}, -1)};
    if (options.merge_mode == "mul") return {a * b};
    return {options.merge_mode == "sum" ? a + b : (a + b) / 2};
  }

  Tensors call_many(const Tensors& inputs, const CallArgs& args) override {
    const Tensors& states = args.initial_state;
    require(states.size() % 2 == 0, "its 'initial_state' needs as many states for each direction, got {} in all.",
            states.size());
    const auto middle = states.begin() + std::ssize(states) / 2;
    const Tensors forward = options.layer(inputs, {.initial_state = Tensors(states.begin(), middle)}, {});
    const Tensors backward = options.backward_layer(inputs, {.initial_state = Tensors(middle, states.end())}, {});

    Tensors outputs =
        merged(forward[0], returns_sequences ? Tensor(record(prim::ReverseTime{}, {backward[0]})) : backward[0]);
    for (Tensor& output : outputs) output = output.with_mask(forward[0].mask());
    for (const Tensors* results : {&forward, &backward})
      outputs.insert(outputs.end(), results->begin() + 1, results->end());
    return outputs;
  }
};

}  // namespace

Bidirectional::Bidirectional(BidirectionalOptions options)
    : Layer(detail::make_built_in<BidirectionalBody>(std::move(options))) {}

void detail::add_bidirectional_layer(Registry<Layer>& registry) { add_layers<BidirectionalBody>(registry); }

}  // namespace lamina
