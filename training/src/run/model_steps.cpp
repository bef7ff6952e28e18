// A Model's fit, evaluate and predict.

#include "run/model_steps.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <cstring>

#include "core/base/layer_classes.h"
#include "core/checks/dataset_check.h"
#include "core/fit/hooks.h"
#include "core/model/compile_config.h"
#include "core/model/model_state.h"
#include "core/model/provenance.h"
#include "run/fit.h"
#include "run/saving/adapters.h"
#include "run/saving/saving.h"

namespace lamina {
namespace {

using detail::Batches;
using detail::Phase;

class ModelSteps final : public detail::Steps, public Trainee {
 public:
  explicit ModelSteps(const Model& model) : model_(model) {}

  Variables weights() const override { return model_.weights(); }
  std::vector<Optimizer> optimizers() const override {
    const Optimizer* optimizer = detail::optimizer_of(model_);
    return optimizer != nullptr ? std::vector{*optimizer} : std::vector<Optimizer>();
  }
  void save_checkpoint(const std::string& path) const override {
    io::write_weights_file(path, detail::checkpoint_of(model_), detail::registered_layer_class);
  }
  const Model* as_model() const override { return &model_; }

  const Trainee& trainee() const override { return *this; }

  Dataset checked(const Dataset& data, const std::string& prefix) override {
    return detail::checked_dataset(model_, data, {.prefix = prefix});
  }
  detail::OutputLosses losses() const override { return detail::losses_of(model_); }

  Batches batches(Phase phase, const Dataset& data, int batch_size) override {
    Batches batches(data, batch_size, model_.inputs(), detail::current_ranks());
    batches.allow_sparse_input();
    if (phase == Phase::train) {
      // Callbacks are told the logs' names, and some metrics know their shapes only once they are traced.
      detail::prepare_step(step(phase), batches, 0);
      if (model_.trainable_weights().empty())
        warn(format_text("the model '{}' has no trainable weights.", model_.name()));
    }
    detail::align_ranks(step(phase), batches);
    return batches;
  }

  void run(Phase phase, const Data& batch) override { step(phase)(batch.x, batch.y, batch.sample_weight); }
  Logs logs(Phase /*phase*/) const override { return objective().logs(); }
  void reset_logs() override { objective().reset(); }
  std::vector<Metric> metrics() const override {
    std::vector<Metric> all;
    for (const detail::Objective::Output& output : objective().outputs())
      std::ranges::copy(output.all_metrics(), std::back_inserter(all));
    return all;
  }
  void show_losses(detail::LossWatch& watch) const override { watch.look_at("loss", objective().loss_sum()); }

  std::vector<Layer> layers() const override { return {model_}; }
  Config settings() const override {
    detail::check_savable(model_);
    Config all = Config::map({{"model", model_.config()},
                              {"compile", detail::saved_compile_settings(model_)},
                              {"attachments", detail::provenance_of(model_).attachments()}});
    if (Config excluded = detail::decay_exclusions_of(model_); !excluded.is_null())
      all.set("exclude_from_weight_decay", std::move(excluded));
    if (Config adapters = detail::adapter_settings_of(model_); !adapters.is_null())
      all.set("lora", std::move(adapters));
    return all;
  }
  io::ModelFile snapshot() const override { return detail::snapshot_of(model_); }
  detail::Restoration restoration(const io::ModelFile& snapshot) const override {
    return detail::restoration_of(model_, snapshot);
  }

 private:
  // A callback may compile the model anew, so these are looked up each time.
  const detail::Objective& objective() const { return detail::steps_of(model_).objective; }

  const detail::StepFunction& step(Phase phase) const {
    return phase == Phase::train ? detail::train_step_of(model_) : *detail::steps_of(model_).test_step;
  }

