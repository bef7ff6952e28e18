#include "federated/server_steps.h"

#include <lamina/graph/device.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <cmath>

#include "run/model_steps.h"

namespace lamina::detail {
namespace {

using federated::Executor;
using federated::Value;

std::vector<bool> trainable_flags(const Model& model) {
  std::vector<bool> flags;
  for (const LayerVariables& each : variables_by_path(model)) flags.push_back(each.layer.trainable());
  return flags;
}

/// A float64 that is to be stored in the variable.
Tensor rounded_for(const Variable& variable, const Tensor& value) {
  return is_floating(variable.dtype()) ? value : ops::floor(value + 0.5);
}

class ServerSteps final : public Steps, public Trainee {
 public:
  ServerSteps(const Model& model, const RoundPlan& plan, const ClientStates& states,
              std::vector<FederatedClient> clients, int clients_per_round)
      : model_(model),
        of_model_(steps_for(model)),
        plan_(plan),
        states_(states),
        clients_(std::move(clients)),
        clients_per_round_(clients_per_round),
        round_(plan.round()),
        trainable_flags_(trainable_flags(model)) {}

  /// With the clients' own, so that a callback which restores weights restores those too.
  Variables weights() const override {
    Variables all = model_.weights();
    std::ranges::copy(states_.weights(), std::back_inserter(all));
    return all;
  }
  std::vector<Optimizer> optimizers() const override { return of_model_->trainee().optimizers(); }
  void save_checkpoint(const std::string& path) const override { of_model_->trainee().save_checkpoint(path); }
  const Model* as_model() const override { return &model_; }

  const Trainee& trainee() const override { return *this; }
  Dataset checked(const Dataset& data, const std::string& prefix) override { return of_model_->checked(data, prefix); }
  Batches batches(Phase phase, const Dataset& data, int batch_size) override {
    return phase == Phase::train ? Batches(data, 1) : of_model_->batches(phase, data, batch_size);
  }
  void run(Phase phase, const Data& batch) override {
    if (phase == Phase::test) return of_model_->run(phase, batch);
    run_round(batch.x[0].item<int64_t>());
  }
  Logs logs(Phase phase) const override { return of_model_->logs(phase); }
  void reset_logs() override { of_model_->reset_logs(); }
  std::vector<Metric> metrics() const override { return of_model_->metrics(); }
  void show_losses(LossWatch& watch) const override {
    for (const auto& [name, sum] : losses_) watch.look_at(name, sum);
  }

  std::vector<Layer> layers() const override { return of_model_->layers(); }
  Config settings() const override { return of_model_->settings(); }
  io::ModelFile snapshot() const override {
    io::ModelFile file = of_model_->snapshot();
    states_.add_to(file);
    return file;
  }
  Restoration restoration(const io::ModelFile& snapshot) const override {
    Restoration restoration = of_model_->restoration(snapshot);
    states_.restore(snapshot, restoration);
    return restoration;
  }

 private:
  std::vector<int> chosen_clients(int64_t seed) const {
    const Ints order = shuffled_rows(std::ssize(clients_), seed, 0);
    std::vector<int> chosen(order.begin(), order.begin() + clients_per_round_);
    std::ranges::sort(chosen);
    return chosen;
  }

  void run_round(int64_t seed) {
    require(trainable_flags(model_) == trainable_flags_ && steps_of(model_).objective.loss_sum() == plan_.loss,
            "a callback cannot change 'trainable' or compile the model during federated averaging, since the clients "
            "would not follow.");
    const std::vector<int> chosen = chosen_clients(seed);
    std::vector<Executor> executors;
    std::vector<Value> kept, rows;
    for (const int client : chosen) {
      executors.push_back(clients_[client].executor);
      kept.push_back(Value::structure_of(host_values(states_.of(client))));
      rows.emplace_back(tensor(static_cast<double>(clients_[client].rows), DType::float64));
    }
    const Value common = Value::structure({tensor(Ints{seed}, {}), Value::structure_of(host_values(plan_.sent))});

    const Executor server = federated::local_executor({.device = "cpu"});
    const Value answers =
        federated::resolving_executor(federated::federating_executor(server, std::move(executors)))
            .run(round_,
                 Value::structure({Value::at_server(common), Value::at_clients(kept), Value::at_clients(rows)}));
    take_combined(answers[0].member().tensors(), answers[1].member().tensors());
    take_own(chosen, answers[2].items());
  }

  void take_combined(const Tensors& means, const Tensors& changes) const {
    const DeviceScope host("cpu");
    for (size_t i = 0; i < means.size(); ++i) plan_.averaged[i].assign(rounded_for(plan_.averaged[i], means[i]));
    for (size_t i = 0; i < changes.size(); ++i) {
      const Variable& sum = plan_.summed[i];
      sum.assign(ops::cast(to_host(sum), DType::float64) + changes[i]);
    }
  }

  void take_own(const std::vector<int>& chosen, const std::vector<Value>& answers) {
    assign_all(plan_.from_first, answers[0][1].tensors());
    losses_.clear();
    for (size_t i = 0; i < chosen.size(); ++i) {
      assign_all(states_.of(chosen[i]), answers[i][0].tensors());
      losses_.emplace_back(format_text("loss of client {}", chosen[i]), Variable(answers[i][2].tensor()));
    }
  }

  const Model& model_;
  std::unique_ptr<Steps> of_model_;
  const RoundPlan& plan_;
  const ClientStates& states_;
  std::vector<FederatedClient> clients_;
  int clients_per_round_;
  federated::Computation round_;
  std::vector<bool> trainable_flags_;
  /// The losses of the last round's clients.
  std::vector<std::pair<std::string, Variable>> losses_;
};

}  // namespace

std::unique_ptr<Steps> server_steps(const Model& model, const RoundPlan& plan, const ClientStates& states,
                                    std::vector<FederatedClient> clients, int clients_per_round) {
  return std::make_unique<ServerSteps>(model, plan, states, std::move(clients), clients_per_round);
}

Dataset round_seeds(const Config& identity) {
  const auto read = [](const RowRequest& request, Data& batch) { batch.x = tensor(Ints{request.seed}, {1}); };
  return Dataset(DatasetState{read, 1, [identity] { return identity; }});
}

}  // namespace lamina::detail
