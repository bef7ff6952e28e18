#include "report/profile_report.h"

#include <fmt/format.h>
#include <lamina/graph/device.h>
#include <lamina/graph/internal/cpu.h>
#include <lamina/graph/internal/functions.h>
#include <lamina/io/internal/configs.h>

#include <algorithm>
#include <map>

#include "report/markup.h"

namespace lamina::detail {
namespace {

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// " 64x28x28x1 3x3x1x32". Scalars say nothing about a kernel's work.
std::string shapes_text(const Specs& specs) {
  std::string text;
  for (const Spec& spec : specs) {
    for (int axis = 0; axis < spec.rank(); ++axis) text += (axis == 0 ? " " : "x") + to_text(spec.shape[axis]);
  }
  return text;
}

/// An op that runs another names it in its attribute `op`: "gelu on_live_rows".
std::string op_text(const Op& op) {
  const Config attributes = op.attributes();
  const Config* inner = attributes.find("op");
  return (inner != nullptr ? inner->as_text() + " " : "") + std::string(op.name());
}

/// The first output tells apart what the inputs do not, such as strides.
std::string kernel_name(const KernelProfile& kernel) {
  const std::string output = kernel.outputs.empty() ? "" : shapes_text({kernel.outputs[0]});
  return op_text(*kernel.op) + shapes_text(kernel.inputs) + (output.empty() ? "" : " ->" + output);
}

/// "attention/query", or outside layers the functions: "optimizer/dense". The outermost one, which is the model or the
/// step, is left out unless it is alone.
std::string layer_name(const OriginPtr& innermost) {
  std::vector<std::string> layers, functions;
  for (const Origin* origin = innermost.get(); origin != nullptr; origin = origin->outer.get())
    (origin->kind == Origin::Kind::layer ? layers : functions).push_back(origin->name);
  std::vector<std::string>& names = layers.empty() ? functions : layers;
  if (names.size() > 1) names.pop_back();
  return names.empty() ? "(no layer)" : fmt::to_string(fmt::join(names.rbegin(), names.rend(), "/"));
}

double total_bytes(const Specs& specs) {
  size_t bytes = 0;
  for (const Spec& spec : specs) bytes += spec.bytes();
  return static_cast<double>(bytes);
}

Config trace_event(const std::string& name, const char* category, const Profile::Span& span) {
  return Config::map({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"ts", 1e6 * span.start},
                      {"dur", 1e6 * (span.end - span.start)},
                      {"pid", 0},
                      {"tid", 0}});
}

}  // namespace

ProfileReport::Cost& ProfileReport::Cost::operator+=(const Cost& other) {
  calls += other.calls;
  operations += other.operations;
  bytes += other.bytes;
  times += other.times;
  return *this;
}

ProfileReport::ProfileReport(const Profile& profile)
    : steps_(static_cast<double>(profile.steps())),
      is_on_gpu_(current_device() == "cuda"),
      running_threads_(thread_count()),
      planned_threads_(planned_threads()),
      timeline_(profile.timeline()) {
  require(profile.steps() > 0, "no step has run, so there is no profile.");
  for (const KernelProfile& kernel : profile.kernels()) {
    const auto calls = static_cast<double>(kernel.calls);
    const Cost cost = {calls, calls * operation_count(kernel.op, kernel.inputs),
                       calls * (total_bytes(kernel.inputs) + total_bytes(kernel.outputs)), kernel.times};
    entries_.push_back({std::string(kernel.op->name()), kernel_name(kernel), layer_name(kernel.origin), cost});
    all_kernels_ += cost;
  }
  // On a GPU the host's time is mostly that of waiting for each kernel, which a step without a profile does not do.
  if (!is_on_gpu_) whole_ = Times::all_serial(profile.seconds() - all_kernels_.times.measured);
  whole_ += all_kernels_.times;
}

std::string ProfileReport::by_kernel() const { return table("kernel", &Entry::kernel); }
std::string ProfileReport::by_layer() const { return table("layer", &Entry::layer); }

