#include <lamina/graph/internal/ir.h>
#include <lamina/graph/ops.h>
#include <lamina/io/internal/keras.h>
#include <lamina/io/yaml.h>

#include <algorithm>
#include <future>
#include <random>

#include "architectures.h"
#include "containers/file_image.h"
#include "containers/zip_archive.h"
#include "containers/zip_writer.h"
#include "core/base/layer_classes.h"
#include "hdf5/hdf5_file.h"
#include "helpers.h"

namespace lamina::io_test {
namespace {

const std::string cases = test::source_path("tests/conformance/cases");

std::string case_file(const std::string& name) { return fs::path(cases) / name / "model.keras"; }

std::string read_refusal(const std::string& path) {
  return refusal([&] { io::read_model_file(path, detail::registered_layer_class); });
}

bool same_weights(const io::Weights& a, const io::Weights& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const auto& one, const auto& other) {
    const Tensors &ours = one.second.values, &theirs = other.second.values;
    return one.first == other.first && one.second.name == other.second.name &&
           std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(), same_array);
  });
}

io::ModelFile writable(io::ModelFile model) {
  model.architecture = with_specs(model.architecture);
  return model;
}

}  // namespace

TEST_CASE("a file that Keras wrote is read into the form of a config", "[io]") {
  const std::string path = case_file("updates/nested_called_twice");
  const io::ModelFile model = io::read_model_file(path, detail::registered_layer_class);
  const Config graph = model.architecture.at("Functional");
  const std::vector<Config>& entries = graph.at("layers").items();
  REQUIRE(entries.size() == 4);
  CHECK(graph.at("inputs") == parse_yaml("{input_layer_1: {shape: [5], dtype: float32}}"));
  CHECK(entries[1].at("Functional").at("inputs") == parse_yaml("[dense_2]"));
  CHECK(entries[2].at("Dense").at("inputs") == parse_yaml("[inner]"));
  CHECK(entries[3] == parse_yaml("Reuse: {layer: inner, name: inner_call_2, inputs: [dense_1]}"));
  CHECK(graph.at("outputs") == parse_yaml("[inner_call_2]"));

  const Config& initializer = entries[0].at("Dense").at("kernel_initializer");
  CHECK(initializer.family() == "initializers");
  CHECK(to_text(initializer.at("GlorotUniform").at("seed").where()) == path);
  CHECK(model.compile.keys() == std::vector<std::string>{"optimizer", "loss"});

  CHECK(model.weights.at("").values.empty());
  CHECK(model.weights.at("layers/functional/layers/batch_normalization").name == "inner_bn");
  CHECK(model.weights.at("layers/dense").values.at(0).shape() == Shape{5, 5});
  CHECK(model.weights.at("optimizer").values.at(0).spec() == Spec{{}, DType::int64});
}

TEST_CASE("every conformance model comes back from a .keras file and from a checkpoint", "[io]") {
  const Folder folder;
  int models = 0;
  for (const auto& entry : fs::recursive_directory_iterator(cases)) {
    if (entry.path().extension() != ".keras") continue;
    INFO(entry.path().string());
    const io::ModelFile model = io::read_model_file(entry.path(), detail::registered_layer_class);
    io::write_keras_file(folder / "x.keras", writable(model), detail::registered_layer_class);
    io::write_weights_file(folder / "x.weights.h5", writable(model), detail::registered_layer_class);
    for (const char* name : {"x.keras", "x.weights.h5"}) {
      const io::ModelFile back = io::read_model_file(folder / name, detail::registered_layer_class);
      CHECK(back.architecture == model.architecture);
      CHECK(back.compile == model.compile);
      CHECK(same_weights(back.weights, model.weights));
    }
    ++models;
  }
  CHECK(models >= 68);
}

TEST_CASE("types, scalars, long lists and lamina's additions come back", "[io]") {
  const Folder folder;
  io::ModelFile model = {.extra_arrays = {{"rng", tensor<int64_t>({INT64_MAX}, {1})}, {"rng/.", tensor(0.5)}},
                         .extra_state = parse_yaml("{epoch: 3, best: .inf, name: größe}")};
  model.weights["layers/a"] = {"größe", {tensor(0.1, DType::float64), tensor({1, 0}, DType::boolean)}};
  model.weights["layers/a"].values.push_back(tensor<float>({}, {0, 3}));
  for (int i = 0; i < 12; ++i) model.weights["optimizer"].values.push_back(tensor(i, DType::int32));
  io::write_weights_file(folder / "a:b", model, detail::registered_layer_class);

  const io::ModelFile back = io::read_model_file(folder / "a:b", detail::registered_layer_class);
  CHECK(same_weights(back.weights, model.weights));
  CHECK(back.architecture.is_null());
  CHECK(back.extra_state == model.extra_state);
  CHECK(back.extra_arrays.at("rng").item<int64_t>() == INT64_MAX);
  CHECK(same_array(back.extra_arrays.at("rng/."), tensor(0.5)));

  io::write_weights_file(folder / "again", back, detail::registered_layer_class);
  CHECK((content_of(folder / "again") == content_of(folder / "a:b")));
}

