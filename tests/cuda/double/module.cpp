// A block's threads run one by one. One that meets a barrier keeps its stack, and the next starts on another.

#include "module.h"

#include <dlfcn.h>
#include <lamina/graph/internal/base.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

// swapcontext would make a system call each time.
extern "C" __attribute__((visibility("hidden"))) void lamina_switch_stack(void** left, void* entered);
asm(R"(
  .pushsection .text
  .globl lamina_switch_stack
  .hidden lamina_switch_stack
lamina_switch_stack:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .popsection
)");

namespace lamina::gpu_double {
namespace {

constexpr size_t stack_bytes = 256 << 10, guard_bytes = 4096, saved_registers = 6;

class Scheduler {
 public:
  static Scheduler& get() {
    static auto* const only = new Scheduler;
    return *only;
  }

  void run_block(const LaminaKernel& kernel, LaminaPlace& place, unsigned threads, void* const* arguments) {
    kernel_ = &kernel;
    place_ = &place;
    arguments_ = arguments;
    threads_ = threads;
    is_backward_ = options().runs_backward;
    started_ = 0;
    while (started_ < threads) enter(idle_fiber());
    bool diverges = false;
    while (!waiting_.empty()) {
      diverges |= waiting_.size() != threads;
      released_.clear();
      std::swap(released_, waiting_);
      for (const Fiber& fiber : released_) enter(fiber);
    }
    expect(!diverges, "only some of a block's threads met a barrier");
  }

  static void barrier() { get().leave(get().waiting_); }

 private:
  struct Fiber {
    void* stack;
    unsigned thread;
  };

  static void run_threads() {
    for (Scheduler& self = get();; self.leave(self.idle_)) {
      while (self.started_ < self.threads_) {
        const unsigned turn = self.started_++;
        self.place_->thread = self.is_backward_ ? self.threads_ - 1 - turn : turn;
        self.kernel_->body(self.arguments_);
      }
    }
  }

  Fiber idle_fiber() {
    if (!idle_.empty()) {
      const Fiber fiber = idle_.back();
      idle_.pop_back();
      return fiber;
    }
    void* const memory =
        mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    expect(memory != MAP_FAILED && mprotect(memory, guard_bytes, PROT_NONE) == 0, "the host has no room for a stack");
    // Staggered, or all stacks would share a few lines of the cache.
    void** const top = static_cast<void**>(memory) + (stack_bytes - fibers_++ % 256 * 192) / sizeof(void*);
    top[-2] = reinterpret_cast<void*>(&run_threads);
    return {top - 2 - saved_registers, 0};
  }

  void enter(const Fiber& fiber) {
    place_->thread = fiber.thread;
    lamina_switch_stack(&own_stack_, fiber.stack);
  }
  void leave(std::vector<Fiber>& list) {
    list.push_back({nullptr, place_->thread});
    lamina_switch_stack(&list.back().stack, own_stack_);
  }

  const LaminaKernel* kernel_ = nullptr;
  LaminaPlace* place_ = nullptr;
  void* const* arguments_ = nullptr;
  unsigned threads_ = 0, started_ = 0;
  bool is_backward_ = false;
  size_t fibers_ = 0;
  void* own_stack_ = nullptr;
  std::vector<Fiber> idle_, waiting_, released_;
};

}  // namespace

// The file stays open, because the loader would take another under the same name for this one.
Module::Module(const void* image) : file_(memfd_create("kernels", MFD_CLOEXEC)) {
  int64_t bytes = 0;
  std::memcpy(&bytes, image, sizeof bytes);
  expect(write(file_, static_cast<const char*>(image) + sizeof bytes, bytes) == bytes, "a module is damaged");
  library_ = dlopen(("/proc/self/fd/" + std::to_string(file_)).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr) throw Misuse(dlerror());
  place_ = static_cast<LaminaPlace*>(dlsym(library_, "lamina_place"));
  *place_ = {0, 0, Scheduler::barrier, half::to_float16, half::from_float16};
#ifndef __SANITIZE_ADDRESS__  // It keeps its own marks between the variables.
  const auto* const bounds = static_cast<char* const*>(dlsym(library_, "lamina_zeroed_data"));
  shared_memory_ = {bounds[0], bounds[1]};
#endif
}

Module::~Module() {
  dlclose(library_);
  close(file_);
}

const LaminaKernel* Module::find(const char* name) const {
  return static_cast<const LaminaKernel*>(dlsym(library_, name));
}

void Module::run(const LaminaKernel& kernel, unsigned blocks, unsigned threads, void* const* arguments) const {
  for (unsigned turn = 0; turn < blocks; ++turn) {
    place_->block = options().runs_backward ? blocks - 1 - turn : turn;
    if (!shared_memory_.empty()) std::memset(shared_memory_.data(), 0xFF, shared_memory_.size());
    Scheduler::get().run_block(kernel, *place_, threads, arguments);
  }
}

}  // namespace lamina::gpu_double