std::string ProfileReport::table(const char* heading, std::string Entry::*name) const {
  std::map<std::string, Cost> merged;
  for (const Entry& entry : entries_) {
    if (entry.cost.calls > 0) merged[entry.*name] += entry.cost;
  }
  std::vector<std::pair<std::string, Cost>> rows(merged.begin(), merged.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.times.measured; });

  std::string text =
      fmt::format("{:>6} {:>9} {:>6} {:>8} {:>8} {:>6}", "calls", "ms", "share", "GFLOP/s", "MB", "GB/s");
  if (!is_on_gpu_) text += fmt::format(" {:>7} {:>9}", "threads", format_text("ms on {}", modelled_cores));
  text += fmt::format("  {}\n", heading);
  for (const auto& [row_name, cost] : rows) {
    const Times& times = cost.times;
    text +=
        fmt::format("{:6.4g} {:9.4f} {:5.1f}% {:8.1f} {:8.3f} {:6.1f}", cost.calls / steps_, ms_a_step(times.measured),
                    100 * ratio(times.measured, whole_.measured), ratio(cost.operations, times.measured) / 1e9,
                    cost.bytes / steps_ / 1e6, ratio(cost.bytes, times.measured) / 1e9);
    if (!is_on_gpu_) {
      text += fmt::format(" {:7.1f} {:9.4f}", ratio(times.on_one_core, times.on_modelled_cores),
                          ms_a_step(times.on_modelled_cores));
    }
    text += fmt::format("  {}\n", printable(row_name));
  }
  return text;
}

std::string ProfileReport::totals() const {
  const Times& kernels = all_kernels_.times;
  std::string text =
      fmt::format("A step: {:.4f} ms, {:.4g} GFLOP, {:.1f} GFLOP/s (steps: {}, {}).\n", ms_a_step(whole_.measured),
                  operations_a_step() / 1e9, ratio(all_kernels_.operations, whole_.measured) / 1e9, steps_,
                  is_on_gpu_ ? "only the kernels' time on the GPU" : format_text("threads: {}", running_threads_));
  if (is_on_gpu_) return text;
  const double outside = whole_.measured - kernels.measured;
  text +=
      fmt::format("Outside kernels: {:.4f} ms, {:.1f}%.\n", ms_a_step(outside), 100 * ratio(outside, whole_.measured));
  text += fmt::format(
      "A model of {} cores: the serial share is {:.2f}% of the plan and {:.2f}% of the step, which would take "
      "{:.4f} ms, a speed-up of {:.1f} over one core.\n",
      modelled_cores, 100 * ratio(kernels.serial, kernels.on_one_core), 100 * ratio(whole_.serial, whole_.on_one_core),
      ms_a_step(whole_.on_modelled_cores), ratio(whole_.on_one_core, whole_.on_modelled_cores));
  if (running_threads_ > 1 || planned_threads_ < modelled_cores)
    text += fmt::format("The model is rough without --threads 1 --plan-threads {}.\n", modelled_cores);
  return text;
}

std::string ProfileReport::chrome_trace() const {
  Config events = Config::list();
  for (const Profile::Span& span : timeline_) {
    if (span.kernel == Profile::whole_step) {
      events.push_back(trace_event("step", "step", span));
      continue;
    }
    const Entry& entry = entries_[span.kernel];
    Config event = trace_event(entry.op, "kernel", span);
    event.set("args", Config::map({{"kernel", entry.kernel},
                                   {"layer", entry.layer},
                                   {"operations", entry.cost.operations / entry.cost.calls},
                                   {"bytes", entry.cost.bytes / entry.cost.calls}}));
    events.push_back(std::move(event));
  }
  const Times& kernels = all_kernels_.times;
  Config totals = Config::map({{"steps", static_cast<int64_t>(steps_)},
                               {"step_ms", ms_a_step(whole_.measured)},
                               {"kernels_ms", ms_a_step(kernels.measured)},
                               {"step_operations", operations_a_step()}});
  if (!is_on_gpu_) {
    totals.set("plan_serial_share", ratio(kernels.serial, kernels.on_one_core));
    totals.set("step_serial_share", ratio(whole_.serial, whole_.on_one_core));
    totals.set("modelled_cores", modelled_cores);
    totals.set("modelled_step_ms", ms_a_step(whole_.on_modelled_cores));
  }
  return io::to_json(Config::map({{"traceEvents", events}, {"otherData", totals}})) + "\n";
}

}  // namespace lamina::detail
