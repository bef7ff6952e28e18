// An optimizer's updates are recorded after the whole backward pass. Here each is pulled forward, with the steps that
// serve only it and the scalars that it needs. No step is ever delayed.

#include <algorithm>

#include "compiler/schedule.h"
#include "ir/host_kernel.h"

namespace lamina::detail {
namespace {

/// The gradients of smaller variables, such as biases, take no memory to speak of, and all of them fit in L2.
constexpr size_t least_early_update_bytes = 16 << 10;

class EarlyUpdates {
 public:
  explicit EarlyUpdates(const Schedule& schedule)
      : schedule_(schedule),
        uses_(schedule),
        replaced_(schedule.steps.size()),
        can_move_(schedule.steps.size()),
        is_placed_(schedule.steps.size()) {
    for (const Schedule::Store& store : schedule.stores) {
      if (const size_t step = uses_.producer[store.next]; step != Schedule::never) replaced_[step].push_back(store.old);
    }
    for (size_t step = schedule.steps.size(); step-- > 0;) can_move_[step] = is_movable(step);
  }

  std::vector<size_t> order() && {
    const size_t count = schedule_.steps.size();
    // A step that can move needs the first `ready[step]` steps to have run.
    std::vector<size_t> ready(count);
    std::vector<std::vector<size_t>> updates_before(count);
    size_t after_last_check = 0;
    for (size_t step = 0; step < count; ++step) {
      if (!can_move_[step]) {
        ready[step] = step + 1;
        if (may_refuse(step)) after_last_check = step + 1;
        continue;
      }
      for (const size_t earlier : needs_of(step)) ready[step] = std::max(ready[step], ready[earlier]);
      if (!replaced_[step].empty()) ready[step] = std::max(ready[step], after_last_check);
      if (is_large_update(step)) updates_before[ready[step]].push_back(step);
    }
    for (size_t step = 0; step < count; ++step) {
      for (const size_t update : updates_before[step]) place(update);
      place(step);
    }
    return std::move(order_);
  }

 private:
  /// The step's readers have been judged already.
  bool is_movable(size_t index) const {
    const Schedule::Step& step = schedule_.steps[index];
    if (step.op->effect() != Effect::pure) return false;
    const auto is_scalar = [](const Spec& spec) { return spec.shape.elements() == 1; };
    if (std::ranges::all_of(step.input_specs, is_scalar) && std::ranges::all_of(step.output_specs, is_scalar))
      return true;
    std::vector<size_t> readers;
    for (const size_t value : step.outputs)
      readers.insert(readers.end(), uses_.readers[value].begin(), uses_.readers[value].end());
    if (!replaced_[index].empty()) return std::ranges::all_of(readers, [&](size_t other) { return can_move_[other]; });
    return !readers.empty() && can_move_[readers[0]] && std::ranges::count(readers, readers[0]) == std::ssize(readers);
  }

  bool is_large_update(size_t step) const {
    return std::ranges::any_of(replaced_[step],
                               [&](size_t old) { return schedule_.values[old].bytes >= least_early_update_bytes; });
  }

  /// A write must not pass a step that may throw: one with a body, or the first to see some indices.
  bool may_refuse(size_t index) const {
    const Schedule::Step& step = schedule_.steps[index];
    return host_kernel_of(*step.op) != nullptr || std::ranges::any_of(step.inputs, [&](size_t value) {
             const DType dtype = schedule_.values[value].spec.dtype;
             return !is_floating(dtype) && dtype != DType::boolean && uses_.readers[value].front() == index;
           });
  }

  /// The producers of the step's inputs, and the earlier readers of the variables that it overwrites.
  std::vector<size_t> needs_of(size_t step) const {
    std::vector<size_t> needs;
    for (const size_t value : schedule_.steps[step].inputs) needs.push_back(uses_.producer[value]);
    for (const size_t old : replaced_[step])
      needs.insert(needs.end(), uses_.readers[old].begin(), uses_.readers[old].end());
    std::erase_if(needs, [&](size_t other) { return other >= step; });
    return needs;
  }

  /// Appends the step, after what it needs and does not have yet.
  void place(size_t step) {
    const auto first = std::ssize(order_);
    for (std::vector<size_t> open = {step}; !open.empty();) {
      const size_t next = open.back();
      open.pop_back();
      if (is_placed_[next]) continue;
      is_placed_[next] = true;
      order_.push_back(next);
      for (const size_t earlier : needs_of(next)) open.push_back(earlier);
    }
    std::sort(order_.begin() + first, order_.end());
  }

  const Schedule& schedule_;
  ScheduleUses uses_;
  /// For each step, the inputs of the graph that its outputs replace.
  std::vector<std::vector<size_t>> replaced_;
  std::vector<bool> can_move_, is_placed_;
  std::vector<size_t> order_;
};

}  // namespace

void update_early(Schedule& schedule, size_t least_bytes) {
  size_t written_bytes = 0;
  for (const Schedule::Store& store : schedule.stores) written_bytes += schedule.values[store.old].bytes;
  if (written_bytes <= least_bytes) return;
  std::vector<Schedule::Step> steps;
  steps.reserve(schedule.steps.size());
  for (const size_t step : EarlyUpdates(schedule).order()) steps.push_back(std::move(schedule.steps[step]));
  schedule.steps = std::move(steps);
}

}  // namespace lamina::detail
