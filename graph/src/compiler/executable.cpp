#include "compiler/executable.h"

#include <cstring>
#include <deque>

#include "compiler/compile.h"
#include "variable_state.h"

namespace lamina::detail {
namespace {

/// What one run needs. A thread keeps it between runs, and has one more for each run inside a run.
struct Workspace {
  Buffer arena;
  size_t arena_bytes = 0;
  std::vector<void*> inputs, results;
  std::vector<Buffer> snapshots;
  std::vector<std::unique_lock<std::recursive_mutex>> locks;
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
    workspace_->locks.clear();
    --depth;
  }
  BorrowedWorkspace(const BorrowedWorkspace&) = delete;
  BorrowedWorkspace& operator=(const BorrowedWorkspace&) = delete;

  Workspace* operator->() const { return workspace_; }

 private:
  static inline thread_local size_t depth = 0;
  Workspace* workspace_;
};

/// Leaves the old values to the snapshots that share them.
void make_sole_owner(VariableState& state) {
  if (state.buffer.use_count() == 1) return;
  Buffer copy = allocate_buffer(state.spec.bytes());
  std::memcpy(copy.get(), state.buffer.get(), state.spec.bytes());
  state.buffer = std::move(copy);
}

}  // namespace

Executable::Executable(const Program& program, const Specs& arguments, const std::string& backend)
    : variables_(program.variables), is_written_(program.variables.size()) {
  Specs inputs = arguments;
  for (const Variable& variable : variables_) inputs.push_back(variable.spec());
  std::vector<size_t> stores;
  for (const size_t position : program.written) {
    is_written_[position] = true;
    stores.push_back(arguments.size() + position);
  }
  plan_ = make_plan(lower(program.graph, inputs, backend), stores, backend);
}

Tensors Executable::run(const Tensors& arguments) const {
  const BorrowedWorkspace workspace;
  if (workspace->arena_bytes < plan_.arena_bytes) {
    workspace->arena = nullptr;
    workspace->arena_bytes = 0;
    workspace->arena = allocate_buffer(plan_.arena_bytes);
    workspace->arena_bytes = plan_.arena_bytes;
  }
  Tensors results;
  results.reserve(plan_.results.size());
  for (const Spec& spec : plan_.results)
    workspace->results.push_back(bytes_of(results.emplace_back(allocate_tensor(spec))));

  for (const Tensor& argument : arguments) workspace->inputs.push_back(bytes_of(argument));
  for (size_t i = 0; i < variables_.size(); ++i) {
    VariableState& state = *variables_[i].identity();
    std::unique_lock lock(state.mutex);
    if (is_written_[i]) make_sole_owner(state);
    workspace->inputs.push_back(state.buffer.get());
    if (is_written_[i]) {
      workspace->locks.push_back(std::move(lock));
    } else {
      workspace->snapshots.push_back(state.buffer);
    }
  }
  plan_.run(workspace->inputs, workspace->results, workspace->arena.get());
  return results;
}

}  // namespace lamina::detail
