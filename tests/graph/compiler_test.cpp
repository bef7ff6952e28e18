#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/variable.h>

#include <random>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "compiler/arena_allocator.h"
#include "compiler/lower.h"
#include "compiler/simplify.h"

namespace lamina::test {
namespace {

struct RuleCase {
  std::string rule;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> body;
  /// 0 for a near miss, which the rule must leave alone.
  size_t nodes_saved;
};

std::vector<RuleCase> rule_cases() {
  using namespace ops;
  using X = const Tensors&;
  return {
      {"merge_reshapes",
       {{2, 6}},
       [](X x) {
         return exp(reshape(reshape(x[0], {3, 4}), {12}));
       },
       1},
      {"merge_reshapes",
       {{2, 6}},
       [](X x) {
         return exp(reshape(reshape(x[0], {3, 4}), {2, 6}));
       },
       2},
      {"drop_broadcast",
       {{3}, {2, 3}},
       [](X x) {
         return broadcast_to(x[0], {2, 3}) - x[1];
       },
       1},
      {"drop_broadcast",
       {{2, 1}, {2, 3}},
       [](X x) {
         return x[1] / broadcast_to(x[0], {2, 3});
       },
       1},
      {"drop_broadcast",
       {{3}, {3}},
       [](X x) {
         return broadcast_to(x[0], {2, 3}) * x[1];
       },
       0},
      {"drop_times_one", {{3}}, [](X x) { return exp(x[0]) * 1; }, 1},
      {"drop_times_one", {{3}}, [](X x) { return 1 * x[0]; }, 1},
      {"drop_times_one",
       {{3}},
       [](X x) {
         return x[0] * ones({1, 1});
       },
       0},
      {"drop_times_one", {{3}}, [](X x) { return x[0] * 2; }, 0},
      {"drop_widening",
       {{6}},
       [](X x) {
         return cast(reshape(cast(cast(x[0], DType::bfloat16), DType::float32), {2, 3}), DType::bfloat16);
       },
       2},
      // float32 does not hold every float64, so this pair of casts rounds.
      {"drop_widening",
       {{6}},
       [](X x) { return cast(cast(cast(x[0], DType::float64) / 3, DType::float32), DType::float64); },
       0},
      {"fold_transposes", {{3, 2}, {3, 4}}, [](X x) { return matmul(transpose(x[0]), x[1]); }, 1},
      {"fold_transposes", {{3, 2}, {4, 3}}, [](X x) { return matmul(transpose(x[0]), transpose(x[1])); }, 2},
      {"fold_transposes",
       {{2, 2, 2}, {2, 2, 2}},
       [](X x) {
         return matmul(transpose(x[0], {1, 0, 2}), x[1]);
       },
       0},
  };
}

TEST_CASE("a large eager result takes the memory of a freed one, never that of one in use", "[compiler]") {
  const DeviceScope device("cpu");
  const Tensor x = ops::ones({100000});
  const auto address = [](const Tensor& values) { return reinterpret_cast<uintptr_t>(detail::bytes_of(values)); };
  Tensor doubled = x + x;
  const uintptr_t first = address(doubled);
  Tensor alias = ops::reshape(doubled, {10, 10000});
  doubled = {};
  const Tensor tripled = x * 3;
  CHECK(address(tripled) != first);
  CHECK(alias.values<float>().back() == 2);
  alias = {};
  const Tensor negated = -x;
  CHECK(address(negated) == first);
  CHECK(negated.values<float>().back() == -1);
}

TEST_CASE("each simplification fires where it may, and changes no result", "[compiler]") {
  const DeviceScope device("reference");
  for (const detail::RewriteRule& rule : detail::simplification_rules()) {
    CAPTURE(rule.name);
    bool fired = false;
    for (const RuleCase& each : rule_cases()) {
      if (each.rule != rule.name) continue;
      Tensors inputs;
      for (const Shape& shape : each.shapes) inputs.push_back(seeded(shape, inputs.size()));
      const Specs specs = specs_of(inputs);
      const detail::Graph graph = [&] {
        detail::Trace trace;
        return trace.finish({each.body(trace.add_inputs(specs))});
      }();
      const detail::Graph off = detail::lower(graph, specs, "reference", {}),
                          on = detail::lower(graph, specs, "reference", {rule});
      INFO(detail::listing(off) << "became\n" << detail::listing(on));
      CHECK(on.nodes.size() + each.nodes_saved == off.nodes.size());
      CHECK(mismatch(detail::replay(on, inputs), detail::replay(off, inputs), 1e-6) == "");
      fired |= on.nodes.size() < off.nodes.size();
    }
    CHECK(fired);
  }
}

/// The seed decides the steps. They are exact on small whole numbers, so no rewrite may change a bit.
Tensors random_program(uint64_t seed, const Variables& variables, const Tensors& inputs) {
  std::mt19937_64 dice(seed);
  Tensors values = inputs;
  const auto value = [&] { return values[values.size() - 1 - dice() % std::min<size_t>(values.size(), 6)]; };
  const auto variable = [&] { return variables[dice() % variables.size()]; };
  const Shape shape = inputs[0].shape();
  for (uint64_t steps = 1 + dice() % 16; steps > 0; --steps) {
    const Tensor a = value(), b = value();
    const Variable v = variable(), w = variable();
    switch (dice() % 14) {
      case 0:
      case 1: values.push_back(v.read()); break;
      case 2: v.assign(a); break;
      case 3: v.assign(w); break;
      case 4: v.assign_add(ops::sign(a)); break;
      case 5: {
        const Tensor first = v.read();
        v.assign(w);
        w.assign(first);
        break;
      }
      case 6: v.assign(ops::reshape(ops::reshape(w, {-1}), shape)); break;
      case 7: values.push_back(ops::reshape(-ops::reshape(a, {-1}), shape)); break;
      case 8: values.push_back(ops::clip(a - b, -9, 9)); break;
      case 9: values.push_back(ops::transpose(a) * 1); break;
      case 10: v.assign(ops::clip(ops::matmul(ops::transpose(v), a), -9, 9)); break;
      case 11: values.push_back(ops::relu(a) - ops::max(v, {.axis = 0})); break;
      case 12: v.assign(ops::transpose(v)); break;
      default: v.assign(2);
    }
  }
  return {value(), value(), ops::reshape(value(), {-1}), values[dice() % values.size()]};
}

/// All that a caller can see over three calls, looked at only after the last.
Tensors observe(uint64_t seed, bool compile, bool holds_snapshots) {
  const auto whole_numbers = [](uint64_t number) { return ops::floor(seeded({5, 5}, number, -9, 9)); };
  const Variables variables = {Variable(whole_numbers(1)), Variable(whole_numbers(2)), Variable(whole_numbers(3))};
  std::function<Tensors(const Tensors&)> program = [&](const Tensors& x) { return random_program(seed, variables, x); };
  if (compile) program = function(program);
  Tensors seen, inputs = {whole_numbers(4), whole_numbers(5)};
  for (int call = 0; call < 3; ++call) {
    const Tensors outputs = program(inputs);
    // Copies leave a variable as the only owner of its memory, which is when a plan may write in place.
    for (const Tensors& tensors : {inputs, outputs, Tensors(variables.begin(), variables.end())}) {
      for (const Tensor& x : tensors) seen.push_back(holds_snapshots ? x : tensor(x.to_vector<float>(), x.shape()));
    }
    inputs = {outputs[0], call == 0 ? variables[0].read() : outputs[0]};
  }
  return seen;
}

TEST_CASE("random programs with variables give compiled what they give eagerly", "[compiler]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const Tensors expected = observe(seed, false, false);
    for (const bool holds_snapshots : {false, true}) {
      CAPTURE(current_device(), seed, holds_snapshots);
      REQUIRE(mismatch(observe(seed, true, holds_snapshots), expected) == "");
    }
  }
}

TEST_CASE("the arena takes the smallest gap, joins gaps, and grows from a gap at its end", "[compiler]") {
  detail::ArenaAllocator arena;
  for (const size_t bytes : {128, 1, 64, 0}) arena.allocate(bytes);
  REQUIRE(arena.size() == 320);
  arena.release(0, 128);
  arena.release(192, 64);
  SECTION("smallest") { CHECK(arena.allocate(10) == 192); }
  SECTION("joined") {
    arena.release(128, 1);
    CHECK(arena.allocate(256) == 0);
  }
  SECTION("at the end") {
    arena.release(256, 0);
    CHECK(arena.allocate(192) == 192);
    CHECK(arena.size() == 384);
  }
}

TEST_CASE("live blocks of the arena are aligned and never overlap", "[compiler]") {
  std::mt19937_64 dice(1);
  detail::ArenaAllocator arena;
  std::map<size_t, size_t> live;
  for (int step = 0; step < 2000; ++step) {
    if (live.size() > dice() % 40) {
      const auto block = std::next(live.begin(), static_cast<int>(dice() % live.size()));
      arena.release(block->first, block->second);
      live.erase(block);
      continue;
    }
    const size_t bytes = 1 + dice() % 1000;
    REQUIRE(live.emplace(arena.allocate(bytes), bytes).second);
    size_t end = 0;
    for (const auto& [offset, length] : live) {
      if (offset < end || offset % 64 != 0) FAIL("step " << step << " gave the offset " << offset);
      end = offset + length;
    }
    REQUIRE(end <= arena.size());
  }
  for (const auto& [offset, bytes] : live) arena.release(offset, bytes);
  CHECK(arena.allocate(arena.size()) == 0);
}

}  // namespace
}  // namespace lamina::test
