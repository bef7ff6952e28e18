// tests/files/tensorboard_reader.py reads the same files with TensorBoard itself.

#include <lamina/layers/dense.h>
#include <lamina/training/built_in_callbacks.h>
#include <lamina/training/model.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <protozero/pbf_reader.hpp>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

using Points = std::vector<std::pair<int64_t, float>>;
using Words = std::vector<std::string>;

/// By tag. What is no scalar has the value 0.
std::map<std::string, Points> events_in(const std::string& file) {
  std::map<std::string, Points> found;
  for (std::string_view rest = file; !rest.empty();) {
    uint64_t length = 0;
    std::memcpy(&length, rest.data(), sizeof(length));
    REQUIRE(length + 16 <= rest.size());
    protozero::pbf_reader event(rest.data() + 12, length);
    rest.remove_prefix(length + 16);
    if (!event.next(/*step*/ 2)) continue;
    const int64_t step = event.get_int64();
    REQUIRE(event.next(/*summary*/ 5));
    protozero::pbf_reader summary = event.get_message();
    REQUIRE(summary.next(/*value*/ 1));
    protozero::pbf_reader value = summary.get_message();
    REQUIRE(value.next(/*tag*/ 1));
    Points& points = found[value.get_string()];
    points.emplace_back(step, value.next(/*simple_value*/ 2) ? value.get_float() : 0);
  }
  return found;
}

/// Its weight goes from 0 halfway to 1 with each step, so the losses are 1, 1/4, 1/16, …
Model halving() {
  Sequential model(
      {Input({.shape = {1}}), Dense({.units = 1, .use_bias = false, .kernel_initializer = "zeros", .name = "line"})});
  model.compile({.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse"});
  return model;
}

void fit(const Model& model, const std::shared_ptr<Callback>& callback, int first_epoch, int epochs) {
  const Tensor one = tensor({{1}});
  model.fit(one, one,
            {.epochs = epochs,
             .verbose = false,
             .callbacks = {callback},
             .validation_data = Data{one, one},
             .initial_epoch = first_epoch});
}

const std::string first_file = "events.out.tfevents.000000.lamina", second_file = "events.out.tfevents.000001.lamina";

TEST_CASE("TensorBoard writes Keras's folders, tags and steps", "[callbacks]") {
  const Scratch folder;
  const TensorBoard board({.log_dir = folder / "logs", .histogram_freq = 2, .update_freq = 2});
  fit(halving(), board, 0, 3);
  const std::map<std::string, Points> train = {{"keras", {{0, 0}}},
                                               {"batch_loss", {{2, 0.25}}},
                                               {"epoch_loss", {{0, 1}, {1, 0.25}, {2, 0.0625}}},
                                               {"epoch_learning_rate", {{0, 0.25}, {1, 0.25}, {2, 0.25}}},
                                               {"line/kernel/histogram", {{0, 0}, {2, 0}}}};
  const std::map<std::string, Points> validation = {
      {"epoch_loss", {{0, 0.25}, {1, 0.0625}, {2, 0.015625}}},
      {"evaluation_loss_vs_iterations", {{1, 0.25}, {2, 0.0625}, {3, 0.015625}}}};
  CHECK(events_in(folder.read("logs/train/" + first_file)) == train);
  CHECK(events_in(folder.read("logs/validation/" + first_file)) == validation);
  // The length of the record that names the version, and its masked CRC-32C, as in any such file.
  CHECK(folder.read("logs/train/" + first_file).substr(0, 12) == std::string("\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22", 12));

  fit(halving(), board, 0, 1);
  CHECK(folder.listing("logs/train") == Words{first_file, second_file});
  CHECK(events_in(folder.read("logs/train/" + first_file)) == train);
}

TEST_CASE("TensorBoard goes on from its state, and drops the events that came after it", "[callbacks]") {
  const Scratch folder;
  const TensorBoardOptions options = {.log_dir = folder / "logs", .write_graph = false, .update_freq = "batch"};
  const Model model = halving();
  const TensorBoard first(options), lost(options), second(options);
  fit(model, first, 0, 1);
  lost->set_state(first->state());
  fit(halving(), lost, 1, 5);
  const bool loses_files = GENERATE(false, true);
  if (loses_files) std::filesystem::resize_file(folder / "logs/train/" + first_file, 5);

  second->set_state(first->state());
  fit(model, second, 1, 2);
  const auto events = events_in(folder.read("logs/train/" + (loses_files ? second_file : first_file)));
  CHECK(events.at("batch_loss") == (loses_files ? Points{{2, 0.25}} : Points{{1, 1}, {2, 0.25}}));
}

TEST_CASE("TensorBoard refuses the arguments that it lacks by name, and a folder that it cannot write", "[callbacks]") {
  const auto refusal_of = [](const char* name, const Config& value) {
    return refusal([&] { callback_registry().make(Config::map({{"TensorBoard", Config::map({{name, value}})}})); });
  };
  for (const char* name : {"write_images", "profile_batch", "embeddings_freq", "embeddings_metadata"})
    CHECK_THAT(refusal_of(name, 2), Says(name) && Says("not supported"));
  CHECK_THAT(refusal_of("update_freq", "step"), Says("expected 'epoch', 'batch' or a number of steps"));
  const Scratch folder;
  CHECK_THAT(refusal([&] { fit(halving(), TensorBoard({folder.write("file", "")}), 0, 1); }), Says("is a file"));
}

}  // namespace
}  // namespace lamina::test
