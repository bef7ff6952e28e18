// The program on machines of every kind, which the double pretends to be.

#include "program.h"

#include <dlfcn.h>
#include <lamina/graph/error.h>

#include "../support/catch.h"

namespace lamina::cuda_test {
namespace {

TEST_CASE_METHOD(Program, "a machine that cannot run cuda gets status 2 with the cause and the remedy", "[cuda]") {
  if (lacks_double()) return;
  struct Lack {
    std::string what, cause, remedy;
  };
  const Lack lack = GENERATE(Lack{"libcuda.so.1", "no NVIDIA driver", "Install the driver"},
                             Lack{"LAMINA_DOUBLE_NO_DEVICE=1", "NVIDIA driver offers no GPU", "nvidia-smi"},
                             Lack{"LAMINA_DOUBLE_DRIVER=12080", "too old: it runs CUDA 12.8", "Update the driver"},
                             Lack{"LAMINA_DOUBLE_CUDNN=91402", "cuDNN 9.14 is too old", "LAMINA_CUDA_OFF=cudnn"},
                             Lack{"libnvrtc.so.13", "NVRTC 13 is missing", "LAMINA_CUDA_PATH"},
                             Lack{"libcublasLt.so.13", "cuBLAS 13 is missing", "LAMINA_CUDA_PATH"},
                             Lack{"libcudnn.so.9", "cuDNN 9 is missing", "LAMINA_CUDA_PATH"},
                             Lack{"LAMINA_DOUBLE_MEMORY_MIB=0", "too little memory", "batch_size"});
  const Words variables = lack.what.starts_with("lib") ? without(lack.what) : Words{lack.what};
  const Outcome outcome = train("cuda", variables);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Says(lack.cause) && Says(lack.remedy));
  if (lack.cause == "too little memory") return;
  const Outcome fallen_back = train("auto", variables);
  CHECK(fallen_back.status == 0);
  CHECK_THAT(fallen_back.err, Says("cpu"));
}

TEST_CASE_METHOD(Program, "cuDNN 9.15 is taken, and so is an older one that is turned off", "[cuda]") {
  if (lacks_double()) return;
  CHECK(train("cuda", {"LAMINA_DOUBLE_CUDNN=91500"}).status == 0);
  CHECK(train("cuda", {"LAMINA_DOUBLE_CUDNN=91402", "LAMINA_CUDA_OFF=cudnn"}).status == 0);
}

TEST_CASE_METHOD(Program, "NVRTC's builtins are loaded from LAMINA_CUDA_PATH too", "[cuda]") {
  if (lacks_double()) return;
  Dl_info nvrtc = {};
  REQUIRE(dladdr(dlsym(dlopen("libnvrtc.so.13", RTLD_NOW), "nvrtcVersion"), &nvrtc) != 0);
  fs::create_directory(folder / "package");
  for (const fs::directory_entry& file : fs::directory_iterator(fs::path(nvrtc.dli_fname).parent_path())) {
    const std::string name = file.path().filename();
    if (name.starts_with("libnvrtc")) fs::create_symlink(file, folder / ("package/" + name));
  }
  const Outcome outcome = run({"LAMINA_CUDA_PATH=" + folder / "package:" + double_folder(), "LD_DEBUG=libs"},
                              {program_path(), "--version"});
  CHECK_THAT(outcome.out, Says("cuda: found"));
  CHECK_THAT(outcome.err, Says("calling init: " + folder / "package/libnvrtc-builtins.so.13."));
}

TEST_CASE_METHOD(Program, "auto takes a GPU and says so", "[cuda]") {
  if (lacks_double()) return;
  const Outcome outcome = train("auto");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, Says("cuda"));
  CHECK(!folder.listing("cache").empty());
}

TEST_CASE_METHOD(Program, "a profile speaks of threads and cores only on the cpu", "[cuda]") {
  if (lacks_double()) return;
  const std::string device = GENERATE("cpu", "cuda");
  const Outcome outcome =
      run({}, {program_path(), "train", "train.yaml", "--output", "run", "--device", device, "--profile"});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.out, Says("GB/s") && Says("A step: "));
  const std::string all = outcome.out + folder.read("run/trace.json");
  for (const char* words : {"threads", "Outside kernels", "ms on 64", "serial share", "modelled_cores"})
    CHECK((all.find(words) != std::string::npos) == (device == "cpu"));
}

TEST_CASE_METHOD(Program, "kernels on disk are used again and damaged ones are compiled anew", "[cuda]") {
  if (lacks_double()) return;
  const auto compiles = [&] {
    const Outcome outcome = train("cuda", {"LAMINA_DOUBLE_LOG=1"});
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome.err.find("double: compilation") != std::string::npos;
  };
  CHECK(compiles());
  CHECK(!compiles());
  const std::string file = "cache/" + folder.listing("cache").at(0), whole = folder.read(file);
  std::string changed = whole;
  changed[changed.size() - 100] ^= 1;
  for (const std::string& damaged : {changed, whole.substr(0, whole.size() - 100), std::string()}) {
    folder.write(file, damaged);
    CHECK(compiles());
  }
  CHECK(!compiles());
}

TEST_CASE_METHOD(Program, "conformance cases pass through the double and fail with each planted fault", "[cuda]") {
  if (lacks_double()) return;
  const std::string fault = GENERATE("none", "swapped_pads", "filter_layout", "missing_barrier");
  const Outcome outcome = run({"LAMINA_DOUBLE_FAULT=" + fault, "LAMINA_CUDA_CACHE=" + double_folder() + "/cache"},
                              {"/usr/bin/python3", test::source_path("tests/conformance/check.py"), program_path(),
                               "--device", "cuda", "--case", "conv2d_same_even_kernel"});
  INFO(fault << outcome.err);
  CHECK_THAT(outcome.out, fault == "none" ? Says("1 passed, 0 failed") : Says(", Keras "));
}

}  // namespace
}  // namespace lamina::cuda_test