TEST_CASE("long lists come back from arrays", "[io]") {
  const Folder folder;
  Config texts = Config::list({"", std::string("a\0\xff", 3)}), integers = Config::list({INT64_MIN}),
         reals = Config::list({0.1});
  for (int i = 0; i < 3000; ++i) {
    texts.push_back("größe " + std::to_string(i));
    integers.push_back(INT64_MAX - i);
    reals.push_back(i / 3.0);
  }
  const Config blobs = Config::list({std::string(1 << 16, 'A'), "B"});
  const io::ModelFile model = {.extra_state = Config::map({{"nested", Config::list({integers, reals})}}),
                               .attachments = Config::map({{"texts", texts}, {"blobs", blobs}})};
  io::write_weights_file(folder / "x.h5", model, detail::registered_layer_class);
  const io::ModelFile back = io::read_model_file(folder / "x.h5", detail::registered_layer_class);
  CHECK((back.extra_state == model.extra_state && back.attachments == model.attachments));
  CHECK(io::Hdf5Reader(folder / "x.h5", io::Hdf5Reader::Reach::this_file).read_text("lamina/contents").size() < 1000);
}

TEST_CASE("2,000 layers with long names are saved and loaded", "[io]") {
  const Folder folder;
  io::ModelFile model;
  Config layers = Config::list();
  for (int i = 0; i < 2000; ++i) {
    const std::string name = std::string(56, 'n') + std::to_string(1000 + i);
    layers.push_back(Config::object("layers", "Dense", Config::map({{"name", name}})));
    model.weights[format_text("layers/dense_{}", i)] = {name, {tensor(i)}};
  }
  model.architecture = parse_yaml("Sequential: {name: m, trainable: true, input: {shape: [], dtype: bool, name: x}}");
  model.architecture.find("Sequential")->set("layers", layers);
  io::write_weights_file(folder / "x.h5", writable(model), detail::registered_layer_class);
  const io::ModelFile back = io::read_model_file(folder / "x.h5", detail::registered_layer_class);
  CHECK(back.architecture == model.architecture);
  CHECK(same_weights(back.weights, model.weights));
}

TEST_CASE("model files are read from several threads at once", "[io]") {
  const auto read = [] {
    return io::read_model_file(case_file("core/convnet"), detail::registered_layer_class).weights;
  };
  std::vector<std::future<io::Weights>> readers(4);
  for (auto& reader : readers) reader = std::async(std::launch::async, read);
  for (auto& reader : readers) CHECK(same_weights(reader.get(), read()));
}

TEST_CASE("weights that Keras saved on Windows have the usual paths", "[io]") {
  const io::Weights weights =
      io::read_model_file(fixture("windows.weights.h5"), detail::registered_layer_class).weights;
  CHECK(same_array(weights.at("layers/dense").values.at(0), tensor({1, 1})));
}

TEST_CASE("a cut or damaged model file is refused", "[io]") {
  const Folder folder;
  io::write_weights_file(folder / "x.h5",
                         writable(io::read_model_file(case_file("core/dense"), detail::registered_layer_class)),
                         detail::registered_layer_class);
  for (const std::string& whole : {content_of(case_file("core/dense")), content_of(folder / "x.h5")}) {
    const std::string path = folder.add("cut", whole.substr(0, whole.size() / 2));
    CHECK(io::is_model_file(path));
    CHECK_THAT(read_refusal(path), Says(path + ": ") && Says("damaged"));
  }
  std::string flipped = content_of(case_file("core/dense"));
  flipped[flipped.size() - 1000] ^= 1;
  CHECK_THAT(read_refusal(folder.add("flipped", flipped)), Says("'model.weights.h5' in the zip archive is damaged"));

  io::write_zip(folder / "x.keras", {{"config.json", {"{\n"}}, {"model.weights.h5", {}}});
  CHECK_THAT(read_refusal(folder / "x.keras"), Says("x.keras: config.json:2 is damaged"));
}

