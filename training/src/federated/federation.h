#pragma once

#include <lamina/federated/executor.h>

#include "federated/client_training.h"
#include "run/fit.h"

namespace lamina::detail {

/// A federated run, as one rank sees it. All ranks make the same calls.
class Federation {
 public:
  /// Opens this rank's clients, whose data `open` has checked, and plans their steps. Refuses all that cannot work.
  Federation(const Model& model, std::shared_ptr<const ClientStates> states,
             const federated::Averaging::ClientData& open, federated::AveragingOptions options, const FitOptions& fit);

  int clients() const { return states_->clients(); }
  /// The training rows of all clients.
  int64_t rows() const;
  size_t step_bytes() const { return step_bytes_; }

  /// Only the server, rank 0, looks at the arguments. `validation` has been checked, and `config` is the job's, if any.
  History fit(const std::optional<Dataset>& validation, const FitOptions& options, const RunOptions& run,
              const Config& config) const;

 private:
  void weigh_classes(const ClassWeight& class_weight);
  void plan_steps(const Dataset& data);
  /// The JSON of what `describe` gives for each client's data, on the client's own rank.
  std::vector<std::string> from_all_clients(const std::function<Config(const Dataset&)>& describe) const;
  /// The identity of the clients' data, for a resumed run to compare.
  Config identity(const FitOptions& options) const;
  /// By the names of their containers.
  std::map<std::string, federated::Executor> own_executors() const;

  // The server's part.
  History run_rounds(const std::map<std::string, federated::Executor>& own, const FitData& data, FitOptions options,
                     RunOptions run, const Config& config) const;
  void add_run_files(RunOptions& run, const FitData& data, const FitOptions& options, Config config) const;
  void save_clients(const std::filesystem::path& folder) const;

  /// Gives the other ranks the server's history, weights and clients' states.
  void share(History& history) const;

  Model model_;
  std::shared_ptr<const ClientStates> states_;
  federated::AveragingOptions options_;
  LocalTraining training_;
  std::map<int, Dataset> own_clients_;
  /// None on a rank without clients.
  std::optional<RoundPlan> plan_;
  Ints rows_;
  size_t step_bytes_ = 0;
};

/// Refuses an optimizer that needs state from one round to the next.
void require_stateless_optimizer(const Model& model);
void require_enough_clients(int clients, const federated::AveragingOptions& options);

}  // namespace lamina::detail
