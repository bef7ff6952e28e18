#include "federated/client_states.h"

#include <lamina/graph/container.h>
#include <lamina/graph/device.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>

#include "core/base/numbered_arrays.h"
#include "core/optimizers/loss_scale.h"
#include "core/parallel/carried_state.h"

namespace lamina::detail {
namespace {

bool is_weight(const Variable& variable) {
  return variable.role() == Role::weight || variable.role() == Role::statistic;
}

Variables kept_by_clients(const Model& model, bool keeps_conditional_state) {
  Variables kept;
  const auto keep = [&](const Variable& variable) {
    if (std::ranges::count(kept, variable) == 0) kept.push_back(variable);
  };
  for (const Update& write : keeps_conditional_state ? model.writes() : Updates()) {
    for (const Variable& variable : write.variables) {
      if (write.kind == UpdateKind::conditional && is_weight(variable)) keep(variable);
    }
  }
  std::ranges::for_each(carried_state_of({model}), keep);
  // A scale that began anew could overflow in all of a small client's steps, round after round.
  if (const LossScale* scale = model.optimizer().loss_scale()) std::ranges::for_each(scale->variables(), keep);
  return kept;
}

std::string key_of(int client) { return format_text("run/clients/{}", client); }

}  // namespace

std::string client_container(int client) { return format_text("client/{}", client); }

Tensors host_values(const Variables& variables) {
  Tensors values;
  for (const Variable& variable : variables) values.push_back(to_host(variable));
  return values;
}

void assign_all(const Variables& variables, const Tensors& values) {
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(values.at(i));
}

ClientStates::ClientStates(const Model& model, int clients, const federated::AveragingOptions& options)
    : keeps_conditional_state_(options.conditional_state == "local") {
  require(clients > 0, "federated averaging needs at least 1 client, got {}.", clients);
  require(model.built(), "federated averaging needs a model with an input, since the server sees no client's data.");
  originals_ = kept_by_clients(model, keeps_conditional_state_);
  const Tensors first_values = host_values(originals_);
  for (int client = 0; client < clients; ++client) {
    const ContainerScope container(client_container(client));
    Variables& own = of_clients_.emplace_back();
    for (size_t i = 0; i < originals_.size(); ++i) {
      const Variable& original = originals_[i];
      const std::string& path = weight_path(original).empty() ? original.name() : weight_path(original);
      own.push_back(
          Variable(first_values[i],
                   {.trainable = false, .name = format_text("client_{}/{}", client, path), .role = original.role()}));
    }
  }
}

Variables ClientStates::weights() const {
  Variables all;
  for (const Variables& own : of_clients_) std::ranges::copy_if(own, std::back_inserter(all), is_weight);
  return all;
}

void ClientStates::require_covers(const Model& model) const {
  for (const Variable& variable : kept_by_clients(model, keeps_conditional_state_)) {
    require(std::ranges::count(originals_, variable) > 0,
            "the clients have no '{}' of their own, because the model has changed since the Averaging was made. Make a "
            "new one.",
            variable.name());
  }
}

void ClientStates::as_client(int client, const std::function<void()>& use) const {
  require(client >= 0 && client < clients(), "there are the clients 0 to {}, and no client {}.", clients() - 1, client);
  const Tensors of_server = host_values(originals_);
  assign_all(originals_, host_values(of(client)));
  try {
    use();
  } catch (...) {
    assign_all(originals_, of_server);
    throw;
  }
  assign_all(originals_, of_server);
}

void ClientStates::add_to(io::ModelFile& snapshot) const {
  for (int client = 0; client < clients(); ++client) add_numbered(snapshot, key_of(client), of(client));
}

void ClientStates::restore(const io::ModelFile& snapshot, Restoration& restoration) const {
  for (int client = 0; client < clients(); ++client)
    restoration.add(of(client), numbered_in(snapshot, key_of(client)), format_text("client {}", client));
}

}  // namespace lamina::detail
