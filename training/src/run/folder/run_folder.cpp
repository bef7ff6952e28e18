#include "run/folder/run_folder.h"

#include <lamina/graph/device.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/io/internal/containers.h>
#include <lamina/layers/internal/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "core/base/layer_classes.h"
#include "core/fit/hooks.h"
#include "core/optimizers/state.h"
#include "core/parallel/carried_state.h"
#include "report/run_report.h"
#include "run/folder/history_file.h"
#include "run/saving/saving.h"
#include "run/settings/difference.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

constexpr auto checkpoint_name = "checkpoint.weights.h5", model_name = "model.keras", history_name = "history.csv";
/// The writer takes the checkpoint first, so an epoch that history.csv shows is saved.
constexpr int checkpoint_order = 0, history_order = 1;

/// While a checkpoint's snapshots live, a step has to copy each variable that it writes. Up to this size, which is half
/// the program's own memory, that is better than waiting until the system has taken the bytes.
constexpr size_t most_copied_bytes = 16 << 20;

size_t weight_bytes_of(const io::ModelFile& file) {
  size_t bytes = 0;
  for (const auto& entry : file.weights) {
    for (const Tensor& array : entry.second.values) bytes += array.spec().bytes();
  }
  return bytes;
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Only the first rank needs to see the folder. All ranks must call it.
bool first_rank_sees(const fs::path& path) { return on_any_replica(!is_follower() && is_there(path) ? 1 : 0) != 0; }

/// The checkpoint in the folder, if it has one. All ranks must call it.
std::optional<io::ModelFile> checkpoint_in(const fs::path& folder, const io::ModelReading& reading = {}) {
  const fs::path path = folder / checkpoint_name;
  std::optional<io::ModelFile> file;
  in_parallel([&] {
    if (!first_rank_sees(path)) return;
    if (!is_data_parallel()) {
      file = io::read_model_file(path, registered_layer_class, reading);
      return;
    }
    // The other ranks need not see the folder.
    const auto bytes = std::make_shared<const std::string>(from_first_rank(is_follower() ? "" : io::read_file(path)));
    file = io::read_model_bytes(std::as_bytes(std::span(*bytes)), path, registered_layer_class, reading);
    // The deferred arrays lie in those bytes.
    if (file->read_deferred)
      file->read_deferred = [bytes, read = file->read_deferred](Tensors values) { return read(std::move(values)); };
  });
  return file;
}

/// Each layer comes before those that it holds.
std::vector<Layer> all_layers(const Steps& steps) {
  std::vector<Layer> all;
  for (const Layer& root : steps.layers()) {
    for (const LayerVariables& each : variables_by_path(root)) all.push_back(each.layer);
  }
  return all;
}

Ints frozen_layers(const std::vector<Layer>& layers) {
  Ints places;
  for (int64_t i = 0; i < std::ssize(layers); ++i) {
    if (!layers[i].trainable()) places.push_back(i);
  }
  return places;
}

void freeze(const std::vector<Layer>& layers, const Ints& places) {
  for (int64_t i = 0; i < std::ssize(layers); ++i) {
    const bool is_trainable = !std::ranges::binary_search(places, i);
    if (layers[i].trainable() != is_trainable) layers[i].set_trainable(is_trainable);
  }
}

std::vector<double> learning_rates(const Trainee& trainee) {
  std::vector<double> rates;
  for (const Optimizer& optimizer : trainee.optimizers()) {
    if (!optimizer.state().schedule) rates.push_back(optimizer.learning_rate().item<double>());
  }
  return rates;
}

bool have_same_bits(const Tensor& one, const Tensor& other) {
  return one.spec() == other.spec() && std::memcmp(bytes_of(one), bytes_of(other), one.spec().bytes()) == 0;
}

void add_final_weights(const RunState& saved, const Variables& weights, Restoration& restoration) {
  for (const auto& [place, value] : saved.final_weights) {
    require(place < weights.size(), "it has a final value for weight {}, of only {}.", place, weights.size());
    restoration.add({weights[place]}, {value}, "the final weights");
  }
}

/// Leaves only the optimizer's slots in the file.
void read_extra_arrays(io::ModelFile& file) {
  Tensors arrays;
  for (const auto& entry : file.extra_arrays) arrays.push_back(entry.second);
  if (!file.read_deferred || std::ranges::none_of(arrays, is_placeholder)) return;
  arrays = file.read_deferred(std::move(arrays));
  auto next = arrays.begin();
  for (auto& entry : file.extra_arrays) entry.second = *next++;
}

/// The slots' old values are freed before their new ones are read.
void commit_with_slots(Restoration& restoration, const io::ModelFile& file) {
  restoration.commit();
  if (!file.read_deferred) return;
  Variables slots;
  Tensors values;
  for (const auto& [variable, value] : restoration.assignments()) {
    if (!is_placeholder(value)) continue;
    slots.push_back(variable);
    values.push_back(value);
  }
  values = file.read_deferred(std::move(values));
  for (size_t i = 0; i < slots.size(); ++i) restoration.change(slots[i], [&](const Tensor&) { return values[i]; });
  restoration.commit();
}

/// Removes what a killed run may have left of `files` half written in its own folder.
void remove_unfinished(const std::vector<std::string>& files, const fs::path& run_folder) {
  std::set<fs::path> folders;
  const std::string own = (fs::absolute(run_folder) / "").lexically_normal();
  for (const std::string& file : files) {
    const fs::path path = fs::absolute(file).lexically_normal();
    if (path.string().starts_with(own)) folders.insert(path.parent_path());
  }
  for (const fs::path& folder : folders) io::remove_unfinished_files(folder);
}

std::string place_text(const Position& position, const RunOptions& run) {
  if (run.has_rounds) return format_text("round {}", position.epoch + position.step);
  if (position.step == 0) return format_text("epoch {}", position.epoch);
  return format_text("step {} of epoch {}", position.step, position.epoch + 1);
}

Callbacks without_onlookers(Callbacks callbacks) {
  std::erase_if(callbacks, [](const auto& callback) { return dynamic_cast<Onlooker*>(callback.get()) != nullptr; });
  return callbacks;
}

}  // namespace

