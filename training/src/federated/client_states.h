#pragma once

#include <lamina/federated/averaging.h>
#include <lamina/io/internal/keras.h>

#include "core/base/restoration.h"

namespace lamina::detail {

/// The container of a client's variables.
std::string client_container(int client);

/// What each client keeps from one round to its next: carried state, a loss scale, and with `conditional_state: local`
/// what conditional updates write. The server holds it between rounds, so that a checkpoint has it all.
class ClientStates {
 public:
  /// Each client starts from the model's present values.
  ClientStates(const Model& model, int clients, const federated::AveragingOptions& options);

  int clients() const { return static_cast<int>(of_clients_.size()); }
  /// The model's own, for each of which a client has one.
  const Variables& originals() const { return originals_; }
  const Variables& of(int client) const { return of_clients_[client]; }
  /// The variables of all clients that stand for weights or statistics.
  Variables weights() const;

  /// Refuses a model that has come to have more such state.
  void require_covers(const Model& model) const;

  void as_client(int client, const std::function<void()>& use) const;

  void add_to(io::ModelFile& snapshot) const;
  void restore(const io::ModelFile& snapshot, Restoration& restoration) const;

 private:
  bool keeps_conditional_state_;
  Variables originals_;
  std::vector<Variables> of_clients_;
};

Tensors host_values(const Variables& variables);
void assign_all(const Variables& variables, const Tensors& values);

}  // namespace lamina::detail
