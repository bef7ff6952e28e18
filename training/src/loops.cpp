// fit, evaluate and predict: the loops around a model's compiled steps.

#include <lamina/graph/detail/storage.h>

#include <cmath>
#include <cstring>

#include "batches.h"
#include "data_check.h"
#include "model_state.h"
#include "progress_display.h"

namespace lamina {
namespace {

using detail::Batches;
using detail::named;

Logs evaluate_batches(const Model& model, Batches& batches) {
  const detail::Trainer& trainer = detail::trainer_of(model);
  trainer.objective.reset();
  for (int64_t index = 0; index < batches.count(); ++index) {
    const Data& batch = batches.get(index);
    (*trainer.test_step)(batch.x, batch.y);
  }
  return trainer.objective.logs();
}

class Fit {
 public:
  Fit(const Model& model, const Data& data, const FitOptions& options)
      : model_(model),
        options_(options),
        batches_(model, detail::checked_data(model, named(data.x, "x"), named(data.y, "y")), options.batch_size),
        callbacks_(options.callbacks) {
    require(options.epochs >= 0, "'epochs' must be at least 0, got {}.", options.epochs);
    if (const std::optional<Data>& validation = options.validation_data) {
      validation_.emplace(model,
                          detail::checked_data(model, named(validation->x, "the validation x"),
                                               named(validation->y, "the validation y")),
                          options.batch_size);
    }
    detail::train_step_of(model);
    if (model.trainable_weights().empty()) warn(format_text("the model '{}' has no trainable weights.", model.name()));
    if (options.verbose) callbacks_.push_back(std::make_shared<detail::ProgressDisplay>());
  }

  History run() {
    const int64_t shuffle_seed = next_random_seed();
    History history;
    progress_.epochs = options_.epochs;
    progress_.steps = batches_.count();
    progress_.logs = [] { return Logs(); };
    notify(&Callback::on_train_begin);
    for (int epoch = 0; epoch < options_.epochs && !progress_.stop_training; ++epoch) {
      progress_.epoch = epoch;
      train_epoch(shuffle_seed);
      Logs logs = progress_.logs();
      if (validation_) {
        for (const auto& [name, value] : evaluate_batches(model_, *validation_))
          logs.emplace_back("val_" + name, value);
      }
      progress_.logs = [logs] { return logs; };
      history.push_back(logs);
      notify(&Callback::on_epoch_end);
    }
    notify(&Callback::on_train_end);
    return history;
  }

 private:
  void notify(void (Callback::*event)(Progress&)) {
    for (const std::shared_ptr<Callback>& callback : callbacks_) ((*callback).*event)(progress_);
  }

  // A callback may compile the model anew, so the trainer is looked up each time.
  const detail::Objective& objective() const { return detail::trainer_of(model_).objective; }

  void train_epoch(int64_t shuffle_seed) {
    progress_.step = 0;
    progress_.logs = [this] { return objective().logs(); };
    notify(&Callback::on_epoch_begin);
    objective().reset();
    const auto start = std::chrono::steady_clock::now();
    if (options_.shuffle) batches_.shuffle(shuffle_seed, progress_.epoch);
    do {
      const Data& batch = batches_.get(progress_.step++);
      detail::train_step_of(model_)(batch.x, batch.y);
      if (!objective().loss_is_finite()) {
        throw Error(format_text(
            "the loss became {} at step {} of epoch {}. Look for NaN in the data, or lower the learning rate.",
            std::isnan(objective().logs()["loss"]) ? "NaN" : "infinite", progress_.step, progress_.epoch + 1));
      }
      notify(&Callback::on_train_batch_end);
    } while (progress_.step < progress_.steps && !progress_.stop_training);
    progress_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    require_finite_weights();
  }

  // A loss is computed before its step's update, so the last update of an epoch could spoil a checkpoint unseen.
  void require_finite_weights() const {
    for (const Variable& weight : model_.trainable_weights()) {
      if (ops::sum(weight * 0).item<double>() == 0) continue;
      throw Error(format_text(
          "the weight '{}' is no longer finite after step {} of epoch {}. Look for NaN in the data, or lower the "
          "learning rate.",
          weight.name(), progress_.step, progress_.epoch + 1));
    }
  }

  const Model& model_;
  const FitOptions& options_;
  Batches batches_;
  std::optional<Batches> validation_;
  Callbacks callbacks_;
  Progress progress_;
};

}  // namespace

double Logs::operator[](const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [known, value] : *this) {
    if (known == name) return value;
    names.push_back(known);
  }
  refuse("the logs have no '{}'. There are: {}.", name, names);
}

History Model::fit(const TensorList& x, const TensorList& y, const FitOptions& options) const {
  return Fit(*this, {x, y}, options).run();
}

Logs Model::evaluate(const TensorList& x, const TensorList& y, const BatchOptions& options) const {
  Batches batches(*this, detail::checked_data(*this, named(x, "x"), named(y, "y")), options.batch_size);
  return evaluate_batches(*this, batches);
}

TensorList Model::predict(const TensorList& x, const BatchOptions& options) const {
  Batches batches(*this, detail::checked_data(*this, named(x, "x"), {}), options.batch_size);
  const int64_t rows = x[0].shape()[0];
  Tensors results;
  for (int64_t index = 0, first = 0; index < batches.count(); ++index) {
    const Tensors& batch = batches.get(index).x;
    const Dim batch_rows = batch[0].shape()[0];
    const Tensors outputs = state_->predict_step(batch);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Spec spec = outputs[i].spec();
      require(spec.rank() > 0 && spec.shape[0] == batch_rows,
              "predict needs a row of output for each row of input, but {} rows give shape {}.", batch_rows,
              spec.shape);
      const size_t row_bytes = spec.bytes() / batch_rows;
      spec.shape[0] = rows;
      if (index == 0) results.push_back(detail::allocate_tensor(spec));
      require(spec == results[i].spec(),
              "the shape of output {} depends on the batch's size, so predict cannot join the batches.", i);
      std::memcpy(detail::bytes_of(results[i]) + first * row_bytes, detail::bytes_of(outputs[i]),
                  outputs[i].spec().bytes());
    }
    first += batch_rows;
  }
  return results;
}

}  // namespace lamina