RunFolder::RunFolder(Steps& steps, const FitOptions& options, const RunOptions& run,
                     const std::function<Config()>& settings)
    : steps_(steps),
      options_(options),
      run_(run),
      folder_(options.output),
      writes_(!is_follower()),
      defaults_(run.defaults),
      choice_(run.choice),
      settings_(std::make_shared<Config>(writes_ ? settings() : Config())),
      interruption_(!run.should_stop) {
  if (!writes_) return;
  check(folder_, options.resume);
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) refuse_at({folder_}, "the run folder cannot be made: {}.", error.message());
  lock_.emplace(folder_);
  // Another run may have come and gone before the lock was taken.
  check(folder_, options.resume);
}

void RunFolder::check(const fs::path& folder, bool resumes) {
  if (is_follower()) return;
  if (is_there(folder / sweep_file_name)) {
    refuse_at({folder}, "this folder holds a run already ({}). Give another --output, or --resume with the same sweep.",
              sweep_file_name);
  }
  for (const char* name : {checkpoint_name, model_name, history_name}) {
    if (!resumes && is_there(folder / name)) {
      refuse_at({folder},
                "this folder holds a run already ({}). Go on with --resume, give another --output, or remove it.",
                name);
    }
  }
  std::error_code ignored;
  if (fs::is_regular_file(folder / model_name, ignored) && !is_there(folder / checkpoint_name)) {
    refuse_at({folder},
              "this folder holds a trained {}, but no {} to go on from. To train on, name that file as the `model`, "
              "and give another --output.",
              model_name, checkpoint_name);
  }
  fs::path nearest = fs::absolute(folder);
  while (!is_there(nearest) && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, ignored))
    refuse_at({folder}, "the run folder cannot be made, because {} is a file.", nearest.string());
  if (access(nearest.c_str(), W_OK | X_OK) != 0)
    refuse_at({folder}, "the run cannot be saved, because {} is not writable.", nearest.string());
}

