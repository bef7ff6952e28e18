// uint8, int8, float16 and bfloat16: casts, ops that move values, and widening for all others.

#include <lamina/lamina.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Numbers = std::vector<double>;
const std::vector storage_types = {DType::uint8, DType::int8, DType::float16, DType::bfloat16};

Numbers after_cast(const Tensor& x, DType dtype) { return ops::cast(x, dtype).to_vector<double>(); }

/// Gives the number of bytes in an element of its input.
template <bool TakesStorageTypes>
struct ElementBytes {
  static constexpr auto name = TakesStorageTypes ? "test_stored_bytes" : "test_widened_bytes";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = TakesStorageTypes;
  static Spec infer(const Specs& /*inputs*/) { return {}; }
  static Tensors decompose(const Tensors& inputs) { return {tensor(static_cast<double>(size_of(inputs[0].dtype())))}; }
};

struct StoredTableOptions {
  LAMINA_LAYER_OPTIONS((DType, stored, DType::int8))
};
struct StoredTableBody : LayerBody<StoredTableOptions> {
  static constexpr auto class_name = "StoredTable";
  Variable table;

  void build(const Shape& /*input*/) override {
    table = add_weight({.shape = {2}, .initializer = "ones", .dtype = options.stored, .trainable = false});
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x * table; }
};

TEST_CASE("a cast to a storage type saturates, truncates or rounds to even", "[dtypes]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor x = tensor({-300, -1.9, 1.9, 127, 200, 300, NAN});
  CHECK(after_cast(x, DType::uint8) == Numbers{0, 0, 1, 127, 200, 255, 0});
  CHECK(after_cast(x, DType::int8) == Numbers{-128, -1, 1, 127, 127, 127, 0});
  CHECK(after_cast(tensor({2049, 2051, 65520}), DType::float16) == Numbers{2048, 2052, HUGE_VAL});
  CHECK(after_cast(tensor({257, 259, -0.5}), DType::bfloat16) == Numbers{256, 260, -0.5});
  CHECK(after_cast(tensor({2.5, 259}, DType::float16), DType::bfloat16) == Numbers{2.5, 260});
  CHECK(ops::cast(x, DType::int8).values<int8_t>()[0] == -128);
  CHECK(ops::cast(x, DType::bfloat16).spec().bytes() == 14);
}

TEST_CASE("ops that move values keep a storage type, eagerly and compiled", "[dtypes]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const DType dtype = GENERATE(from_range(storage_types));
  const auto move = [](const Tensor& x) {
    const Tensor rows = ops::gather(ops::transpose(x), tensor({2, 0, 4}, DType::int32));
    return ops::broadcast_to(ops::reshape(ops::slice(rows, {.axis = 1, .start = 1, .step = 2}), {1, -1}), {2, 9});
  };
  const Tensor whole_numbers = ops::floor(seeded({7, 5}, 1, 0, 127));
  const Tensor expected = ops::cast(move(whole_numbers), dtype), stored = ops::cast(whole_numbers, dtype);
  CHECK(mismatch(move(stored), expected) == "");
  CHECK(mismatch(function(move)(stored), expected) == "");
}

TEST_CASE("arithmetic widens a storage type, so that it does not overflow", "[dtypes]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor bytes = tensor({200, 100}, DType::uint8), halves = tensor({{60000, 60000}}, DType::float16);
  CHECK(mismatch(bytes + bytes, tensor({400, 200}, DType::int32)) == "");
  CHECK(mismatch(-bytes, tensor({-200, -100}, DType::int32)) == "");
  CHECK(mismatch(ops::sum(bytes), tensor(300, DType::int32)) == "");
  CHECK(mismatch(bytes / 400, tensor({0.5, 0.25})) == "");
  CHECK(mismatch(ops::matmul(halves, ops::ones({2, 1}, DType::bfloat16)), tensor({{120000}})) == "");
  CHECK(mismatch(ops::mean(halves), tensor(60000)) == "");
}

TEST_CASE("a user's op gets storage types only if it asks for them", "[dtypes]") {
  const Tensor x = tensor(1, DType::int8);
  CHECK(Tensor(record(ElementBytes<true>{}, {x})).item<int>() == 1);
  CHECK(Tensor(record(ElementBytes<false>{}, {x})).item<int>() == 4);
}

TEST_CASE("a variable keeps a storage type, and a 16-bit one has a gradient of that type", "[dtypes]") {
  const Variable table(tensor({{1, 2}, {3, 4}}, DType::bfloat16));
  const auto gradient = [&] {
    const GradientTape tape;
    const Tensor rows = ops::gather(table, tensor({1, 1}, DType::int32));
    return tape.gradient(ops::sum(rows * rows) + ops::sum(table), table);
  };
  const Tensor expected = tensor({{1, 1}, {13, 17}}, DType::bfloat16);
  CHECK(mismatch(gradient(), expected) == "");
  CHECK(mismatch(function(gradient)(), expected) == "");
  function([&] { table.assign_add(256); })();
  CHECK(mismatch(table.read(), tensor({{256, 258}, {260, 260}}, DType::bfloat16)) == "");
}

