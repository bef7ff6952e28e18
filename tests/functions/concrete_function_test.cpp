#include <lamina/graph/container.h>
#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/streams.h>
#include <lamina/io/functions.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/normalization.h>

#include <random>

#include "../support/catch.h"
#include "../support/finite_differences.h"
#include "../support/probe_ops.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using Names = std::vector<std::string>;

Names names_of(const std::vector<ConcreteFunction::Port>& ports) {
  Names names;
  for (const auto& port : ports) names.push_back(port.name);
  return names;
}

TEST_CASE("a concrete function has a unique name, and a name for each input and output", "[function]") {
  const auto many = function(
      [](const Tensors& x) {
        return Tensors{x[0], x[0] + x[1], x[2]};
      },
      {.name = "many", .input_names = {"x", "x", "x_1"}, .output_names = {"", "sum"}});
  const ConcreteFunction concrete = many.concrete(Tensors(4, tensor(1)));
  CHECK(names_of(concrete.inputs()) == Names{"x", "x_2", "x_1", "input_3"});
  CHECK(names_of(concrete.outputs()) == Names{"output_0", "sum", "output_2"});
  CHECK_THAT(concrete.name(), Says("many"));
  CHECK(concrete.name() != many.concrete(Tensors(3, tensor(1))).name());

  CHECK(concrete({tensor(1), tensor(2), tensor(3), tensor(4)})[1].item<int>() == 3);
  CHECK_THROWS_WITH(concrete(tensor(1)), Says("takes 4 tensors, got 1"));
  CHECK_THROWS_WITH(concrete(Tensors(4, tensor({1, 2}))), Says("takes float32 () as 'x', got float32 (2,)"));
}

TEST_CASE("a concrete function lists its variables, stateful ops and nodes", "[function]") {
  const Variable scale(tensor(2), {.name = "scale"}), calls(tensor(0), {.name = "calls"});
  const auto count = function([&] { calls.assign_add(1); }, {.name = "count"});
  const auto step = function(
      [&](T x) {
        count();
        return noted(x * scale);
      },
      {.name = "step"});
  const ConcreteFunction concrete = step.concrete(tensor({1, 2}));
  CHECK(concrete.variables() == Variables{scale, calls});
  CHECK(concrete.stateful_ops() ==
        Names{"call that assigns to 'calls' in function 'step'", "test_note in function 'step'"});
  CHECK(concrete.callees().at(0).stateful_ops() == Names{"assign to 'calls' in function 'count'"});
  for (const std::string& line :
       Names{"function " + concrete.name(), "variable %1 is 'scale'", "result 1 is assigned to 'calls'",
             "float32 (2,) = multiply(%0, %1)", "function " + count.concrete().name(), "= add(%0, 1"})
    CHECK_THAT(concrete.listing(), Says(line));
  CHECK(calls.item<int>() == 0);
}

TEST_CASE("attributes keep their types, also through a file", "[function]") {
  const Scratch folder;
  const ConcreteFunction helper = function([](T x) { return x + 1; }).concrete(tensor(0));
  const ConcreteFunction concrete = function([](T x) { return x; }).concrete(tensor(0));
  std::map<std::string, ConcreteFunction::Attribute> plain = {
      {"flag", true}, {"count", 2}, {"rate", 2.0}, {"text", "2"}};
  for (const auto& [name, value] : plain) concrete.set_attribute(name, value);
  concrete.set_attribute("helper", helper);
  CHECK_THROWS_WITH(helper.set_attribute("owner", concrete), Says("refer to itself"));

  save_function(folder / "f.json", concrete);
  auto found = load_function(folder / "f.json").attributes();
  CHECK(std::get<ConcreteFunction>(found.at("helper"))(tensor(4))[0].item<int>() == 5);
  found.erase("helper");
  CHECK(found == plain);
  CHECK(std::get<std::string>(found.at("text")) == "2");
}

ConcreteFunction stateful_function() {
  const BatchNormalization bn({.momentum = 0.5});
  const Dropout dropout({.rate = 0.5, .seed = 3});
  const Tensor offset = tensor({0.25, -1});
  const auto round = [&](const Tensors& state) {
    return Tensors{state[0] + 1, dropout(bn(state[1], {.training = true}), {.training = true}) + offset};
  };
  const auto step = [&](T x) {
    return while_loop([](const Tensors& state) { return state[0] < 2; }, round, Tensors{tensor(0), x})[1];
  };
  return function(step, {.name = "step", .input_signature = Specs{{{unknown, 2}}}, .input_names = {"rows"}})
      .concrete(seeded({4, 2}, 0));
}

