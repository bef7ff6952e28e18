#include "run/saving/run_state.h"

namespace lamina::detail {
namespace {

std::string callback_key(size_t callback, size_t array) { return format_text("run/callbacks/{}/{}", callback, array); }
std::string final_key(size_t weight) { return format_text("run/final_weights/{}", weight); }

/// Calls `visit` with the name and the member of each plain value.
void describe(auto& state, const auto& visit) {
  visit("epoch", state.position.epoch);
  visit("step", state.position.step);
  visit("seconds", state.position.seconds);
  visit("steps_done", state.position.steps_done);
  visit("shuffle_seed", state.position.shuffle_seed);
  visit("stopped", state.position.stopped);
  visit("finished", state.position.finished);
  visit("learning_rates", state.learning_rates);
  visit("frozen_layers", state.frozen_layers);
}

/// Without the seconds, equal runs end with equal files. history.csv has them all by then.
Config history_config(const EpochRecords& history, bool with_seconds) {
  Config rows = Config::list();
  for (const EpochRecord& record : history) {
    Config logs = Config::list();
    for (const auto& [name, value] : record.logs) logs.push_back(Config::list({name, value}));
    rows.push_back(Config::map(
        {{"epoch", record.epoch}, {"logs", logs}, {"seconds", with_seconds ? write_value(record.seconds) : Config()}}));
  }
  return rows;
}

EpochRecords history_of(const Config& rows) {
  EpochRecords history;
  for (const Config& row : rows.items()) {
    EpochRecord& record = history.emplace_back();
    read_value(row.at("epoch"), record.epoch);
    read_value(row.at("seconds"), record.seconds);
    for (const Config& log : row.at("logs").items()) {
      require(log.items().size() == 2, "a log of its history is not a name and a value.");
      record.logs.emplace_back(log.items()[0].as_text(), log.items()[1].as_real());
    }
  }
  return history;
}

const Tensor& array_in(const io::ModelFile& file, const std::string& key) {
  const auto found = file.extra_arrays.find(key);
  require(found != file.extra_arrays.end(), "it lacks the array '{}'.", key);
  return found->second;
}

}  // namespace

void add_run_state(const RunState& state, io::ModelFile& file) {
  Config run = Config::map();
  describe(state, [&](const char* name, const auto& value) { run.set(name, write_value(value)); });
  run.set("defaults", state.defaults);
  if (!state.choice.is_null()) run.set("choice", state.choice);
  if (state.position.caches_frozen) run.set("caches_frozen", true);
  run.set("history", history_config(state.history, !state.position.finished));
  Config callbacks = Config::list(), final_weights = Config::list();
  for (const CallbackState& callback : state.callbacks) {
    for (size_t i = 0; i < callback.arrays.size(); ++i)
      file.extra_arrays[callback_key(callbacks.items().size(), i)] = callback.arrays[i];
    callbacks.push_back(Config::map({{"values", callback.values}, {"arrays", callback.arrays.size()}}));
  }
  for (const auto& [place, value] : state.final_weights) {
    file.extra_arrays[final_key(place)] = value;
    final_weights.push_back(place);
  }
  run.set("callbacks", std::move(callbacks));
  run.set("final_weights", std::move(final_weights));
  run.set("settings", *state.settings);
  if (file.extra_state.is_null()) file.extra_state = Config::map();
  file.extra_state.set("run", std::move(run));
}

RunState run_state_of(const io::ModelFile& file) {
  const Config* run = file.extra_state.find("run");
  if (run == nullptr) refuse("this is no checkpoint of a run: it has weights, but no place to go on from.");
  RunState state = {.history = history_of(run->at("history")),
                    .settings = std::make_shared<Config>(run->at("settings"))};
  describe(state, [&](const char* name, auto& value) { read_value(run->at(name), value); });
  state.defaults = 1;
  if (const Config* defaults = run->find("defaults")) read_value(*defaults, state.defaults);
  if (const Config* choice = run->find("choice")) state.choice = *choice;
  if (const Config* caches = run->find("caches_frozen")) read_value(*caches, state.position.caches_frozen);
  require(state.position.epoch >= 0 && state.position.step >= 0, "its epoch or step is negative.");
  for (const Config& entry : run->at("callbacks").items()) {
    CallbackState callback = {entry.at("values")};
    for (int64_t i = 0; i < entry.at("arrays").as_integer(); ++i)
      callback.arrays.push_back(array_in(file, callback_key(state.callbacks.size(), i)));
    state.callbacks.push_back(std::move(callback));
  }
  for (const Config& place : run->at("final_weights").items())
    state.final_weights[place.as_integer()] = array_in(file, final_key(place.as_integer()));
  return state;
}

}  // namespace lamina::detail
