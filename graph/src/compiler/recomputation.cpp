// Rematerialization. The turn is the step at which most memory is live: in training, about where the backward pass
// begins. A step before the turn may run a second time after it, just before the first step there that reads its
// outputs. It is the same kernel on the same inputs, so the bits are the same.

#include <algorithm>
#include <numeric>

#include "compiler/schedule.h"
#include "ir/host_kernel.h"

namespace lamina::detail {
namespace {

/// A step's cost is its time, counted in bytes moved. A core does about 100 GFLOP/s, and moves about 10 GB/s.
constexpr double operations_for_a_byte = 10;
/// The price of time: 1% more of the plan's cost must save this many percent of its memory, inputs included.
constexpr double memory_for_time = 8;
/// Each try walks through the whole plan, so only values of at least this share of the peak get one.
constexpr size_t most_tries = 1024;
/// A try that failed may pay after others have succeeded.
constexpr int recomputation_rounds = 2;

class Recomputation {
 public:
  Recomputation(const Schedule& schedule, OperationCount operations)
      : schedule_(schedule), operations_(operations), uses_(schedule), repeats_(schedule.steps.size()) {}

  /// Gives whether any step is to run again.
  bool choose(size_t least_bytes) {
    best_ = outcome_of(calls());
    if (best_.peak_bytes <= least_bytes) return false;
    turn_ = best_.peak_call;
    estimate_costs();
    const std::vector<size_t> steps = candidates();
    for (int round = 0; round < recomputation_rounds; ++round) {
      for (const size_t step : steps) {
        if (!repeats_[step] && best_.peak_bytes > least_bytes && !try_repeating({step}))
          try_repeating(with_sources(step));
      }
    }
    return std::ranges::count(repeats_, true) > 0;
  }

  Schedule result() const {
    Schedule result = {schedule_.values, {}, schedule_.stores};
    for (const Schedule::Value& value : schedule_.values) result.values.push_back(value);
    for (const Call& call : calls()) {
      Schedule::Step& step = result.steps.emplace_back(schedule_.steps[call.step]);
      for (size_t& value : step.inputs) value = input_of(call, value);
      for (size_t& value : step.outputs) value = output_of(call, value);
    }
    return result;
  }

 private:
  struct Call {
    size_t step;
    bool is_second;
  };
  struct Outcome {
    size_t peak_bytes = 0, peak_call = 0;
    double cost = 0;
  };

  /// The outputs of second calls are numbered after all the schedule's values.
  size_t output_of(const Call& call, size_t value) const {
    return call.is_second ? schedule_.values.size() + value : value;
  }
  size_t input_of(const Call& call, size_t value) const {
    return (call.is_second || call.step > turn_) && is_recomputed(value) ? schedule_.values.size() + value : value;
  }
  bool is_recomputed(size_t value) const {
    return uses_.producer[value] != Schedule::never && repeats_[uses_.producer[value]];
  }
  bool is_read_after_turn(size_t value) const {
    return !uses_.readers[value].empty() && uses_.readers[value].back() > turn_;
  }

  /// The order of the steps, with the choices so far.
  std::vector<Call> calls() const {
    const auto is_read_early = [&](size_t value) {
      return !uses_.readers[value].empty() && uses_.readers[value].front() <= turn_;
    };
    std::vector<Call> all;
    std::vector<bool> is_repeated(repeats_.size());
    for (size_t step = 0; step < repeats_.size(); ++step) {
      if (step > turn_) add_second_calls(step, is_repeated, all);
      if (!repeats_[step] || std::ranges::any_of(schedule_.steps[step].outputs, is_read_early))
        all.push_back({step, false});
    }
    return all;
  }

  void add_second_calls(size_t reader, std::vector<bool>& is_repeated, std::vector<Call>& all) const {
    for (const size_t value : schedule_.steps[reader].inputs) {
      const size_t step = uses_.producer[value];
      if (!is_recomputed(value) || is_repeated[step]) continue;
      is_repeated[step] = true;
      add_second_calls(step, is_repeated, all);
      all.push_back({step, true});
    }
  }

  /// Counts the live bytes as the planner will lay them out, but without the gaps between them.
  Outcome outcome_of(const std::vector<Call>& all) const {
    std::vector<size_t> first(2 * schedule_.values.size(), Schedule::never), last(first.size());
    for (size_t i = 0; i < all.size(); ++i) {
      const Schedule::Step& step = schedule_.steps[all[i].step];
      for (const size_t value : step.inputs) last[input_of(all[i], value)] = i;
      for (const size_t value : step.outputs) first[output_of(all[i], value)] = last[output_of(all[i], value)] = i;
    }
    std::vector<size_t> born(all.size()), freed(all.size());
    for (size_t id = 0; id < first.size(); ++id) {
      const Schedule::Value& value = schedule_.values[id % schedule_.values.size()];
      if (first[id] == Schedule::never || !value.is_temporary) continue;
      born[first[id]] += value.bytes;
      freed[last[id]] += value.bytes;
    }
    // A variable's new value waits in the arena if the old one is read later.
    for (const auto [old, next] : schedule_.stores) {
      if (first[next] != Schedule::never && last[old] > first[next]) born[first[next]] += schedule_.values[next].bytes;
    }

    Outcome outcome;
    size_t live = 0;
    for (size_t i = 0; i < all.size(); ++i) {
      const Schedule::Step& step = schedule_.steps[all[i].step];
      size_t shared = 0;
      for (const Kernel::InPlace& pair : step.kernel.in_place) {
        const size_t input = step.inputs[pair.input];
        const Schedule::Value &from = schedule_.values[input], &to = schedule_.values[step.outputs[pair.output]];
        if (from.is_temporary && to.is_temporary && from.bytes == to.bytes && last[input_of(all[i], input)] == i)
          shared = std::max(shared, to.bytes);
      }
      live += born[i];
      if (const size_t bytes = live - shared + step.kernel.scratch_bytes; bytes > outcome.peak_bytes) {
        outcome.peak_bytes = bytes;
        outcome.peak_call = i;
      }
      live -= freed[i];
      if (!costs_.empty()) outcome.cost += costs_[all[i].step];
    }
    return outcome;
  }

