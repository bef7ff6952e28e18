#include "federated/client_training.h"

#include <lamina/graph/container.h>
#include <lamina/graph/device.h>
#include <lamina/graph/internal/functions.h>

#include <mutex>
#include <unordered_map>

#include "core/datasets/batches.h"
#include "core/fit/fit_data.h"

namespace lamina::detail {
namespace {

using federated::Value;

/// The two numbers of a SeedGenerator, as its seed and a counter.
Tensor reseeded(const Variable& variable, const Tensor& value, int64_t seed) {
  if (variable.role() != Role::rng || value.spec() != Spec{{2}, DType::int64}) return value;
  return tensor(Ints{derived_seed(value.values<int64_t>()[0], seed), 0}, {2});
}

/// A client's variables for one round.
class Copies {
 public:
  Copies(const RoundPlan& plan, const Tensors& sent, const Tensors& kept, int64_t seed) : plan_(plan) {
    for (size_t i = 0; i < sent.size(); ++i) add(plan.sent[i], reseeded(plan.sent[i], sent[i], seed));
    for (size_t i = 0; i < kept.size(); ++i) add(plan.kept[i], kept[i]);
    for (const auto& [variable, value] : plan.fresh) add(variable, value);
    for (const Variable& variable : plan.used) stand_ins_.push_back(copies_.at(variable.identity()).variable);
  }

  void run(const ConcreteFunction& step, const Data& batch) {
    if (step != std::exchange(last_step_, step)) plan_.require_covers(step);
    Tensors arguments = batch.x;
    for (const TensorList* part : {&batch.y, &batch.sample_weight})
      arguments.insert(arguments.end(), part->begin(), part->end());
    call_with_stand_ins(step, arguments, stand_ins_);
  }

  Value answer() const {
    // Variables that a GPU holds are fetched all the same.
    const DeviceScope host("cpu");
    Tensors averaged, changes;
    for (const Variable& each : plan_.averaged) averaged.push_back(ops::cast(value_of(each), averaged_dtype(each)));
    for (const Variable& each : plan_.summed) {
      changes.push_back(ops::cast(value_of(each), DType::float64) -
                        ops::cast(copies_.at(each.identity()).first_value, DType::float64));
    }
    return Value::structure(
        {Value::structure_of(averaged), Value::structure_of(changes),
         Value::structure({values_of(plan_.kept), values_of(plan_.from_first), value_of(plan_.loss)})});
  }

 private:
  struct Copy {
    Variable variable;
    Tensor first_value;
  };

  void add(const Variable& original, const Tensor& value) {
    copies_[original.identity()] = {Variable(value, {.name = original.name(), .role = original.role()}), value};
  }

  Tensor value_of(const Variable& original) const { return to_host(copies_.at(original.identity()).variable); }

  Value values_of(const Variables& originals) const {
    Tensors values;
    for (const Variable& original : originals) values.push_back(value_of(original));
    return Value::structure_of(values);
  }

  const RoundPlan& plan_;
  std::unordered_map<const VariableState*, Copy> copies_;
  std::optional<ConcreteFunction> last_step_;
  Variables stand_ins_;
};

/// A GPU runs one step at a time, and would have to capture the step anew whenever it is another client's.
std::unique_lock<std::mutex> lock_device() {
  static std::mutex mutex;
  const bool is_host = current_device() == "cpu" || current_device() == "reference";
  return is_host ? std::unique_lock<std::mutex>() : std::unique_lock(mutex);
}

}  // namespace

Value train_client(const Model& model, const RoundPlan& plan, const LocalTraining& training, int client,
                   const Dataset& data, const Value& given) {
  const std::unique_lock device_lock = lock_device();
  const int64_t seed = derived_seed(given[0][0].tensor().item<int64_t>(), client);
  Copies copies(plan, given[0][1].tensors(), given[1].tensors(), seed);
  // Each container would have a trace and a plan of its own.
  const ContainerScope one_for_all(plan.container);
  const StepFunction& step = train_step_of(model);
  Batches batches(data, training.batch_size, model.inputs());
  for (int epoch = 0; epoch < training.epochs; ++epoch) {
    // A dataset with a seed of its own tells its passes apart by their numbers alone.
    const int pass = static_cast<int>(derived_seed(seed, epoch) % INT32_MAX);
    batches.start({.seed = seed, .number = pass, .shuffles = is_shuffled(data, training.shuffles), .trains = true});
    for (int64_t index = 0; index < batches.count(); ++index) {
      const Data& batch = batches.get(index);
      copies.run(step.concrete(batch.x, batch.y, batch.sample_weight), batch);
    }
  }
  return copies.answer();
}

}  // namespace lamina::detail