std::vector<std::string> RunFolder::files_in(const fs::path& folder) {
  return {folder / checkpoint_name, folder / model_name, folder / history_name, folder / report_file_name};
}

std::optional<io::ModelFile> RunFolder::checkpoint_to_resume(const fs::path& folder, bool resumes) {
  return resumes && !folder.empty() ? checkpoint_in(folder) : std::nullopt;
}

std::optional<Config> RunFolder::first_attachments_in(const fs::path& folder, bool resumes) {
  const std::optional<io::ModelFile> file = checkpoint_to_resume(folder, resumes);
  if (!file || located({folder / checkpoint_name}, [&] { return run_state_of(*file).defaults; }) > 1) return {};
  return file->attachments;
}

int RunFolder::defaults_of(const fs::path& folder, bool resumes) {
  return first_attachments_in(folder, resumes) ? 1 : 2;
}

bool RunFolder::resumes_from_checkpoint(const fs::path& folder, bool resumes) {
  if (!resumes || folder.empty()) return false;
  const bool is_here = is_there(folder / checkpoint_name);
  if (!is_data_parallel()) return is_here;
  bool is_found = false;
  in_parallel([&] {
    is_found = first_rank_sees(folder / checkpoint_name);
    if (is_found || on_any_replica(is_here ? 1 : 0) == 0) return;
    // The machines have come in another order, and do not share a disk. The run would start anew without a word.
    const std::vector<std::string> seen = from_all_ranks(is_here ? "here" : "");
    const auto holder = static_cast<int>(std::ranges::find(seen, "here") - seen.begin());
    refuse_at(
        {folder},
        "rank {}{} has this run's checkpoint, but rank 0{}, which keeps the run folder, has none. Copy the folder "
        "there, or make the machine that has it the first one.",
        holder, on_machine_of(holder), on_machine_of(0));
  });
  return is_found;
}

std::optional<RunRecorder::Resumed> RunFolder::resume(const std::vector<std::string>& sources) {
  const fs::path path = folder_ / checkpoint_name;
  std::optional<io::ModelFile> checkpoint = checkpoint_in(folder_, {.defers_training_state = true});
  if (!checkpoint) return {};
  io::ModelFile& file = *checkpoint;
  return located({path}, [&] {
    read_extra_arrays(file);
    RunState saved = run_state_of(file);
    if (writes_) require_same_settings(saved, sources);
    Position& position = saved.position;
    require(position.finished || position.epoch + (position.step > 0 ? 1 : 0) <= options_.epochs,
            "the run has come to {}, so '{}' cannot be {}.", place_text(position, run_),
            run_.has_rounds ? "rounds" : "epochs", options_.epochs);
    const bool lacks_model = steps_.trainee().as_model() != nullptr && !first_rank_sees(folder_ / model_name);
    position.finished &= (position.stopped || position.epoch >= options_.epochs) && !lacks_model;

    freeze(all_layers(steps_), saved.frozen_layers);
    Restoration restoration = steps_.restoration(file);
    add_own_carried_state(steps_.layers(), file, restoration);
    if (position.finished) {
      add_final_weights(saved, steps_.trainee().weights(), restoration);
    } else {
      restore_callbacks(saved.callbacks);
    }
    commit_with_slots(restoration, file);
    restoration_ = std::move(restoration);
    settings_ = saved.settings;
    defaults_ = saved.defaults;
    choice_ = saved.choice;
    history_ = std::move(saved.history);
    if (!writes_) return Resumed{position, history_};
    if (position.finished) io::remove_unfinished_files(folder_);
    read_seconds(folder_ / history_name, history_);
    if (options_.verbose) {
      const char* news = position.finished ? "The run has finished already, after" : "Resuming after";
      std::fputs(format_text("{} {}.\n", news, place_text(position, run_)).c_str(), stderr);
    }
    return Resumed{position, history_};
  });
}

