#include "federated/federation.h"

#include <lamina/federated/remote.h>
#include <lamina/graph/container.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/processes.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/containers.h>
#include <lamina/training/sources.h>

#include <algorithm>
#include <numeric>
#include <sstream>

#include "core/fit/class_weights.h"
#include "core/optimizers/state.h"
#include "core/parallel/strategy.h"
#include "federated/server_steps.h"
#include "report/run_report.h"
#include "run/folder/interruption.h"
#include "run/folder/run_folder.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;
using federated::Value;

constexpr auto clients_folder = "clients";

int rank_of(int client) { return client % process_count(); }

template <class Action>
void for_client(int client, const Action& action) {
  try {
    action();
  } catch (Error& error) {
    error.add_context(format_text("client {}: ", client));
    throw;
  }
}

Value value_of(const History& history) {
  std::vector<Value> rounds;
  for (const Logs& logs : history) {
    std::vector<Value> numbers;
    std::vector<std::string> names;
    for (const auto& [name, number] : logs) {
      names.push_back(name);
      numbers.emplace_back(tensor(number, DType::float64));
    }
    rounds.push_back(Value::structure(std::move(numbers), std::move(names)));
  }
  return Value::structure(std::move(rounds));
}

History history_of(const Value& rounds) {
  History history;
  for (const Value& round : rounds.items()) {
    Logs& logs = history.emplace_back();
    for (const std::string& name : round.names()) logs.emplace_back(name, round[name].tensor().item<double>());
  }
  return history;
}

}  // namespace

void require_stateless_optimizer(const Model& model) {
  const OptimizerState& optimizer = model.optimizer().state();
  constexpr auto refusal =
      "federated averaging does not support {}, since a client's optimizer begins anew in each round.{}";
  require(!optimizer.schedule, refusal, "a schedule as the 'learning_rate'",
          " Give it to a LearningRateScheduler, whose steps are rounds.");
  require(!optimizer.settings.use_ema, refusal, "'use_ema'", "");
  require(optimizer.settings.gradient_accumulation_steps.value_or(0) == 0, refusal, "'gradient_accumulation_steps'",
          " Raise 'batch_size' instead.");
}

void require_enough_clients(int clients, const federated::AveragingOptions& options) {
  require(options.clients_per_round.value_or(0) <= clients, "'clients_per_round' is {}, but there {} only {}.",
          options.clients_per_round.value_or(0), clients == 1 ? "is" : "are", clients);
}

Federation::Federation(const Model& model, std::shared_ptr<const ClientStates> states,
                       const federated::Averaging::ClientData& open, federated::AveragingOptions options,
                       const FitOptions& fit)
    : model_(model),
      states_(std::move(states)),
      options_(std::move(options)),
      training_{options_.local_epochs, fit.batch_size, fit.shuffle} {
  const Alone alone;  // each rank checks its own files
  together([&] {
    require_stateless_optimizer(model_);
    for (int client = 0; client < clients(); ++client) {
      if (rank_of(client) == process_rank()) for_client(client, [&] { own_clients_.emplace(client, open(client)); });
    }
    weigh_classes(by_class_number(fit.class_weight, class_names(model_)));
    for (const auto& entry : own_clients_) for_client(entry.first, [&] { plan_steps(entry.second); });

    const std::string own_type = plan_ ? to_text(plan_->client_type()) : "";
    const bool has_servers_type = from_first_rank(own_type) == own_type;
    require(has_servers_type || !plan_, "its training step has other variables than that of rank 0.");
    for (const std::string& rows : from_all_clients([](const Dataset& data) { return data.rows(); }))
      rows_.push_back(std::stoll(rows));
  });
}

int64_t Federation::rows() const { return std::accumulate(rows_.begin(), rows_.end(), int64_t{0}); }

void Federation::weigh_classes(const ClassWeight& class_weight) {
  require(!class_weight.balanced,
          "a 'class_weight' of 'balanced' needs the counts of all clients' classes, which stay with them. Give the "
          "weights as a map.");
  if (class_weight.weights.empty()) return;
  bool is_used = false;
  for (auto& entry : own_clients_) {
    for_client(entry.first,
               [&] { entry.second = with_class_weights(entry.second, class_weight, losses_of(model_), &is_used); });
  }
  require(on_any_rank(is_used ? 1 : 0) != 0, no_class_named);
}

void Federation::plan_steps(const Dataset& data) {
  Batches batches(data, training_.batch_size, model_.inputs());
  const StepFunction& step = train_step_of(model_);
  for (const int64_t index : {int64_t{0}, batches.count() - 1}) {
    const Data& batch = batches.get(index);
    step_bytes_ = std::max(step_bytes_, step.prepare(batch.x, batch.y, batch.sample_weight));
    const ConcreteFunction traced = step.concrete(batch.x, batch.y, batch.sample_weight);
    if (!plan_) plan_.emplace(model_, traced, *states_);
    plan_->require_covers(traced);
  }
}

std::vector<std::string> Federation::from_all_clients(const std::function<Config(const Dataset&)>& describe) const {
  // Each client's JSON is ended by a zero byte. One document would limit the number of clients.
  std::string own;
  for (const auto& entry : own_clients_)
    for_client(entry.first, [&] { own += io::to_json(describe(entry.second)) + '\0'; });
  std::vector<std::istringstream> of_ranks;
  for (const std::string& texts : from_all_ranks(own)) of_ranks.emplace_back(texts);
  std::vector<std::string> all(clients());
  for (int client = 0; client < clients(); ++client) std::getline(of_ranks.at(rank_of(client)), all[client], '\0');
  return all;
}

