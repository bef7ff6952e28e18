#include "jobs/chosen_config.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>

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

/// A chosen schedule ends with the epochs that the run began with.
void note_spent_schedule(ChosenConfig& chosen, const Config& given) {
  const Config &epochs = part_of(chosen.config.at("fit"), "epochs"), &first = chosen.parts.at("fit").at("epochs");
  if (epochs == first || !part_of(part_of(given, "compile"), "optimizer").is_null()) return;
  if (!part_of(chosen.config.at("compile").at("optimizer").arguments(), "learning_rate").is_map()) return;
  chosen.advice.push_back(format_text(
      "{}: the run keeps its learning rate's schedule, which was chosen for {} {}. For one of {}, start a new run.",
      epochs.where(), first, first == Config(1) ? "epoch" : "epochs", epochs));
}

}  // namespace

bool needs_choice(const Config& config) {
  return lacks_model(config) && !part_of(part_of(config, "data"), "train").is_null();
}

std::shared_ptr<const ChosenConfig> choose_config(const Config& given, const Fold* fold, const std::string& folder) {
  if (!needs_choice(given)) return nullptr;
  require_choosable(given);
  ChosenConfig chosen = {.config = {}, .parts = parts_of_run(folder), .is_fold = fold != nullptr};
  const bool is_resumed = !chosen.parts.is_null();
  if (!is_resumed) chosen.parts = parts_of_first_rank(given, fold);
  chosen.config = completed_with(chosen.parts, given);
  if (is_resumed) {
    note_spent_schedule(chosen, given);
  } else {
    chosen.parts.find("fit")->set("epochs", part_of(chosen.config.at("fit"), "epochs"));
  }
  return std::make_shared<const ChosenConfig>(std::move(chosen));
}

}  // namespace lamina::detail