  size_t bytes_of_all(const std::vector<size_t>& values) const {
    size_t bytes = 0;
    for (const size_t value : values) bytes += schedule_.values[value].bytes;
    return bytes;
  }

  void estimate_costs() {
    for (const Schedule::Step& step : schedule_.steps) {
      const size_t moved = bytes_of_all(step.inputs) + bytes_of_all(step.outputs);
      // Counting operations takes a trace, and those of a small step do not matter.
      const double operations = moved >= best_.peak_bytes / most_tries ? operations_(step.op, step.input_specs) : 0;
      costs_.push_back(static_cast<double>(moved) + operations / operations_for_a_byte);
    }
    best_.cost = std::accumulate(costs_.begin(), costs_.end(), 0.0);
    // Scratch grows with the number of threads, which should not change the price.
    size_t memory = best_.peak_bytes - schedule_.steps[turn_].kernel.scratch_bytes + 1;
    for (size_t value = 0; value < schedule_.values.size(); ++value)
      memory += uses_.producer[value] == Schedule::never ? schedule_.values[value].bytes : 0;
    most_cost_of_a_byte_ = best_.cost / static_cast<double>(memory) / memory_for_time;
  }

  bool pays(double cost, size_t saved_bytes) const {
    return cost <= most_cost_of_a_byte_ * static_cast<double>(saved_bytes);
  }

  bool can_repeat(size_t index) const {
    const Schedule::Step& step = schedule_.steps[index];
    return step.op->effect() == Effect::pure && !step.is_fallback && host_kernel_of(*step.op) == nullptr &&
           bytes_of_all(step.outputs) >= best_.peak_bytes / most_tries &&
           std::ranges::all_of(step.outputs, [&](size_t value) { return schedule_.values[value].is_temporary; });
  }

  /// The steps whose outputs are kept across the turn, the cheapest for each byte first.
  std::vector<size_t> candidates() const {
    std::vector<std::pair<double, size_t>> by_price;
    for (size_t step = 0; step < turn_; ++step) {
      size_t kept = 0;
      for (const size_t value : schedule_.steps[step].outputs)
        kept += is_read_after_turn(value) ? schedule_.values[value].bytes : 0;
      if (kept > 0 && can_repeat(step) && pays(costs_[step], kept))
        by_price.emplace_back(costs_[step] / static_cast<double>(kept), step);
    }
    std::ranges::sort(by_price);
    std::vector<size_t> steps(by_price.size());
    std::ranges::transform(by_price, steps.begin(), &std::pair<double, size_t>::second);
    return steps;
  }

  /// The step, and the cheap steps behind those of its inputs that nothing keeps. Empty if there are none, or too many.
  std::vector<size_t> with_sources(size_t step) const {
    std::vector<size_t> steps = {step};
    double cost = costs_[step];
    for (size_t i = 0; i < steps.size(); ++i) {
      for (const size_t value : schedule_.steps[steps[i]].inputs) {
        const size_t source = uses_.producer[value];
        if (source == Schedule::never || repeats_[source] || is_read_after_turn(value) || !can_repeat(source) ||
            !pays(costs_[source], schedule_.values[value].bytes) || std::ranges::count(steps, source) > 0) {
          continue;
        }
        steps.push_back(source);
        cost += costs_[source];
        if (!pays(cost, bytes_of_all(schedule_.steps[step].outputs))) return {};
      }
    }
    return steps.size() > 1 ? steps : std::vector<size_t>();
  }

  bool try_repeating(const std::vector<size_t>& steps) {
    if (steps.empty()) return false;
    for (const size_t step : steps) repeats_[step] = true;
    const Outcome outcome = outcome_of(calls());
    if (outcome.peak_bytes < best_.peak_bytes &&
        pays(outcome.cost - best_.cost, best_.peak_bytes - outcome.peak_bytes)) {
      best_ = outcome;
      return true;
    }
    for (const size_t step : steps) repeats_[step] = false;
    return false;
  }

  const Schedule& schedule_;
  OperationCount operations_;
  ScheduleUses uses_;
  /// Whether each step runs again after the turn.
  std::vector<bool> repeats_;
  size_t turn_ = Schedule::never;
  std::vector<double> costs_;
  double most_cost_of_a_byte_ = 0;
  Outcome best_;
};

}  // namespace

void recompute_cheap_values(Schedule& schedule, OperationCount operations, size_t least_bytes) {
  Recomputation recomputation(schedule, operations);
  if (recomputation.choose(least_bytes)) schedule = recomputation.result();
}

}  // namespace lamina::detail
