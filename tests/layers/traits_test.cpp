// A user's layer that declares a trait is treated like the built-in layers that have it.

#include <lamina/io/yaml.h>
#include <lamina/layers/core.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/lookup.h>
#include <lamina/layers/merging.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "core/base/layer_classes.h"
#include "keras/config/config.h"
#include "layer_cases.h"

namespace lamina::test {
namespace {

struct TraitOptions {
  LAMINA_LAYER_OPTIONS()
};

/// It gives its last input.
struct LastInputBody : LayerBody<TraitOptions> {
  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override { return {inputs.back()}; }
};

struct PickBody : LastInputBody {
  static constexpr auto class_name = "Pick";
  static constexpr auto input_form = InputForm::list;
  static constexpr bool merges_inputs = true;
  /// A variable is no trait.
  bool is_recurrent = true;
};

struct AttendBody : LastInputBody {
  static constexpr auto class_name = "Attend";
  static constexpr auto input_form = InputForm::query_value_key;

  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    return {inputs[0] * ops::cast(inputs[1].mask(), DType::float32)};
  }
};

struct ResumeBody : LayerBody<TraitOptions> {
  static constexpr auto class_name = "Resume";
  static constexpr std::array keywords = {"initial_state"};
  static constexpr bool is_recurrent = true;

  Tensor call(const Tensor& x, const CallArgs& args) override { return x - args.initial_state.at(0); }
};

struct IdsBody : LastInputBody {
  static constexpr auto class_name = "Ids";
  static constexpr bool reads_ids = true;
};

struct PaddedBody : LayerBody<TraitOptions> {
  static constexpr auto class_name = "Padded";
  static constexpr bool makes_mask = true;

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x.with_mask(ops::not_equal(x, 0)); }
};

/// A text's only token is its length.
struct LengthsBody : LastInputBody, detail::TextReader {
  static constexpr auto class_name = "Lengths";

  bool lacks_vocabulary() const override { return false; }
  void adapt(const std::vector<std::string>& /*texts*/) override {}
  int32_t number_count() const override { return 100; }
  int32_t padding_number() const override { return 0; }
  Tensor ids(const std::vector<std::string>& texts) const override {
    std::vector<int32_t> lengths;
    lengths.reserve(texts.size());
    for (const std::string& text : texts) lengths.push_back(static_cast<int32_t>(text.size()));
    return tensor(lengths, {texts.size(), 1});
  }
};

/// The archive is not compressed, so its text holds Keras's JSON.
std::string saved_json(const Model& model) {
  const Scratch folder;
  model.save(folder / "model.keras");
  std::string text = folder.read("model.keras");
  std::erase(text, ' ');
  return text;
}

Model reloaded(const Model& model) {
  const Scratch folder;
  model.save(folder / "model.keras");
  return load_model(folder / "model.keras");
}

TEST_CASE("the registry has the traits of each class, also under an alias", "[traits]") {
  const auto listed = [](const LayerTraits& traits) {
    return std::tuple(traits.keywords.size(), traits.input_form, traits.passes_mask, traits.makes_mask,
                      traits.merges_inputs, traits.is_recurrent, traits.reads_ids, traits.is_lookup, traits.reads_text,
                      traits.splits_text);
  };
  for (const LayerCase& each : layer_cases()) {
    CAPTURE(each.yaml);
    const Layer layer = Layer::from_config(parse_yaml(each.yaml));
    CHECK((listed(layer.traits()) == listed(layer_traits(layer.class_name()))));
  }
  CHECK(layer_traits("ConvLSTM2D").is_recurrent);
  CHECK(layer_traits("Sequential").is_model);
  CHECK((listed(layer_traits("NoSuchLayer")) == listed({})));

  Registry<Layer> own("layer", [](Registry<Layer>& /*registry*/) {});
  const auto make = [](const Config& /*arguments*/) { return Layer(); };
  own.add("Ids", make);
  own.add_alias("ids", "Ids");
  own.set_traits("Ids", {.reads_ids = true});
  CHECK(own.traits("ids").reads_ids);
  own.add("Ids", make);
  CHECK(!own.traits("Ids").reads_ids);
}