  const Model& model_;
};

void require_current_data(const Model& model) {
  require(model.model_state().prepared != detail::ModelState::Prepared::outdated,
          "load_weights has given the model '{}' another vocabulary or encoding than its data was prepared with. Call "
          "TrainingSource::prepare or load_examples after load_weights.",
          model.name());
}

/// Copies one batch's outputs to the rows from `first` on. The first batch makes `results`.
void store_outputs(const Tensors& outputs, int64_t first, Dim batch_rows, int64_t rows, Tensors& results) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    Spec spec = outputs[i].spec();
    require(spec.rank() > 0 && spec.shape[0] == batch_rows,
            "predict needs a row of output for each row of input, but {} rows give shape {}.", batch_rows, spec.shape);
    const size_t row_bytes = spec.bytes() / batch_rows;
    spec.shape[0] = rows;
    if (first == 0) results.push_back(detail::allocate_tensor(spec));
    require(spec == results[i].spec(),
            "the shape of output {} depends on the batch's size, so predict cannot join the batches.", i);
    std::memcpy(detail::bytes_of(results[i]) + first * row_bytes, detail::bytes_of(outputs[i]),
                outputs[i].spec().bytes());
  }
}

/// Puts each row of the results at the place that `order` has for it.
void restore_order(Tensors& results, const Ints& order) {
  Ints places(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) places[order[i]] = i;
  for (Tensor& result : results) result = ops::gather(result, tensor(places, {places.size()}));
}

/// Without its boundaries, a Discretization puts all values into one bin.
void require_boundaries(const Model& model) {
  for (const detail::LayerVariables& each : detail::variables_by_path(model)) {
    const detail::LookupState* lookup = detail::as_lookup(each.layer);
    require(lookup == nullptr || each.layer.class_name() != "Discretization" || lookup->has_vocabulary(),
            "Discretization '{}' has no boundaries yet. Let it adapt, or give it 'bin_boundaries'.", each.layer.name());
  }
}

}  // namespace

std::unique_ptr<detail::Steps> detail::steps_for(const Model& model) { return std::make_unique<ModelSteps>(model); }

History Model::fit(const Dataset& data, const FitOptions& options) const {
  require_current_data(*this);
  require_boundaries(*this);
  detail::require_fitting(data, options.batch_size, options.sample_weight);
  ModelSteps steps(*this);
  return detail::fit(steps, data, options);
}

Logs Model::evaluate(const Dataset& data, const EvaluateOptions& options) const {
  require_current_data(*this);
  detail::require_fitting(data, options.batch_size, options.sample_weight);
  ModelSteps steps(*this);
  return detail::evaluate(steps, data, options);
}

History Model::fit(const TensorList& x, const TensorList& y, const FitOptions& options) const {
  require_boundaries(*this);
  ModelSteps steps(*this);
  return detail::fit(steps, Data{x, y, options.sample_weight}, options);
}

Logs Model::evaluate(const TensorList& x, const TensorList& y, const EvaluateOptions& options) const {
  ModelSteps steps(*this);
  return detail::evaluate(steps, Data{x, y, options.sample_weight}, options);
}

TensorList Model::predict(const TensorList& x, const BatchOptions& options) const {
  return predict(Dataset(Data{x}), options);
}

TensorList Model::predict(const Dataset& data, const BatchOptions& options) const {
  detail::require_callbacks(options.callbacks);
  detail::require_fitting(data, options.batch_size);
  const Dataset checked = detail::checked_dataset(*this, data, {.has_targets = false});
  const Ints order = checked.state().drops_remainder ? Ints() : detail::rows_by_length(checked);
  Batches batches(order.empty() ? checked : checked.select(order), options.batch_size, inputs());
  batches.allow_sparse_input();
  batches.start({});
  const ModelSteps trainee(*this);
  Progress progress = {.steps = batches.count(), .logs = [] { return Logs(); }, .trainee = &trainee};
  const auto announce = [&](detail::Hook hook) { detail::notify(options.callbacks, hook, progress); };

  Tensors results;
  announce(&Callback::on_predict_begin);
  for (int64_t index = 0, first = 0; index < batches.count(); ++index) {
    announce(&Callback::on_predict_batch_begin);
    const Tensors& batch = batches.get(index).x;
    const Dim batch_rows = batch[0].shape()[0];
    store_outputs(state_->predict_step(batch), first, batch_rows, batches.rows(), results);
    first += batch_rows;
    progress.step = index + 1;
    announce(&Callback::on_predict_batch_end);
  }
  if (!order.empty()) restore_order(results, order);
  announce(&Callback::on_predict_end);
  return results;
}

}  // namespace lamina
