#include "backends/cuda/compiler.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <deque>
#include <unordered_map>

#include "backends/cuda/device.h"
#include "backends/cuda/disk_cache.h"
#include "backends/cuda/settings.h"

namespace lamina::cuda {
namespace {

constexpr std::string_view kernel_text =
#include "kernel_text.inc"
    ;

// Starting NVRTC costs about as much as two kernels, and a module is compiled by one thread.
constexpr size_t functions_of_module = 8;
// The cache keeps this many functions beyond those that plans hold. An op outside a function makes a new plan each
// time.
constexpr size_t most_kept_functions = 1024;

/// The process's cache of functions. Device::Lock guards it.
struct Functions {
  std::unordered_map<std::string, std::weak_ptr<Function>> by_text;
  std::vector<std::weak_ptr<Function>> waiting;
  std::deque<std::shared_ptr<Function>> kept;

  static Functions& get() {
    static auto* const functions = new Functions;
    return *functions;
  }
};

std::string compile(const std::string& source, const std::vector<std::string>& options) {
  nvrtcProgram made = nullptr;
  check(api().nvrtcCreateProgram(&made, source.c_str(), "lamina_kernels.cu", 0, nullptr, nullptr), "reading a kernel");
  const std::shared_ptr<std::remove_pointer_t<nvrtcProgram>> program(
      made, [](nvrtcProgram done) { api().nvrtcDestroyProgram(&done); });
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  size_t size = 0;
  const nvrtcResult result = api().nvrtcCompileProgram(made, static_cast<int>(words.size()), words.data());
  if (result != NVRTC_SUCCESS) {
    check(api().nvrtcGetProgramLogSize(made, &size), "compiling a kernel");
    std::string log(size, '\0');
    check(api().nvrtcGetProgramLog(made, log.data()), "compiling a kernel");
    require(result != NVRTC_ERROR_INVALID_OPTION && result != NVRTC_ERROR_BUILTIN_OPERATION_FAILURE,
            "NVRTC cannot compile for this GPU ({}). Install a whole CUDA toolkit that is as new as the GPU.",
            log.c_str());
    throw Error(format_text("NVRTC failed in compiling a kernel: {}", log.c_str()));
  }
  check(api().nvrtcGetCUBINSize(made, &size), "compiling a kernel");
  std::string code(size, '\0');
  check(api().nvrtcGetCUBIN(made, code.data()), "compiling a kernel");
  return code;
}

std::string code_of(const std::string& source, int architecture) {
  // With multiplies and adds fused at will, a value that two kernels compute could differ between them.
  std::vector<std::string> options = {fmt::format("--gpu-architecture=sm_{}", architecture), "--std=c++17",
                                      "--device-as-default-execution-space", "--fmad=false"};
  if (kernels_start_early()) options.emplace_back("-DLAMINA_STARTS_EARLY");
  int major = 0, minor = 0;
  check(api().nvrtcVersion(&major, &minor), "telling its version");
  const std::string key = fmt::format("{}.{} {}\n{}", major, minor, fmt::join(options, " "), source);
  if (std::optional<std::string> known = find_on_disk(key)) return *known;
  std::string code = compile(source, options);
  keep_on_disk(key, code);
  return code;
}

std::shared_ptr<CUmod_st> load_module(const std::string& code) {
  CUmodule module = nullptr;
  check(api().cuModuleLoadData(&module, code.data()), "loading kernels");
  return {module, [](CUmodule done) {
            const Device::Lock lock;
            api().cuStreamSynchronize(Device::get().stream());
            api().cuModuleUnload(done);
          }};
}

}  // namespace

bool kernels_start_early() {
  static const bool starts_early = Device::get().architecture() >= 90 && settings().overlap;
  return starts_early;
}

std::shared_ptr<Function> Function::of(const std::string& label, const std::string& source, int threads, size_t slots) {
  const std::string text = fmt::format("{}LAMINA_KERNEL(LAMINA_NAME, {}, {}, run)\n", source, threads, slots);
  const Device::Lock lock;
  Functions& all = Functions::get();
  std::weak_ptr<Function>& entry = all.by_text[text];
  if (std::shared_ptr<Function> known = entry.lock()) return known;
  auto function = std::make_shared<Function>();
  function->label_ = label;
  function->text_ = text;
  entry = all.waiting.emplace_back(function);
  return function;
}

CUfunction Function::loaded() {
  if (function_ == nullptr) load_waiting();
  return function_;
}

void Function::load_waiting() {
  Functions& all = Functions::get();
  std::vector<std::shared_ptr<Function>> functions;
  for (const std::weak_ptr<Function>& entry : all.waiting) {
    if (auto function = entry.lock(); function != nullptr && function->function_ == nullptr)
      functions.push_back(function);
  }
  const auto name_of = [&](size_t i) { return fmt::format("{}_{}", functions[i]->label_, i % functions_of_module); };
  std::vector<std::string> modules;
  for (size_t i = 0; i < functions.size(); ++i) {
    if (i % functions_of_module == 0) modules.emplace_back(kernel_text);
    modules.back() += fmt::format("\n#define LAMINA_NAME {0}\nnamespace of_{0} {{\n{1}}}\n#undef LAMINA_NAME\n",
                                  name_of(i), functions[i]->text_);
  }
  // Isolated, so that this thread takes up no other work while it holds the device's lock.
  tbb::this_task_arena::isolate([&, architecture = Device::get().architecture()] {
    tbb::parallel_for(size_t{0}, modules.size(), [&](size_t i) { modules[i] = code_of(modules[i], architecture); });
  });

  std::shared_ptr<CUmod_st> module;
  for (size_t i = 0; i < functions.size(); ++i) {
    if (i % functions_of_module == 0) module = load_module(modules[i / functions_of_module]);
    functions[i]->module_ = module;
    check(api().cuModuleGetFunction(&functions[i]->function_, module.get(), name_of(i).c_str()), "loading kernels");
    all.kept.push_back(functions[i]);
  }
  all.waiting.clear();
  while (all.kept.size() > most_kept_functions) all.kept.pop_front();
  std::erase_if(all.by_text, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace lamina::cuda