TEST_CASE("a user's merging layer needs named inputs, and gets a list in Keras's files", "[traits]") {
  register_layer<LayerOf<PickBody>>();
  CHECK(!layer_traits("Pick").is_recurrent);
  CHECK_THROWS_WITH(Network::from_config(parse_yaml("{input: {shape: [2]}, layers: [ReLU, Pick]}")),
                    Says("Pick 'pick': it needs at least two inputs"));
  const Tensor x = Input({.shape = {2}});
  for (const Layer& merge : {Layer(Add()), Layer(LayerOf<PickBody>())})
    CHECK_THAT(saved_json(Model(x, merge({x}))), Says(R"("args":[[{)"));
  CHECK_THAT(saved_json(Model(x, Identity()({x}))), !Says(R"("args":[[{)"));
}

TEST_CASE("a user's attention layer has its masks by name in Keras's files", "[traits]") {
  register_layer<LayerOf<AttendBody>>();
  const Tensor x = Input({.shape = {2}}), mask = Input({.shape = {2}, .dtype = DType::boolean});
  const Model model({x, mask}, LayerOf<AttendBody>()({x, x}, {.mask = {Tensor(), mask}}));
  CHECK_THAT(saved_json(model), Says(R"("kwargs":{"value_mask":)") && Says(R"("shapes_dict")"));
  CHECK(mismatch(reloaded(model)({tensor({{3, 4}}), tensor({{0, 1}}, DType::boolean)})[0], tensor({{0, 4}})) == "");
}

TEST_CASE("a user's recurrent layer takes the states that Keras passed by position", "[traits]") {
  register_layer<LayerOf<ResumeBody>>();
  const Tensor x = Input({.shape = {1}}), state = Input({.shape = {1}});
  const Model model({x, state}, LayerOf<ResumeBody>()(x, {.initial_state = state}));
  Config json = io::to_keras_config(model.config(), {}, detail::registered_layer_class).json;
  std::vector<Config> layers = json.at("config").at("layers").items();
  Config node = layers.back().at("inbound_nodes").items().at(0);
  node.find("args")->push_back(node.find("kwargs")->take("initial_state"));
  layers.back().set("inbound_nodes", Config::list({node}));
  json.find("config")->set("layers", Config::list(layers));

  const Network read = Network::from_config(io::from_keras_config(json, detail::registered_layer_class).architecture);
  CHECK(read({tensor({{5}}), tensor({{3}})})[0].item<double>() == 2);
}

TEST_CASE("the ids that a user's layer reads are not rounded to its dtype", "[traits]") {
  const Tensor id = tensor({{16'777'217}}, DType::float64);
  CHECK(LayerOf<IdsBody>()(id).item<double>() == 16'777'217);
  CHECK(LayerOf<PickBody>()(id).item<double>() == 16'777'216);
}

TEST_CASE("after a user's layer that makes a mask, a nested model's call names its mask for Keras", "[traits]") {
  register_layer<LayerOf<PaddedBody>>();
  const Tensor x = Input({.shape = {2}}), inner = Input({.shape = {2}});
  const Model nested(inner, Identity()(inner));
  CHECK_THAT(saved_json(Model(x, nested(LayerOf<PaddedBody>()(x)))), Says(R"("mask":[null])"));
  CHECK_THAT(saved_json(Model(x, nested(Identity()(x)))), !Says(R"("mask":[null])"));
}

TEST_CASE("any layer that reads text can have an input of strings", "[traits]") {
  register_layer<LayerOf<LengthsBody>>();
  const Network network = Network::from_config(parse_yaml("{input: {shape: [1], dtype: string}, layers: [Lengths]}"));
  CHECK(network(text_ids(network, {"four"})).item<int>() == 4);
  CHECK(network.config().arguments().at("input").at("dtype") == Config("string"));
}

}  // namespace
}  // namespace lamina::test
