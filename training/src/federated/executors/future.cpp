// Work is offered to oneTBB, but nobody counts on a worker coming: a thread that waits runs what it waits for, or what
// that waits for in turn. It takes no other work, which might need a result that lies lower on its own stack.

#include <lamina/federated/future.h>
#include <lamina/graph/device.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace lamina::detail {
namespace {

using Lock = std::unique_lock<std::mutex>;

struct Task;
using Tasks = std::vector<std::shared_ptr<Task>>;

struct TaskPool {
  /// Guards all tasks.
  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<tbb::task_arena> arena;
  /// Kept here and not in oneTBB's queue, where a leak check cannot see those that no worker has come for.
  std::deque<std::shared_ptr<Task>> offered;
};

/// Never destroyed: a worker may come for a task that is long done while the program ends.
TaskPool& task_pool() {
  static TaskPool& only = *new TaskPool;
  return only;
}

struct Task {
  enum class Status : uint8_t { not_begun, running, done };

  Status status = Status::not_begun;
  /// Otherwise it only waits for something else, and there is no gain in beginning it early.
  bool is_real_work = false;
  FutureCore::Work work;
  Tasks awaited;
  std::thread::id runner;
  FutureCore::Result result;
  std::exception_ptr error;
};
using Status = Task::Status;

thread_local Task* running_task = nullptr;

void run(Task& task, Lock& lock) {
  task.status = Status::running;
  task.runner = std::this_thread::get_id();
  FutureCore::Work work = std::exchange(task.work, nullptr);
  FutureCore::Result result;
  std::exception_ptr error;
  lock.unlock();
  Task* const outer = std::exchange(running_task, &task);
  try {
    result = work();
  } catch (...) {
    error = std::current_exception();
  }
  running_task = outer;
  work = nullptr;
  lock.lock();
  task.result = std::move(result);
  task.error = std::exchange(error, nullptr);
  task.awaited.clear();
  task.status = Status::done;
  task_pool().changed.notify_all();
}

std::shared_ptr<Task> find_real_work(const std::shared_ptr<Task>& task) {
  if (task->status == Status::not_begun && task->is_real_work) return task;
  for (const std::shared_ptr<Task>& awaited : task->awaited) {
    if (awaited->status == Status::done) continue;
    if (std::shared_ptr<Task> found = find_real_work(awaited)) return found;
  }
  return nullptr;
}

void wait_for(const Tasks& tasks, Lock& lock) {
  if (running_task != nullptr) {
    running_task->awaited = tasks;
    task_pool().changed.notify_all();
  }
  for (const std::shared_ptr<Task>& task : tasks) {
    while (const std::shared_ptr<Task> work = find_real_work(task)) run(*work, lock);
  }
  for (const std::shared_ptr<Task>& task : tasks) {
    while (task->status != Status::done) {
      if (const std::shared_ptr<Task> work = task->status == Status::not_begun ? task : find_real_work(task))
        run(*work, lock);
      else
        task_pool().changed.wait(lock);
    }
  }
}

void run_oldest_offer() {
  // What it holds may own futures, so it goes after the lock.
  std::shared_ptr<Task> task;
  Lock lock(task_pool().mutex);
  task = std::move(task_pool().offered.front());
  task_pool().offered.pop_front();
  // While it waits in a parallel loop of the work's own, the worker must not pick up another task.
  if (task->status == Status::not_begun) tbb::this_task_arena::isolate([&] { run(*task, lock); });
}

void offer_to_workers(const std::shared_ptr<Task>& task) {
  if (thread_count() == 1) return;
  // One place is kept for the thread that will wait.
  const int threads = std::min(thread_count(), std::max(tbb::info::default_concurrency(), 2));
  Lock lock(task_pool().mutex);
  if (task_pool().arena == nullptr || task_pool().arena->max_concurrency() != threads) {
    task_pool().arena = std::make_shared<tbb::task_arena>(threads, 1);
    task_pool().arena->initialize();
  }
  task_pool().offered.push_back(task);
  task_pool().arena->enqueue([] { run_oldest_offer(); });
}

}  // namespace

struct FutureCore::Owner {
  ~Owner() {
    // What these hold may own futures too, so they go after the lock.
    Work work;
    Result result;
    std::exception_ptr error;
    Lock lock(task_pool().mutex);
    if (task->status == Status::running && task->runner == std::this_thread::get_id()) return;
    task_pool().changed.wait(lock, [&] { return task->status != Status::running; });
    task->status = Status::done;
    task->awaited.clear();
    work = std::exchange(task->work, nullptr);
    result = std::move(task->result);
    error = std::exchange(task->error, nullptr);
  }

  const std::shared_ptr<Task> task = std::make_shared<Task>();
};

FutureCore FutureCore::ready(Result result) {
  auto owner = std::make_shared<Owner>();
  owner->task->result = std::move(result);
  owner->task->status = Status::done;
  return FutureCore(std::move(owner));
}

FutureCore FutureCore::start(Work work) {
  FutureCore future = deferred(std::move(work));
  future.owner_->task->is_real_work = true;
  offer_to_workers(future.owner_->task);
  return future;
}

FutureCore FutureCore::deferred(Work work, const FutureCore* source) {
  auto owner = std::make_shared<Owner>();
  owner->task->work = std::move(work);
  if (source != nullptr) owner->task->awaited = {source->owner_->task};
  return FutureCore(std::move(owner));
}

void FutureCore::wait_for_all(const std::vector<FutureCore>& futures) {
  Tasks tasks;
  tasks.reserve(futures.size());
  for (const FutureCore& future : futures) tasks.push_back(future.owner_->task);
  Lock lock(task_pool().mutex);
  wait_for(tasks, lock);
}

const void* FutureCore::get() const {
  const std::shared_ptr<Task>& task = owner_->task;
  Lock lock(task_pool().mutex);
  if (task->status != Status::done) wait_for({task}, lock);
  if (task->error != nullptr) std::rethrow_exception(task->error);
  return task->result.get();
}

bool FutureCore::has_failed() const {
  const Lock lock(task_pool().mutex);
  const Task* task = owner_->task.get();
  // One that has not begun awaits only its source, and will throw what that threw.
  while (task->status == Status::not_begun && !task->awaited.empty()) task = task->awaited[0].get();
  return task->error != nullptr;
}

}  // namespace lamina::detail