TEST_CASE("files of arrays hold a storage type's values in its arithmetic type", "[dtypes]") {
  const Scratch folder;
  const DType dtype = GENERATE(from_range(storage_types));
  const Tensor x = tensor({{0, 127}}, dtype);
  save_arrays(folder / "x.npy", x);
  save_arrays(folder / "x.h5", x);
  for (const char* source : {"x.npy", "x.h5:/output_0"})
    CHECK(mismatch(load_array(folder / source, arithmetic_type(dtype)), ops::cast(x, arithmetic_type(dtype))) == "");
  CHECK_THROWS_WITH(load_array(folder / "x.npy", dtype), Says("Cast the tensor afterwards"));
}

TEST_CASE("training refuses a weight or an output of a storage type, which would round its steps or targets",
          "[dtypes]") {
  const Variable weight(tensor({1}, DType::float16), {.name = "half"});
  CHECK_THROWS_WITH(Adam().apply({tensor({1}, DType::float16)}, {weight}), Says("the weight 'half' is float16"));
  const Tensor x = Input({.shape = {1}});
  Model model(x, ops::cast(Dense({.units = 1})(x), DType::bfloat16));
  model.compile({.optimizer = "sgd", .loss = "mse"});
  CHECK_THROWS_WITH(model.fit(tensor({{1}}), tensor({{1001}}), {.verbose = false}), Says("would round its targets"));
}

TEST_CASE("a model with a cast to 16 bits names a row with NaN, and is saved; one to 8 bits is not", "[dtypes]") {
  const Scratch folder;
  const auto model_with = [](DType dtype) {
    const Tensor x = Input({.shape = {1}});
    return Model(x, Dense({.units = 1, .kernel_initializer = "ones"})(ops::cast(x, dtype)));
  };
  const Model model = model_with(DType::bfloat16);
  CHECK_THROWS_WITH(model.predict(tensor({{1}, {NAN}})), Says("row 1 of x holds nan"));
  model.save(folder / "half.keras");
  CHECK(mismatch(Tensor(load_model(folder / "half.keras").predict(tensor({{259}}))), tensor({{260}})) == "");
  CHECK_THROWS_WITH(model_with(DType::uint8).save(folder / "byte.keras"), Says("in a layer"));
}

TEST_CASE("a run with a frozen weight and labels of a storage type is saved, loaded and resumed", "[dtypes]") {
  register_layer<LayerOf<StoredTableBody>>();
  const Scratch folder;
  const DType dtype = GENERATE(from_range(storage_types));
  const Tensor x = tensor({{1, 0}, {0, 1}}), y = tensor({0, 1}, dtype);
  const auto trained = [&](int epochs, const char* run, bool resume) {
    set_random_seed(1);
    Sequential model({Input({.shape = {2}}), LayerOf<StoredTableBody>({.stored = dtype, .name = "table"}),
                      Dense({.units = 2, .activation = "softmax", .name = "head"})},
                     {.name = "model"});
    model.compile({.optimizer = "sgd", .loss = "sparse_categorical_crossentropy"});
    model.fit(x, y, {.epochs = epochs, .verbose = false, .output = folder / run, .resume = resume});
    return Tensor(model.predict(x));
  };
  trained(1, "cut", false);
  const Tensor whole = trained(2, "whole", false);
  CHECK(mismatch(trained(2, "cut", true), whole) == "");
  const Model loaded = load_model(folder / "cut/model.keras");
  CHECK(mismatch(loaded.weights().at(0).read(), tensor({1, 1}, dtype)) == "");
  CHECK(mismatch(Tensor(loaded.predict(x)), whole) == "");
}

TEST_CASE("a federated sum of a storage type is refused by its type", "[dtypes]") {
  using namespace federated;
  const Computation halves = Computation::reference("x", Type::at_clients(Type::tensor({}, DType::float16)));
  CHECK_THROWS_WITH(federated_sum(halves), Says("federated_sum") && Says("float16"));
}

TEST_CASE("inputs and layers refuse a storage type by name", "[dtypes]") {
  CHECK_THROWS_WITH(Input({.shape = {2}, .dtype = DType::uint8}), Says("the dtype 'uint8' is not supported"));
  CHECK_THROWS_WITH(Dense({.units = 1, .dtype = "int8"}), Says("the dtype 'int8' is not supported"));
  CHECK_THROWS_WITH(Dense({.units = 1, .dtype = DType::float16}), Says("the dtype 'float16' is not supported"));
}

}  // namespace
}  // namespace lamina::test