TEST_CASE("any damaged byte of a checkpoint is refused", "[io]") {
  // Its larger groups keep their links in heaps and trees.
  const std::string whole = content_of(test::source_path("tests/files/checkpoints/version1.weights.h5"));
  std::vector<size_t> places = {whole.size() - 1, whole.size() - 16, whole.find("FHDB") + 30, whole.find("BTLF") + 9};
  std::mt19937 engine(6);
  while (places.size() < 200) places.push_back(engine() % whole.size());
  for (const size_t place : places) {
    CAPTURE(place);
    std::string damaged = whole;
    damaged.at(place) = static_cast<char>(damaged[place] ^ (1 + engine() % 255));
    CHECK_THROWS_AS(io::read_model_bytes(std::as_bytes(std::span(damaged)), "damaged", detail::registered_layer_class),
                    InputError);
  }
}

TEST_CASE("damage to the text of attributes is refused, or changes no more than a name", "[io]") {
  const std::string whole = io::ZipReader(case_file("core/dense")).read("model.weights.h5");
  const auto weights_in = [](const std::string& image) {
    return io::read_model_bytes(std::as_bytes(std::span(image)), "weights", detail::registered_layer_class).weights;
  };
  const Tensor kernel = weights_in(whole).at("layers/dense").values.at(0);
  int refusals = 0;
  for (size_t place = whole.find("GCOL"), end = place + 96; place < end; ++place) {
    std::string damaged = whole;
    damaged.at(place) ^= 0x41;
    try {
      const io::Weights weights = weights_in(damaged);
      CHECK(same_array(weights.at("layers/dense").values.at(0), kernel));
    } catch (const InputError& error) {
      CHECK_THAT(error.what(), Says("damaged"));
      ++refusals;
    }
  }
  CHECK(refusals > 20);
}

TEST_CASE("a file's image reads across its arrays, and lets nothing overwrite them", "[io]") {
  const Tensor letters = tensor(0x64636261, DType::int32);
  io::FileImage image;
  image.write(1, "12");
  image.append(letters);
  image.append(letters);
  image.append("34");
  image.write(0, "0");
  image.write(12, "56");
  const std::string whole = "012abcdabcd356";
  REQUIRE(image.size() == whole.size());
  for (size_t first = 0; first < whole.size(); ++first) {
    std::string part(std::min<size_t>(6, whole.size() - first), '?');
    image.read(first, part.data(), part.size());
    CHECK(part == whole.substr(first, 6));
  }
  CHECK(image.pieces() == std::vector<std::string_view>{"012", "abcd", "abcd", "356"});
  CHECK_THROWS_AS(image.write(2, "xy"), Error);
  CHECK_THROWS_AS(image.resize(10), Error);
}

TEST_CASE("an HDF5 file shares the memory of a large array", "[io]") {
  const Tensor large = ops::ones({100, 100});
  io::Hdf5Writer writer;
  writer.add_array("a/b", large);
  const io::FileImage image = writer.finish();
  const std::vector<std::string_view> pieces = image.pieces();
  CHECK(std::ranges::count(pieces, detail::elements_of<char>(large), &std::string_view::data) == 1);
  std::string whole;
  for (const std::string_view piece : pieces) whole += piece;
  CHECK(same_array(io::Hdf5Reader(io::range_over(whole)).read_array("a/b", {}), large));
}

TEST_CASE("a model file leads to no other file", "[io]") {
  CHECK_THAT(read_refusal(fixture("linked.weights.h5")), Says("'/layers/dense/vars/0' is a link"));
  CHECK_THAT(read_refusal(fixture("stored_outside.weights.h5")), Says("vars/0: the dataset is stored in another file"));
}

TEST_CASE("other kinds and versions of files are told apart", "[io]") {
  const Folder folder;
  CHECK_THAT(read_refusal(fixture("arrays.npz")), Says("no config.json"));
  CHECK_THAT(read_refusal(fixture("arrays.h5")), Says("no Keras weights"));
  CHECK_THAT(read_refusal(fixture("version1.npy")), Says("not a model file"));
  CHECK_THAT(read_refusal(fixture("keras2.h5")), Says("lists the layer 'dense', but has no group for it"));
  CHECK_FALSE(io::is_model_file(fixture("version1.npy")));
  CHECK_FALSE(io::is_model_file(folder / "absent"));

  io::Hdf5Writer newer;
  newer.add_array("lamina/format_version", tensor(3, DType::int64));
  CHECK_THAT(read_refusal(folder.add("newer.h5", std::string(newer.finish().pieces().at(0)))),
             Says("a newer lamina wrote this file"));
}

}  // namespace lamina::io_test

// libhdf5 leaks the metadata that it finds damaged. Its blocks are reused, so no one test can be excused instead.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:libhdf5\n"; }
