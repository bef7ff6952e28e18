#include "jobs/chosen_config.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <cctype>

#include "core/parallel/strategy.h"
#include "data/shared_reading.h"
#include "jobs/defaults/chosen_parts.h"
#include "jobs/job_data.h"
#include "run/folder/run_folder.h"

namespace lamina::detail {
namespace {

/// A chosen config must train to the same numbers again, so it always has a seed.
constexpr int64_t chosen_seed = 0;

/// Whether --set or --sweep made this map, on its way to a value.
bool is_from_flag(const Config& value) { return value.is_map() && value.where().file.starts_with("--"); }

/// `--set model.layers.1.Dense.units=64` changes the chosen model.
bool lacks_model(const Config& config) {
  const Config& model = part_of(config, "model");
  return model.is_null() ||
         (is_from_flag(model) && model.find("file") == nullptr && !part_of(model, "layers").is_list());
}

bool names_class(const Config& value) {
  return value.is_map() && value.keys().size() == 1 &&
         std::isupper(static_cast<unsigned char>(value.keys()[0][0])) != 0;
}

Config with_given(Config chosen, const Config& given);

Config with_given_items(const Config& chosen, const Config& given) {
  std::vector<Config> items = chosen.items();
  for (const std::string& key : given.keys()) {
    size_t index = 0;
    while (index < items.size() && to_text(index) != key) ++index;
    if (index == items.size())
      refuse_at(given.at(key).where(), "'{}' picks no item of the chosen list of {}. Items are counted from 0.", key,
                items.size());
    items[index] = with_given(items[index], given.at(key));
  }
  return Config::list(std::move(items)).set_where(given.where());
}

/// What the user gives wins. A class in a config file keeps its own defaults, and a flag changes only its one value.
Config with_given(Config chosen, const Config& given) {
  if (chosen.is_list() && is_from_flag(given) && !given.keys().empty() &&
      std::isdigit(static_cast<unsigned char>(given.keys()[0][0])) != 0)
    return with_given_items(chosen, given);
  if (!chosen.is_map() || !given.is_map()) return given;
  if (names_class(chosen) && (!is_from_flag(given) || chosen.keys() != given.keys())) return given;
  for (const std::string& key : given.keys()) chosen.set(key, with_given(part_of(chosen, key), given.at(key)));
  return chosen.set_where(given.where());
}

Config section_with_given(const Config& parts, const Config& given, const char* name) {
  const Config& own = part_of(given, name);
  return own.is_null() ? parts.at(name) : with_given(parts.at(name), own);
}

/// The user's keys come first, since they say what the data is.
Config train_with_given(const Config& chosen, Config given) {
  for (const std::string& key : chosen.keys()) {
    // The chosen `categorical` has the user's columns too.
    const bool is_open = given.find(key) == nullptr || key == "categorical";
    given.set(key, is_open ? chosen.at(key) : with_given(chosen.at(key), given.at(key)));
  }
  return given;
}

Config completed_with(const Config& parts, const Config& given) {
  const Config& seed = part_of(given, "seed");
  Config data = given.at("data");
  data.set("train", train_with_given(parts.at("train"), data.at("train")));
  Config config = Config::map({{"seed", seed.is_null() ? Config(chosen_seed) : seed}, {"data", data}});
  for (const char* name : {"model", "compile", "fit"}) config.set(name, section_with_given(parts, given, name));
  return config.set_where(given.where());
}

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
  const Config &data = given.at("data"), &train = data.at("train"), &seed = part_of(given, "seed");
  // A wrong value must be refused in its own place, before a choice rests on it.
  read_options<FitSection>(part_of(given, "fit"), "fit");
  const Losses losses =
      CompileOptions::from_config(Config::map({{"loss", part_of(part_of(given, "compile"), "loss")}})).loss;
  Task task = {.source = source_in(train, "data.train"),
               .train = train,
               .fit = part_of(given, "fit"),
               .has_own_validation = fold != nullptr || !part_of(data, "validation").is_null(),
               .rule = {.seed = seed.is_null() ? chosen_seed : seed.as_integer()}};
  if (fold != nullptr) task.rule.fold = *fold;
  return in_section(train, [&] { return chosen_parts(std::move(task), losses.value); });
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
