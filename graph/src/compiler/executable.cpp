#include "compiler/executable.h"

#include <malloc.h>

#include <cstring>
#include <deque>

#include "compiler/lower.h"
#include "compiler/working_memory.h"
#include "ir/device_tensor.h"
#include "ir/variable_state.h"

namespace lamina::detail {
namespace {

/// glibc maps a block of this size anew, while it keeps the heap's free pages: those of a smaller arena, or of the
/// first weights of a model that was then loaded.
constexpr size_t least_trimming_bytes = 32 << 20;

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

/// What one run needs. A thread keeps it between runs, and has one more for each run inside a run.
struct Workspace {
  Buffer arena;
  size_t arena_bytes = 0;
  std::vector<void*> inputs, results;
  std::vector<Buffer> snapshots;
  /// New values that become their variables' when the run has ended.
  std::vector<std::pair<VariableState*, Buffer>> drafts;
  std::vector<std::unique_lock<std::recursive_timed_mutex>> writer_locks;
  std::vector<std::unique_lock<std::recursive_mutex>> locks;

  std::byte* arena_for(const Plan& plan) {
    if (arena_bytes < plan.arena_bytes) {
      arena = nullptr;
      arena_bytes = 0;
      if (plan.arena_bytes >= least_trimming_bytes) trim_heap();
      arena = allocate_buffer(plan.arena_bytes);
      arena_bytes = plan.arena_bytes;
    }
    return arena.get();
  }
};

class BorrowedWorkspace {
 public:
  BorrowedWorkspace() {
    thread_local std::deque<Workspace> stack;
    if (depth == stack.size()) stack.emplace_back();
    workspace_ = &stack[depth++];
  }
  ~BorrowedWorkspace() {
    workspace_->inputs.clear();
    workspace_->results.clear();
    workspace_->snapshots.clear();
    workspace_->drafts.clear();
    workspace_->locks.clear();
    workspace_->writer_locks.clear();
    --depth;
  }
  BorrowedWorkspace(const BorrowedWorkspace&) = delete;
  BorrowedWorkspace& operator=(const BorrowedWorkspace&) = delete;

  Workspace* operator->() const { return workspace_; }
  Workspace& operator*() const { return *workspace_; }

 private:
  static inline thread_local size_t depth = 0;
  Workspace* workspace_;
};

Buffer copy_of(const VariableState& state) {
  Buffer copy = allocate_buffer(state.spec.bytes());
  if (state.buffer != nullptr) std::memcpy(copy.get(), state.buffer.get(), state.spec.bytes());
  return copy;
}

bool is_sole_owner(const Buffer& buffer) {
  // Unlike use_count alone, letting go of a copy orders our writes after the reads of the last other owner.
  if (buffer.use_count() != 1) return false;
  Buffer(buffer).reset();
  return true;
}

/// The memory that the run uses for a variable.
void* bind(VariableState& state, bool is_read, bool is_written, bool may_wait, Workspace& workspace) {
  if (is_written) workspace.writer_locks.emplace_back(state.writer);
  std::unique_lock lock(state.mutex);
  if (state.buffer == nullptr && (is_read || state.has_value())) state.load();
  if (!is_written) return workspace.snapshots.emplace_back(state.buffer).get();
  if (may_wait || state.buffer == nullptr) return workspace.drafts.emplace_back(&state, copy_of(state)).second.get();
  // Snapshots keep the old values.
  if (!is_sole_owner(state.buffer)) state.buffer = copy_of(state);
  state.device = nullptr;
  ++state.write_count;
  workspace.locks.push_back(std::move(lock));
  return state.buffer.get();
}

}  // namespace

Executable::Executable(const Program& program, const Specs& arguments, const std::string& backend)
    : backend_(backend), variables_(program.variables), is_written_(program.variables.size()) {
  Specs inputs = arguments;
  for (const Variable& variable : variables_) inputs.push_back(variable.spec());
  std::vector<size_t> stores;
  for (const size_t position : program.written) {
    is_written_[position] = true;
    stores.push_back(arguments.size() + position);
  }
  plan_ = make_plan(lower(program.graph, inputs, backend), stores, backend);
  for (const Plan::Step& step : plan_.steps) may_wait_ |= step.op->effect() == Effect::stateful;
  if (plan_.accelerator != nullptr) runner_ = plan_.accelerator->runner_for(plan_, arguments, may_wait_);
}

Tensors Executable::run(const Tensors& arguments, const Variables& variables) const {
  if (runner_ != nullptr) return run_on_device(arguments, variables);
  require_on_host(arguments, backend_);
  const BorrowedWorkspace workspace;
  std::byte* const arena = workspace->arena_for(plan_);
  Tensors results;
  results.reserve(plan_.results.size());
  for (const Spec& spec : plan_.results)
    workspace->results.push_back(bytes_of(results.emplace_back(allocate_tensor(spec))));

  for (const Tensor& argument : arguments) workspace->inputs.push_back(bytes_of(argument));
  for (size_t i = 0; i < variables.size(); ++i) {
    const bool is_read = plan_.reads_input[arguments.size() + i];
    workspace->inputs.push_back(bind(*variables[i].identity(), is_read, is_written_[i], may_wait_, *workspace));
  }
  plan_.run(workspace->inputs, workspace->results, arena);
  for (auto& [state, draft] : workspace->drafts) state->store(std::move(draft));
  return results;
}

void release_working_memory() {
  const BorrowedWorkspace workspace;
  workspace->arena = nullptr;
  workspace->arena_bytes = 0;
}

void run_in_own_arena(const Plan& plan, std::span<void* const> inputs, std::span<void* const> results) {
  const BorrowedWorkspace workspace;
  plan.run(inputs, results, workspace->arena_for(plan));
}

}  // namespace lamina::detail