TEST_CASE("a stored function goes on from its variables' values, with state of its own", "[function]") {
  const Scratch folder;
  const ConcreteFunction original = stateful_function();
  original(seeded({4, 2}, 1));
  save_function(folder / "step.json", original);
  const ConcreteFunction loaded = load_function(folder / "step.json");
  CHECK(loaded.name() != original.name());
  CHECK(names_of(loaded.inputs()) == Names{"rows"});
  CHECK(loaded.stateful_ops() == original.stateful_ops());
  for (const int rows : {3, 8}) CHECK(mismatch(loaded(seeded({rows, 2}, 2)), original(seeded({rows, 2}, 2))) == "");
  REQUIRE(loaded.variables().size() == 5);
  for (size_t i = 0; i < 5; ++i) {
    CHECK(loaded.variables()[i] != original.variables()[i]);
    CHECK(loaded.variables()[i].role() == original.variables()[i].role());
    CHECK(mismatch(loaded.variables()[i].read(), original.variables()[i].read()) == "");
  }
}

TEST_CASE("a function stored in version 1 of the format opens and runs", "[function]") {
  const Tensor x = tensor({{1, 10}, {3, 14}, {5, 12}});
  const ConcreteFunction stored = load_function(source_path("tests/functions/version1.json"));
  CHECK(mismatch(stored(x)[0], stateful_function()(x)[0], 1e-6) == "");
}

TEST_CASE("a stored function finds a shared variable by its name", "[function]") {
  const Variable total(tensor(1), {.name = "total", .container = "stored", .shared = true});
  const Config stored = function([&] { total.assign_add(1); }).concrete().config();
  total.assign(10);
  ConcreteFunction::from_config(stored)({});
  CHECK(total.item<int>() == 11);
  reset(local_target, {"stored"});
}

TEST_CASE("every op and its derivatives give the same after being stored", "[function]") {
  const DeviceScope device("reference");
  for (const GradientCase& each : gradient_cases()) {
    CAPTURE(each.name);
    const Tensors inputs = each.inputs();
    const auto compiled = function(reverse_gradients(each.body), {.input_signature = each.signature()});
    CHECK(mismatch(ConcreteFunction::from_config(compiled.concrete(inputs).config())(inputs), compiled(inputs)) == "");
  }
}

TEST_CASE("what cannot be stored is refused by name, and no file is left", "[function]") {
  const Scratch folder;
  const FifoQueue queue(Specs{{}});
  CHECK_THAT(refusal([&] { save_function(folder / "f.json", function([&] { queue.dequeue(); }).concrete()); }),
             Says("the op 'dequeue' cannot be stored"));
  CHECK(folder.listing().empty());
}

/// The config with its `countdown`th value, in depth-first order, replaced.
Config damaged(const Config& config, int& countdown, const Config& replacement) {
  if (countdown-- == 0) return replacement;
  if (!config.is_list() && !config.is_map()) return config;
  Config copy = config.is_list() ? Config::list() : Config::map();
  if (config.is_list()) {
    for (const Config& item : config.items()) copy.push_back(damaged(item, countdown, replacement));
  } else {
    for (const std::string& key : config.keys()) copy.set(key, damaged(config.at(key), countdown, replacement));
  }
  return copy;
}

TEST_CASE("a damaged file is refused with its name, or is a sound function", "[function]") {
  const Scratch folder;
  CHECK_THAT(refusal([&] { load_function(folder / "none.json"); }), Says("none.json"));
  CHECK_THAT(refusal([&] { load_function(folder.write("other.json", "[1]")); }),
             Says("other.json") && Says("no stored function"));
  Config stored = stateful_function().config();
  const std::vector<Config> replacements = {-1, 0, 3, 1000, "text", nullptr, Config::list()};
  std::mt19937 random(1);
  int refused = 0;
  for (int place = 0, countdown = -1; countdown < 0; place += 3) {
    countdown = place;
    const Config changed = damaged(stored, countdown, replacements[random() % replacements.size()]);
    try {
      ConcreteFunction::from_config(changed);
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
  stored.set("version", 2);
  CHECK_THROWS_WITH(ConcreteFunction::from_config(stored), Says("version 2"));
}

}  // namespace
}  // namespace lamina::test
