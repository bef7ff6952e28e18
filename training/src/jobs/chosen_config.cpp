#include "jobs/chosen_config.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>

#include <cmath>

#include "core/parallel/strategy.h"
#include "data/shared_reading.h"
#include "jobs/defaults/chosen_parts.h"
#include "jobs/given_keys.h"
#include "jobs/job_data.h"
#include "run/folder/run_folder.h"

namespace lamina::detail {
namespace {

void require_choosable(const Config& given) {
  if (const Config& federated = part_of(given, "federated"); !federated.is_null())
    refuse_at(federated.where(), "with 'federated', a config needs 'model'.");
  given.at("data").allow_only({"train", "validation"}, "data");
  const Config& train = given.at("data").at("train");
  if (is_source(train)) return;
  // A misspelled `csv` is the likelier slip.
  if (train.is_map() && train.find("x") == nullptr) read_source(train, "data.train");
  refuse_at(train.where(),
            "a config needs 'model', unless its data is a table or a folder, such as `train: {{csv: FILE, target: "
            "COLUMN}}`.");
}

Config parts_for(const Config& given, const Fold* fold) {
  const Config &data = given.at("data"), &train = data.at("train");
  // A wrong value must be refused in its own place, before a choice rests on it.
  read_options<FitSection>(part_of(given, "fit"), "fit");
  const Losses losses =
      CompileOptions::from_config(Config::map({{"loss", part_of(part_of(given, "compile"), "loss")}})).loss;
  Problem problem = {.source = source_in(train, "data.train"),
                     .train = train,
                     .fit = part_of(given, "fit"),
                     .has_own_validation = fold != nullptr || !part_of(data, "validation").is_null(),
                     .rule = {.seed = seed_of(given)}};
  if (fold != nullptr) problem.rule.fold = *fold;
  return in_section(train, [&] { return chosen_parts(std::move(problem), losses.value); });
}

/// The other ranks need not see the data, and could not choose otherwise.
Config parts_of_first_rank(const Config& given, const Fold* fold) {
  if (!is_reading_shared()) return parts_for(given, fold);
  std::string bytes;
  together([&] {
    if (process_rank() == 0) {
      const Alone alone;
      bytes = encoded(parts_for(given, fold));
    }
    bytes = from_first_rank(bytes);
  });
  return decoded_config(bytes);
}

/// Null unless the folder has a run whose config was chosen.
Config parts_of_run(const std::string& folder) {
  const std::optional<io::ModelFile> checkpoint = RunFolder::checkpoint_to_resume(folder, true);
  if (!checkpoint) return {};
  // The codec drops the places, which lie inside the checkpoint.
  return located({folder}, [&] { return decoded_config(encoded(run_state_of(*checkpoint).choice)); });
}

/// The arguments of the optimizer's schedule, if that is a CosineDecay. Else null.
Config* cosine_decay_in(Config& config) {
  Config* part = &config;
  for (const char* key : {"compile", "optimizer", "", "learning_rate", "CosineDecay"}) {
    if (!part->is_map() || part->keys().empty()) return nullptr;
    // The optimizer may be of any class.
    part = part->find(*key != '\0' ? key : part->keys()[0]);
    if (part == nullptr) return nullptr;
  }
  return part;
}

}  // namespace

bool needs_choice(const Config& config) {
  return lacks_model(config) && !part_of(part_of(config, "data"), "train").is_null();
}

Config with_stretched_schedule(Config config, const std::string& folder) {
  Config* schedule = cosine_decay_in(config);
  const Config& epochs = part_of(part_of(config, "fit"), "epochs");
  if (schedule == nullptr || !epochs.is_number()) return config;
  Config parts = parts_of_run(folder);
  const Config* chosen = cosine_decay_in(parts);
  if (chosen == nullptr || part_of(*schedule, "decay_steps") != chosen->at("decay_steps")) return config;
  const double growth = epochs.as_real() / parts.at("fit").at("epochs").as_real();
  const Config& warmup = part_of(*chosen, "warmup_steps");
  const double rising = warmup.is_null() ? 0 : warmup.as_real(), falling = chosen->at("decay_steps").as_real();
  if (growth > 1) schedule->set("decay_steps", std::llround((rising + falling) * growth - rising));
  return config;
}

std::shared_ptr<const ChosenConfig> choose_config(const Config& given, const Fold* fold, const std::string& folder) {
  if (!needs_choice(given)) return nullptr;
  require_choosable(given);
  ChosenConfig chosen = {.config = {}, .parts = parts_of_run(folder), .is_fold = fold != nullptr};
  const bool is_resumed = !chosen.parts.is_null();
  if (!is_resumed) chosen.parts = parts_of_first_rank(given, fold);
  chosen.config = completed_with(chosen.parts, given);
  if (!is_resumed) chosen.parts.find("fit")->set("epochs", part_of(chosen.config.at("fit"), "epochs"));
  return std::make_shared<const ChosenConfig>(std::move(chosen));
}

}  // namespace lamina::detail
