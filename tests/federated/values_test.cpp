#include <lamina/graph/function.h>
#include <lamina/io/internal/containers.h>

#include <array>
#include <bit>
#include <random>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "samples.h"

using namespace lamina;
using namespace lamina::test;
using namespace std::string_literals;

namespace {

Value random_value(std::mt19937& random, int depth) {
  const auto pick = [&](unsigned count) { return static_cast<int>(random() % count); };
  const int kind = depth == 0 ? 0 : pick(4);
  if (kind == 0) {
    Shape shape(pick(3));
    for (Dim& length : shape) length = pick(4);
    return ops::cast(seeded(shape, random(), -3, 3), static_cast<DType>(pick(5)));
  }
  if (kind == 1) return Value::sequence(std::vector(1 + pick(3), random_value(random, depth - 1)));
  std::vector<Value> items(pick(4));
  std::vector<std::string> names;
  for (Value& item : items) {
    item = random_value(random, depth - 1);
    if (kind == 3) names.push_back("item " + std::to_string(names.size()));
  }
  return Value::structure(items, names);
}

/// A computation of every kind.
Computation every_kind() {
  const Computation x = Computation::reference("x", Type::structure({scalar(), scalar()}, {"a", "b"}));
  const Computation y = Computation::reference("y", scalar());
  const Computation host = Computation::host("train", Type::function(scalar(), scalar()));
  return Computation::lambda(
      x, Computation::block({{"y", times(3)(x["b"])}},
                            Computation::structure({host(y), federated_value(constant(1), Placement::clients)})));
}

std::string with_checksum(std::string bytes) {
  const uint32_t checksum = io::checksum(bytes);
  return bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

}  // namespace

TEST_CASE("a type accepts only what fits it", "[federated]") {
  const Type any = Type::tensor({unknown}), three = Type::tensor({3});
  const auto is_wider = [](const Type& wide, const Type& narrow) {
    return wide.accepts(narrow) && !narrow.accepts(wide) && wide != narrow;
  };
  CHECK(is_wider(any, three));
  CHECK(is_wider(Type::structure({three}, {"a"}), Type::structure({three})));
  CHECK(is_wider(Type::sequence(any), Type::sequence(three)));
  CHECK(is_wider(Type::at_clients(three), Type::at_clients(three, true)));
  CHECK(is_wider(Type::function(three, any), Type::function(any, three)));

  const std::vector<Type> unrelated = {three,
                                       scalar(),
                                       Type::tensor({3}, DType::float64),
                                       Type::tensor({3, 1}),
                                       Type(),
                                       Type::structure({three}, {"a"}),
                                       Type::structure({three}, {"b"}),
                                       Type::structure({three, three}),
                                       Type::sequence(three),
                                       Type::function(three, three),
                                       Type::at_server(three),
                                       Type::at_clients(three, true),
                                       Type::of_placements()};
  for (size_t i = 0; i < unrelated.size(); ++i) {
    INFO(to_text(unrelated[i]));
    for (size_t j = 0; j < unrelated.size(); ++j) CHECK(unrelated[i].accepts(unrelated[j]) == (i == j));
    CHECK(type_from_bytes(to_bytes(unrelated[i])) == unrelated[i]);
  }
}

TEST_CASE("types and values read as in the manual", "[federated]") {
  const Type state = Type::structure({Type::tensor({unknown, 3}), Type::tensor({}, DType::int64)}, {"w", "n"});
  CHECK(to_text(Type::function(Type::at_server(state), Type::at_clients(Type::sequence(scalar())))) ==
        "(<w=float32[None,3], n=int64>@server -> {float32*}@clients)");
  CHECK(to_text(numbers_at_clients({1, 2, 3, 4, 5})) == "{float32, float32, float32 and 2 more}@clients");
  CHECK(to_text(every_kind()) == "(x -> (let y=graph(x[1]) in <train(y), federated_value(float32)>))");
  CHECK(to_text(type_of(Value::at_clients({tensor({{1, 2}}), tensor({{1, 2}, {3, 4}})}))) ==
        "{float32[None,2]}@clients");
}

TEST_CASE("what makes no sense is refused as it is put together", "[federated]") {
  const Computation x = Computation::reference("x", scalar()), list = Computation::reference("x", Type::tensor({2}));
  CHECK_THROWS_WITH(Type::at_clients(Type::at_server(scalar())), Says("a client holds tensors"));
  CHECK_THROWS_WITH(Value::sequence({times(2)}), Says("a sequence holds tensors"));
  CHECK_THROWS_WITH(Value::structure({number(1)}, {"a", "b"}), Says("needs as many names"));
  CHECK_THROWS_WITH(Value(Tensor()), Says("undefined tensor"));
  CHECK_THROWS_WITH(number(1).items(), Says("has no items"));
  CHECK_THROWS_WITH(numbers_at_clients({1, 2}).member(), Says("a member for each client"));
  CHECK_THROWS_WITH(type_of(Value::sequence({number(1), Value()})), Says("no common type"));
  CHECK_THROWS_WITH(Computation::lambda(x, list), Says("'x' has the type float32[2], but is bound to float32"));
  CHECK_THROWS_WITH(Computation::block({{"x", constant(1)}}, list), Says("but is bound to float32"));
  CHECK_THROWS_WITH(Computation::lambda(constant(1), x), Says("must be a reference"));
  CHECK_THROWS_WITH(Computation::host("f", scalar()), Says("must be a function"));
  CHECK_THROWS_WITH(Computation::trace(Type::sequence(scalar()), std::identity()), Says("a graph takes tensors"));
  CHECK_THROWS_WITH(Computation::constant(Value::structure({number(1), tensor({1, 2})}, {"a", "b"}),
                                          Type::structure({scalar(), scalar()}, {"a", "b"})),
                    "the value <a=float32, b=float32[2]> does not fit the type <a=float32, b=float32>: it has "
                    "float32[2] in place of float32.");
  CHECK_THROWS_WITH(Computation::constant(numbers_at_clients({1, 1}), Type::at_clients(scalar(), true)),
                    Says("{float32, float32}@clients does not fit the type float32@clients"));
}

TEST_CASE("all that can be nested can be read back", "[federated]") {
  Value value = number(1);
  for (int level = 0; level < 200; ++level) value = Value::structure({value});
  CHECK_THROWS_WITH(Value::structure({value}), Says("at most 200 levels"));
  Computation computation = Computation::constant(value, type_of(value));
  for (int level = 0; level < 200; ++level) computation = Computation::block({}, computation);
  CHECK_THROWS_WITH(Computation::block({}, computation), Says("at most 200 levels"));
  CHECK(numbers_in(evaluate(resolving_executor(local_executor()),
                            value_from_bytes(to_bytes(computation)).computation())) == std::vector<double>{1});

  // A million sequences within each other.
  CHECK_THROWS_WITH(type_from_bytes(with_checksum("LFT\1" + std::string(1'000'000, '\2'))), Says("at most 200 levels"));
}

TEST_CASE("random values come back from their bytes", "[federated]") {
  std::mt19937 random(8);
  for (int round = 0; round < 200; ++round) {
    const Value data = random_value(random, 3);
    const std::array values = {data, Value::at_server(data), Value::at_all_clients(data),
                               Value::at_clients({data, data})};
    const Value& value = values.at(round % values.size());
    INFO(to_text(value));
    const Value back = value_from_bytes(to_bytes(value));
    CHECK(type_of(back) == type_of(value));
    CHECK(mismatch(back.tensors(), value.tensors()).empty());
    CHECK(type_from_bytes(to_bytes(type_of(value))) == type_of(value));
  }
}

TEST_CASE("computations, placements and intrinsics come back from their bytes", "[federated]") {
  const Value back =
      value_from_bytes(to_bytes(Value::structure({every_kind(), Placement::clients, Value::intrinsic("any")})));
  CHECK(to_text(back[0].computation()) == to_text(every_kind()));
  CHECK(back[0].computation().type() == every_kind().type());
  CHECK(back[1].placement() == Placement::clients);
  CHECK(back[2].intrinsic_name() == "any");
}

TEST_CASE("tensors are written as their own bytes, in a graph too", "[federated]") {
  const std::vector<uint32_t> bits = {0x7fc01234, 0x80000000, 1};  // a NaN with a payload, -0, a denormal
  const Tensor odd = tensor_from_bytes({{3}}, bits.data(), 12);
  const Value back = value_from_bytes(to_bytes(odd));
  for (size_t i = 0; i < bits.size(); ++i) CHECK(std::bit_cast<uint32_t>(back.tensor().values<float>()[i]) == bits[i]);

  const Tensor large = seeded({100, 250}, 1);
  CHECK(to_bytes(large).size() < large.spec().bytes() + 32);
  const std::string graph = to_bytes(Computation::trace(scalar(), [&](const Value& x) { return x.tensor() * large; }));
  CHECK(graph.size() < large.spec().bytes() + 1000);
  CHECK(mismatch(local_executor().run(value_from_bytes(graph).computation(), number(1)).tensor(), large).empty());
}

TEST_CASE("version 1 of the format stays as it is", "[federated]") {
  const Value value = Value::at_clients({Value::structure({tensor({7}, DType::int32)}, {"n"})});
  CHECK(to_bytes(value) == with_checksum("LFV\1\4\2\1\1\1\0\2\1\2\7\0\0\0\1\1n"s));
  const Type type = Type::function(Type::sequence(Type::tensor({unknown, 127})), Type::of_placements());
  CHECK(to_bytes(type) == with_checksum("LFT\1\3\2\0\0\2\0\x80\1\5"s));
  const Computation x = Computation::reference("x", Type());
  CHECK(to_bytes(Computation::lambda(x, x)) == with_checksum("LFV\1\3\4\1\0\0\1x\3\1\0\0\1x"s));
}

TEST_CASE("a graph that version 1 stored with a name packed as hexadecimal keeps that name", "[federated]") {
  const auto doubled = [](const Value& x) {
    return Value(function([](const Tensor& y) { return y * 2; }, {.name = "face"})(x.tensor()));
  };
  const std::string today = to_bytes(Computation::trace(Type::tensor({}), doubled));
  std::string body = today.substr(0, today.size() - 4);
  const std::string as_text =
                        "\4\0\4"
                        "face"s,
                    as_bytes = "\4\1\2\xfa\xce"s;
  REQUIRE(body.find(as_text) != std::string::npos);
  while (body.find(as_text) != std::string::npos) body.replace(body.find(as_text), as_text.size(), as_bytes);
  CHECK_THAT(to_bytes(value_from_bytes(with_checksum(body))), Says(as_text));
}

TEST_CASE("damaged bytes are refused", "[federated]") {
  const std::string bytes = to_bytes(Value::structure({every_kind(), tensor({1, 0}, DType::boolean)}));
  const auto is_refused = [](const std::string& damaged) {
    try {
      value_from_bytes(damaged);
    } catch (const InputError&) {
      return true;
    }
    return false;
  };
  size_t refusals = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= static_cast<char>(1 << i % 8);
    refusals += is_refused(flipped) + is_refused(bytes.substr(0, i));
  }
  CHECK(refusals == 2 * bytes.size());
  CHECK_THROWS_WITH(type_from_bytes(bytes), Says("as a type: they do not begin as one does"));
  CHECK_THROWS_WITH(value_from_bytes(with_checksum("LFV\2\5\0"s)), Says("version 2 of the format"));
  CHECK_THROWS_WITH(value_from_bytes(with_checksum("LFV\1\5\0\0"s)), Says("1 bytes are left over"));
  CHECK_THROWS_WITH(value_from_bytes(with_checksum("LFV\1\0\4\0\2"s)), Says("neither 0 nor 1"));
  // It claims 2^35 floats.
  CHECK_THROWS_WITH(value_from_bytes(with_checksum("LFV\1\0\0\1\x81\x80\x80\x80\x80\1"s)), Says("end too early"));
}

TEST_CASE("bytes that are wrong despite their checksum give a value or an InputError", "[federated]") {
  const Computation x = Computation::reference("x", scalar());
  const std::string bytes =
      to_bytes(Computation::lambda(x, Computation::block({{"x", times(3)(x)}}, minus(x, constant(1)))));
  std::mt19937 random(9);
  int refusals = 0, results = 0;
  for (int round = 0; round < 500; ++round) {
    std::string changed = bytes.substr(0, bytes.size() - sizeof(uint32_t));
    const size_t place = random() % changed.size();
    changed[place] = static_cast<char>(random() % (round % 2 == 0 ? 8 : 256));
    try {
      resolving_executor(local_executor()).run(value_from_bytes(with_checksum(changed)).computation(), number(2));
      ++results;
    } catch (const InputError&) {
      ++refusals;
    }
  }
  CHECK(refusals > 0);
  CHECK(results > 0);
}
