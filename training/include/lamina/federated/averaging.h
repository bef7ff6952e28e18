#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {
class ClientStates;
}

namespace lamina::federated {

struct AveragingOptions {
  LAMINA_OPTIONS(  //
      (int, rounds, 1, positive, "The number of rounds of local training and averaging."),
      (std::optional<int>, clients_per_round, {}, positive,
       "How many clients are drawn for each round; null takes all."),
      (int, local_epochs, 1, positive, "The passes that a client makes over its rows in a round."),
      (std::string, conditional_state, "average", one_of("average", "local"),
       "Whether what conditional updates write, such as moving statistics, is averaged or stays with each client."))
};

/// Federated averaging: in each round, clients train a compiled model on their own rows, and the model becomes the mean
/// of their results, weighted by rows. Under mpirun every rank makes the same calls.
class Averaging {
 public:
  /// Gives a client's data. `fit` calls it only on that client's rank, which is `client % process_count()`.
  using ClientData = std::function<Dataset(int client)>;

  Averaging(const Model& model, int clients, ClientData data_of, AveragingOptions options = {});

  /// A round counts as an epoch of one step. `batch_size`, `shuffle` and `class_weight` are the clients', and the other
  /// options are the server's, on rank 0. All ranks get the history and the trained model.
  History fit(const FitOptions& options = {}) const;

  /// While `use` runs, the model has the client's own state.
  void as_client(int client, const std::function<void()>& use) const;

 private:
  Model model_;
  ClientData data_of_;
  AveragingOptions options_;
  std::shared_ptr<const detail::ClientStates> states_;
};

}  // namespace lamina::federated