void RunFolder::require_same_settings(const RunState& saved, const std::vector<std::string>& sources) const {
  std::vector<std::string> free_numbers;
  // An optimizer that has been through this run has the rate that its callbacks left.
  if (saved.learning_rates == learning_rates(steps_.trainee())) free_numbers.emplace_back("learning_rate");
  // A schedule that lamina chose grows with the epochs.
  if (!saved.choice.is_null()) free_numbers.emplace_back("decay_steps");
  const std::vector<std::string> found = differences(*saved.settings, *settings_, free_numbers);
  if (found.empty()) return;
  std::string list;
  for (const std::string& line : found) list += (list.empty() ? "" : "; ") + line;
  const bool names_data = std::ranges::any_of(found, [](const std::string& line) { return line.starts_with("data."); });
  refuse("the run cannot be resumed, because it has changed: {}.{} Undo that, or start a new run in another folder.",
         list, names_data && !sources.empty() ? format_text(" The data is now read from {}.", sources) : "");
}

void RunFolder::restore_callbacks(const std::vector<CallbackState>& states) const {
  const Callbacks callbacks = without_onlookers(options_.callbacks);
  require(states.size() == callbacks.size(), "the run cannot be resumed, because it had {} callbacks, and now has {}.",
          states.size(), callbacks.size());
  for (size_t i = 0; i < states.size(); ++i) {
    try {
      if (!states[i].values.is_null() || !states[i].arrays.empty()) callbacks[i]->set_state(states[i]);
    } catch (Error& error) {
      error.add_context(format_text("the run cannot be resumed, because callbacks[{}] does not take its state: ", i));
      throw;
    }
  }
}

void RunFolder::begin(const Position& position, const FitPlan& plan) {
  if (writes_) remove_unfinished(plan.files, folder_);
  if (writes_ && run_.on_begin) writing(run_.on_begin);
  if (restoration_) {
    restoration_->commit();
    restoration_.reset();
    submit_history();
  } else if (on_any_replica(plan.saves_at_start ? 1 : 0) != 0) {
    save(position);
    writer_.flush();
  }
}

RunFolder::Checkpoint RunFolder::capture(const Position& position) const {
  Checkpoint checkpoint = {
      {}, {.position = position, .settings = settings_, .defaults = defaults_, .choice = choice_}, history_.size()};
  if (writes_) {
    checkpoint.file = steps_.snapshot();
    checkpoint.state.learning_rates = learning_rates(steps_.trainee());
    checkpoint.state.frozen_layers = frozen_layers(all_layers(steps_));
    for (const std::shared_ptr<Callback>& callback : without_onlookers(options_.callbacks))
      checkpoint.state.callbacks.push_back(callback->state());
  }
  gather_carried_state(steps_.layers(), checkpoint.file);
  return checkpoint;
}

EpochRecords RunFolder::history(size_t epochs) const {
  const std::lock_guard lock(history_mutex_);
  return {history_.begin(), history_.begin() + static_cast<std::ptrdiff_t>(std::min(epochs, history_.size()))};
}

void RunFolder::end_epoch(const EpochRecord& epoch, const Position& position, bool saves) {
  {
    const std::lock_guard lock(history_mutex_);
    history_.push_back(epoch);
  }
  if (saves) save(position);
  submit_history();
}

