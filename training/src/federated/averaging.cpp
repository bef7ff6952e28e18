#include <lamina/federated/averaging.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/processes.h>

#include "core/checks/dataset_check.h"
#include "core/checks/run_start.h"
#include "core/datasets/splits.h"
#include "federated/federation.h"
#include "run/folder/run_folder.h"

namespace lamina::federated {
namespace {

/// A check goes through all of a dataset's arrays, and may copy them, even if it has selected only some rows.
Dataset with_own_arrays(const Dataset& data) {
  const detail::DatasetState& given = data.state();
  if (!given.arrays || given.is_whole()) return data;
  detail::DatasetState own = Dataset(data.read(detail::numbers_below(data.rows()))).state();
  own.batch_size = given.batch_size;
  own.drops_remainder = given.drops_remainder;
  own.shuffles = given.shuffles;
  own.seed = given.seed;
  own.prefetch = given.prefetch;
  return Dataset(std::move(own));
}

void require_supported(const FitOptions& options) {
  constexpr auto refusal = "federated averaging does not take '{}'. {}";
  require(options.epochs == FitOptions().epochs, refusal, "epochs", "Give it 'rounds' and 'local_epochs'.");
  require(options.initial_epoch == 0, refusal, "initial_epoch", "Go on with 'resume'.");
  require(!options.steps_per_epoch, refusal, "steps_per_epoch", "A client trains on all its rows.");
  require(options.validation_split == 0, refusal, "validation_split", "Give the server 'validation_data'.");
  require(options.sample_weight.empty(), refusal, "sample_weight", "Each client's Dataset has its own.");
}

}  // namespace

Averaging::Averaging(const Model& model, int clients, ClientData data_of, AveragingOptions options)
    : model_(model), data_of_(std::move(data_of)), options_(std::move(options)) {
  check_options(options_, "federated averaging");
  require(data_of_ != nullptr, "federated averaging needs a function that gives each client's data.");
  states_ = std::make_shared<const detail::ClientStates>(model_, clients, options_);
  detail::require_enough_clients(clients, options_);
}

History Averaging::fit(const FitOptions& options) const {
  const auto open = [&](int client) {
    const Dataset data = data_of_(client);
    detail::require_fitting(data, options.batch_size);
    return detail::checked_dataset(model_, with_own_arrays(data));
  };
  History history;
  detail::together([&] {
    require_supported(options);
    states_->require_covers(model_);
    std::optional<detail::RunStart> start(std::in_place,
                                          detail::RunFolder::resumes_from_checkpoint(options.output, options.resume));
    std::optional<Dataset> validation;
    if (options.validation_data && process_rank() == 0)
      validation = detail::checked_dataset(model_, *options.validation_data, {.prefix = "the validation "});
    const detail::Federation federation(model_, states_, open, options_, options);
    start.reset();
    history = federation.fit(validation, options, {}, {});
  });
  return history;
}

void Averaging::as_client(int client, const std::function<void()>& use) const { states_->as_client(client, use); }

}  // namespace lamina::federated
