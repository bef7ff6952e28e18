#pragma once

#include <filesystem>

#include "../support/scratch.h"
#include "gpu.h"

namespace lamina::cuda_test {

namespace fs = std::filesystem;
using test::Outcome;
using Words = std::vector<std::string>;

/// Runs the lamina program on the double, in a folder with a small job.
struct Program {
  test::Scratch folder;

  Program() {
    folder.write("data.csv", "a,b,y\n1,2,3\n2,1,0\n0,1,2\n3,3,3\n");
    folder.write("train.yaml", R"(
model: {input: {shape: [2]}, layers: [Dense: {units: 1}]}
compile: {optimizer: sgd, loss: mse}
data: {train: {csv: data.csv, target: y}}
fit: {batch_size: 4}
)");
  }

  Outcome run(const Words& variables, const Words& command) const {
    Words words = {"env", "LAMINA_CUDA_PATH=" + double_folder(), "LAMINA_CUDA_CACHE=" + folder / "cache"};
    for (const Words& part : {variables, command}) words.insert(words.end(), part.begin(), part.end());
    return test::run_program(words, folder / "");
  }

  Outcome train(const std::string& device, const Words& variables = {}) const {
    fs::remove_all(folder / "run");
    return run(variables, {program_path(), "train", "train.yaml", "--output", "run", "--device", device});
  }

  /// The loader gives up at an empty file, and so does not find the system's library either.
  Words without(const std::string& missing) const {
    folder.write("libraries/" + missing, "");
    for (const std::string name : {"libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"}) {
      if (name != missing) fs::create_symlink(double_folder() + "/" + name, folder / ("libraries/" + name));
    }
    return {"LAMINA_CUDA_PATH=" + folder / "libraries", "LD_LIBRARY_PATH=" + folder / "libraries"};
  }
};

}  // namespace lamina::cuda_test