void RunFolder::submit(Checkpoint checkpoint) {
  if (!writes_) return;
  // On a GPU the snapshots are copies already, so waiting would save nothing.
  const bool waits = current_device() != "cuda" && weight_bytes_of(checkpoint.file) > most_copied_bytes;
  auto stage = [this, checkpoint = std::move(checkpoint)]() mutable {
    checkpoint.state.history = history(checkpoint.recorded_epochs);
    add_run_state(checkpoint.state, checkpoint.file);
    return io::stage_weights_file(folder_ / checkpoint_name, checkpoint.file, registered_layer_class);
  };
  if (!waits) {
    return writer_.submit(checkpoint_order,
                          [this, stage = std::move(stage)]() mutable { writing([&] { stage()(); }); });
  }
  // The last checkpoint is synced first, so that the disk never holds more than two.
  writer_.flush();
  std::function<void()> commit;
  writer_.submit(checkpoint_order, [&] { writing([&] { commit = stage(); }); });
  writer_.flush();
  writer_.submit(checkpoint_order, [this, commit = std::move(commit)] { writing(commit); });
}

void RunFolder::submit_history() {
  if (!writes_) return;
  writer_.submit(history_order, [this, epochs = history_.size()] {
    writing([&] { io::write_file(folder_ / history_name, history_csv(history(epochs))); });
  });
}

bool RunFolder::is_interrupted() {
  writer_.rethrow();
  if (run_.should_stop) {
    signal_name_ = "the progress callback";
    return on_any_replica(run_.should_stop() ? 1 : 0) != 0;
  }
  const unsigned signals = on_any_replica(interruption_.signal() != 0 ? 1U << interruption_.signal() : 0);
  signal_name_ = (signals & 1U << SIGINT) != 0 ? "SIGINT" : "SIGTERM";
  return signals != 0;
}

std::function<void()> RunFolder::interruption_point(const Position& position) {
  return [this, before = capture(position)]() mutable {
    if (is_interrupted()) stop_with(std::move(before));
  };
}

void RunFolder::stop_with(Checkpoint checkpoint) {
  const std::string place = place_text(checkpoint.state.position, run_);
  submit(std::move(checkpoint));
  flush_on_all_ranks();
  throw InterruptedError(
      format_text("{} has stopped the run, and it is saved after {}. To go on, run it again with {}.", signal_name_,
                  place, run_.resume_option),
      {folder_});
}

void RunFolder::finish(const Position& position, const std::function<void()>& end_training) {
  Checkpoint last = capture(position);
  const Tensors last_weights = stored_values(steps_.trainee().weights());
  end_training();
  write_results(std::move(last), last_weights);
}

void RunFolder::write_results(Checkpoint last, const Tensors& last_weights) {
  if (!writes_) return flush_on_all_ranks();
  writer_.flush();
  // A model without a checkpoint cannot be resumed, and the run may be killed between the two.
  if (!is_there(folder_ / checkpoint_name)) {
    submit(last);
    writer_.flush();
  }
  writing([&] {
    if (const Model* model = steps_.trainee().as_model())
      save_with_outcome(*model, folder_ / model_name, run_.conclude ? run_.conclude(history_) : Config());
    if (run_.on_end) run_.on_end(history_, "");
  });
  const Variables weights = steps_.trainee().weights();
  for (size_t i = 0; i < std::min(weights.size(), last_weights.size()); ++i) {
    if (const Tensor value = stored_value(weights[i]); !have_same_bits(value, last_weights[i]))
      last.state.final_weights[i] = value;
  }
  last.state.position.finished = true;
  submit(std::move(last));
  flush_on_all_ranks();
}

void RunFolder::flush_on_all_ranks() {
  writer_.flush();
  // Until then the others hold signals back too: mpirun kills all ranks when one dies.
  on_any_replica(0);
}

void RunFolder::fail(const Error& divergence) {
  writer_.flush();
  if (writes_ && run_.on_end) run_.on_end(history_, divergence.cause());
}

void RunFolder::writing(const std::function<void()>& write) const {
  try {
    write();
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    if (!is_there(folder_ / checkpoint_name)) throw;
    throw Error(format_text("{} The last checkpoint is kept. To go on from it, run again with {}.", error.cause(),
                            run_.resume_option),
                error.where());
  }
}

}  // namespace lamina::detail
