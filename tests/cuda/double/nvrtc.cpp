// NVRTC's functions, through the host's compiler. Several threads call them at once.

#include <nvrtc.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "machine.h"

using namespace lamina::gpu_double;

struct _nvrtcProgram {  // NOLINT(readability-identifier-naming)
  std::string source, log, image;
};

namespace {

constexpr auto real_library = "libnvrtc.so.13";
// Unique symbols would keep a module from being unloaded. A GPU faults at a pack that is not aligned.
constexpr auto host_flags =
    " -std=c++17 -O0 -pipe -w -fPIC -shared -nostdlib -fno-exceptions -fno-rtti -fno-gnu-unique "
    "-fno-asynchronous-unwind-tables -fvisibility=hidden -ffp-contract=off -fno-math-errno -Werror=return-type "
    "-fsanitize=alignment -fsanitize-undefined-trap-on-error"
#ifdef __SANITIZE_ADDRESS__
    " -fsanitize=address"
#endif
    ;
constexpr auto epilogue = R"(
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
extern "C" __attribute__((visibility("default"))) char* const lamina_zeroed_data[] = {__bss_start, _end};
)";

std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// Without the barrier between a reduction's writes to shared memory and its first reads.
std::string without_a_barrier(std::string source) {
  const std::string barrier = "barrier();";
  const size_t place = source.find(barrier, source.find("across_warps("));
  expect(place != std::string::npos, "the barrier that it should remove is not there");
  return source.erase(place, barrier.size());
}

bool compile_for_host(_nvrtcProgram& program) {
  std::string folder = std::filesystem::temp_directory_path() / "lamina-double-XXXXXX";
  expect(mkdtemp(folder.data()) != nullptr, "it cannot make a temporary folder");
  std::ofstream(folder + "/kernels.cpp") << (options().fault == Fault::missing_barrier
                                                 ? without_a_barrier(program.source)
                                                 : program.source)
                                         << epilogue;
  const std::string command =
      "cd '" + folder + "' && g++" + host_flags + " -include '" LAMINA_SHIM "' kernels.cpp -o kernels.so 2>log";
  if (std::system(command.c_str()) != 0) {
    program.log = "see " + folder + "/kernels.cpp\n" + read_file(folder + "/log");
    return false;
  }
  const std::string library = read_file(folder + "/kernels.so");
  const auto bytes = static_cast<int64_t>(library.size());
  program.image = std::string(reinterpret_cast<const char*>(&bytes), sizeof bytes) + library;
  std::filesystem::remove_all(folder);
  return true;
}

bool compile_for_gpu(_nvrtcProgram& program, std::vector<const char*> words) {
  words.insert(words.end(), {"--ptxas-options=--warn-on-spills", "--ptxas-options=--warning-as-error"});
  nvrtcProgram real = nullptr;
  LAMINA_REAL(real_library, nvrtcCreateProgram)(&real, program.source.c_str(), "kernels.cu", 0, nullptr, nullptr);
  const nvrtcResult result = forgiving_leaks([&] {
    return LAMINA_REAL(real_library, nvrtcCompileProgram)(real, static_cast<int>(words.size()), words.data());
  });
  size_t size = 0;
  LAMINA_REAL(real_library, nvrtcGetProgramLogSize)(real, &size);
  program.log.resize(size);
  LAMINA_REAL(real_library, nvrtcGetProgramLog)(real, program.log.data());
  LAMINA_REAL(real_library, nvrtcDestroyProgram)(&real);
  return result == NVRTC_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
// The version is part of the cache's key, so it tells apart all that changes a module, and no real NVRTC has it.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  static const size_t digest = std::hash<std::string>{}(read_file(LAMINA_SHIM) + host_flags + epilogue);
  *major = 1000 + (options().fault == Fault::missing_barrier ? 1 : 0) + (options().checks_with_nvrtc ? 2 : 0);
  *minor = static_cast<int>(digest % INT32_MAX);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "the double has refused a call"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int header_count,
                               const char* const* /*headers*/, const char* const* /*header_names*/) {
  if (header_count != 0) return NVRTC_ERROR_INVALID_INPUT;
  *program = new _nvrtcProgram{source, {}, {}};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* words) {
  if (options().logs) std::fputs("double: compilation\n", stderr);
  try {
    if (options().checks_with_nvrtc && !compile_for_gpu(*program, {words, words + count}))
      return NVRTC_ERROR_COMPILATION;
    return compile_for_host(*program) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
  } catch (const Misuse& misuse) {
    program->log = misuse.what();
    return NVRTC_ERROR_INTERNAL_ERROR;
  }
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  program->image.copy(image, program->image.size());
  return NVRTC_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