Config Federation::identity(const FitOptions& options) const {
  const auto describe = [this](const Dataset& data) {
    Config identity = identity_of(data);
    if (const std::optional<int> size = data.state().batch_size) identity.set("batch_size", *size);
    if (const bool shuffles = is_shuffled(data, training_.shuffles); shuffles != training_.shuffles)
      identity.set("shuffle", shuffles);
    return identity;
  };
  const std::vector<std::string> texts = from_all_clients(describe);
  if (process_rank() != 0) return Config::map();
  // A list lets a refusal name the client that has changed, but each round's checkpoint holds it.
  constexpr int most_listed = 100;
  if (clients() > most_listed && RunFolder::defaults_of(options.output, options.resume) > 1) {
    uint32_t checksum = 0;
    for (const std::string& text : texts) checksum = io::checksum(text, checksum);
    return Config::map({{"rows", rows()}, {"clients", Config::map({{"checksum", checksum}})}});
  }
  Config list = Config::list();
  for (const std::string& text : texts) list.push_back(io::parse_json(text, ""));
  return Config::map({{"rows", rows()}, {"clients", std::move(list)}});
}

std::map<std::string, federated::Executor> Federation::own_executors() const {
  std::map<std::string, federated::Executor> executors;
  for (const auto& entry : own_clients_) {
    const auto train = [this, &entry](const Value& given) {
      Value answer;
      for_client(entry.first,
                 [&] { answer = train_client(model_, plan_.value(), training_, entry.first, entry.second, given); });
      return answer;
    };
    const std::string name = client_container(entry.first);
    const federated::Executor local = federated::local_executor(
        {.container = name, .functions = {{client_function_name, {plan_.value().client_type(), train}}}});
    // Lambdas are resolved here, since the server would wait for one remote client after another.
    executors.emplace(name, federated::resolving_executor(local));
  }
  return executors;
}

History Federation::fit(const std::optional<Dataset>& validation, const FitOptions& options, const RunOptions& run,
                        const Config& config) const {
  const Alone alone;  // the ranks do not share batches
  History history;
  together([&] {
    const bool has_folder = !from_first_rank(options.output).empty();
    // The server saves the run at the round's end, which needs its clients. It waits for them in `identity`, so no
    // round begins before they hold signals back.
    const Interruption held_back(process_rank() != 0 && has_folder && !run.should_stop);
    const FitData data = {round_seeds(has_folder ? identity(options) : Config::map()), validation};
    const std::map<std::string, federated::Executor> executors = own_executors();
    if (process_rank() == 0) {
      federated::serve(executors, [&] { history = run_rounds(executors, data, options, run, config); });
    } else {
      federated::serve(executors);
    }
    if (process_count() > 1) share(history);
  });
  return history;
}

History Federation::run_rounds(const std::map<std::string, federated::Executor>& own, const FitData& data,
                               FitOptions options, RunOptions run, const Config& config) const {
  std::vector<FederatedClient> all;
  for (int client = 0; client < clients(); ++client) {
    const std::string name = client_container(client);
    all.push_back(
        {rank_of(client) == 0 ? own.at(name) : federated::remote_executor(rank_of(client), name), rows_[client]});
  }
  options.epochs = options_.rounds;
  run.has_rounds = true;
  if (!options.output.empty()) add_run_files(run, data, options, config);
  const std::unique_ptr<Steps> steps =
      server_steps(model_, plan_.value(), *states_, std::move(all), options_.clients_per_round.value_or(clients()));
  return fit_checked(*steps, data, options, run);
}

void Federation::add_run_files(RunOptions& run, const FitData& data, const FitOptions& options, Config config) const {
  Config section = write_options(options_);
  section.set("clients_per_round", options_.clients_per_round.value_or(clients()));
  const Config* given = config.find("federated");
  section.set("clients", given != nullptr ? given->at("clients") : Config(clients()));
  config.set("federated", section);

  // A resumed run may have more rounds, and its clients' files may have moved.
  section.take("rounds");
  section.set("clients", clients());
  run.settings.set("federated", std::move(section));
  run.settings.set("fit", Config::map({{"batch_size", training_.batch_size}, {"shuffle", training_.shuffles}}));
  const ReportWriter report = report_writer(model_, data, options, config);
  run.conclude = report.conclude;
  run.on_end = [this, folder = fs::path(options.output) / clients_folder, report](const EpochRecords& history,
                                                                                  const std::string& failure) {
    if (failure.empty() && options_.conditional_state == "local") save_clients(folder);
    report.write(history, failure);
  };
}

void Federation::save_clients(const fs::path& folder) const {
  std::error_code error;
  fs::create_directory(folder, error);
  if (error) throw Error(format_text("the folder cannot be made: {}.", error.message()), {folder});
  io::remove_unfinished_files(folder);
  for (int client = 0; client < clients(); ++client)
    states_->as_client(client, [&] { model_.save(folder / format_text("{}.keras", client)); });
}

void Federation::share(History& history) const {
  Variables variables = model_.weights();
  for (int client = 0; client < clients(); ++client)
    std::ranges::copy(states_->of(client), std::back_inserter(variables));
  if (process_rank() == 0) {
    from_first_rank(to_bytes(Value::structure({value_of(history), Value::structure_of(host_values(variables))})));
    return;
  }
  const Value of_server = federated::value_from_bytes(from_first_rank(""));
  history = history_of(of_server[0]);
  assign_all(variables, of_server[1].tensors());
}

}  // namespace lamina::detail
