// What kind of model file a path holds: one of Keras's, or one that lamina can only name.

#include "keras/file_kinds.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <fstream>

#include "containers/zip_archive.h"
#include "keras/config/model_file.h"
#include "text/ascii.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// Empty for anything but a plain file: looking at a pipe's first bytes would use them up.
std::string first_bytes(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return "";
  std::string start(4096, '\0');
  std::ifstream file(path, std::ios::binary);
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  return start;
}

/// Whether `start` begins a JSON object in which `key` occurs.
bool is_json_with(std::string_view start, const std::string& key) {
  const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string_view::npos && start[first] == '{' &&
         start.find('"' + key + '"') != std::string_view::npos;
}

bool holds_file(const fs::path& folder, const char* name) {
  std::error_code ignored;
  return fs::is_regular_file(folder / name, ignored);
}

constexpr auto from_tensorflow = "Load it with tf_keras, and save it as a .keras or .h5 file.";
constexpr auto from_elsewhere = "lamina reads the files of Keras, such as .keras and .h5.";
constexpr auto needs_config = "As a model, name a folder that has both the weights and their config.json.";

struct ForeignKind {
  const char* name = nullptr;
  const char* remedy = from_elsewhere;
};

ForeignKind foreign_folder(const fs::path& folder) {
  if (holds_file(folder, "saved_model.pb")) return {"a TensorFlow SavedModel", from_tensorflow};
  if (holds_file(folder, "model.weights.h5")) return {};
  if (holds_file(folder, "model.safetensors")) return {"a folder with safetensors", needs_config};
  if (holds_file(folder, "pytorch_model.bin")) return {"a folder with a PyTorch model"};
  return {};
}

ForeignKind foreign_archive(const fs::path& path) {
  try {
    const ZipReader archive(path);
    if (archive.has("config.json")) return {};
    for (const std::string& name : archive.names()) {
      if (name.ends_with("/data.pkl")) return {"a PyTorch model"};
      if (name.ends_with("saved_model.pb")) return {"a zipped TensorFlow SavedModel", from_tensorflow};
      if (name.ends_with(".keras") || (name.ends_with(".h5") && name != "model.weights.h5"))
        return {"a zip archive with a model inside", "Unpack it first."};
    }
  } catch (const InputError&) {
    // Whatever reads the archive says what is wrong with it.
  }
  return {};
}

ForeignKind foreign_text(std::string_view start) {
  if (start.starts_with("version https://git-lfs."))
    return {"a Git LFS pointer, not the file that it stands for", "Fetch that with `git lfs pull`."};
  const std::string lower =
      lower_case(std::string(start.substr(std::min(start.find_first_not_of(" \t\r\n"), start.size()))));
  if (lower.starts_with("<!doctype html") || lower.starts_with("<html"))
    return {"a web page, not a model", "Download the file itself, not the page about it."};
  if (is_json_with(start, "modelTopology") || is_json_with(start, "weightsManifest"))
    return {"a TensorFlow.js model", "Convert it to Keras's format with tensorflowjs_converter."};
  return {};
}

/// Protocol buffers and TensorFlow's checkpoints have no signature, so there the name helps.
ForeignKind foreign_binary(std::string_view start, const fs::path& path) {
  const auto has_at = [&](size_t offset, std::string_view bytes) {
    return offset < start.size() && start.substr(offset).starts_with(bytes);
  };
  const std::string ending = lower_case(path.extension().string());
  // The length of its JSON header comes first, in 8 bytes.
  if (has_at(4, std::string_view("\0\0\0\0{", 5))) return {"a safetensors file", needs_config};
  if (has_at(4, "TFL3")) return {"a TensorFlow Lite model"};
  if (has_at(0, "GGUF")) return {"a GGUF model"};
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
    return {"a Python pickle, as PyTorch, scikit-learn and joblib write them"};
  if (has_at(0, "\x1f\x8b") || has_at(257, "ustar")) return {"a gzip or tar archive", "Unpack it first."};
  if (ending == ".pb" && (start[0] == '\x08' || start[0] == '\x0a'))
    return {"a TensorFlow graph or SavedModel", from_tensorflow};
  // Its first field is the version of the format, and its second the program that wrote it.
  if (start[0] == '\x08' && (ending == ".onnx" || has_at(2, "\x12"))) return {"an ONNX model"};
  if (ending == ".index" || ending.starts_with(".data-0")) return {"part of a TensorFlow checkpoint", from_tensorflow};
  return {};
}

ForeignKind foreign_kind(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return foreign_folder(path);
  if (!fs::exists(path, ignored) && fs::exists(path.string() + ".index", ignored))
    return {"the name of a TensorFlow checkpoint", from_tensorflow};
  const std::string start = first_bytes(path);
  if (start.empty() || start.starts_with("\x89HDF")) return {};
  if (start.starts_with("PK\x03\x04")) return foreign_archive(path);
  const ForeignKind text = foreign_text(start);
  return text.name != nullptr ? text : foreign_binary(start, path);
}

}  // namespace

ModelFormat model_format_of(const fs::path& path) {
  if (holds_file(path, "config.json") && holds_file(path, "model.weights.h5")) return ModelFormat::folder;
  const FileFormat format = format_of(path);
  if (format == FileFormat::zip) return ModelFormat::archive;
  if (format == FileFormat::hdf5) return ModelFormat::hdf5;
  const std::string start = first_bytes(path);
  if (is_json_with(start, "weight_map")) return ModelFormat::shard_list;
  // No config has this key.
  return is_json_with(start, "class_name") ? ModelFormat::architecture : ModelFormat::other;
}

bool is_model_file(const fs::path& path) {
  try {
    return model_format_of(path) != ModelFormat::other;
  } catch (const InputError&) {
    return false;  // whatever reads the file next says what is wrong with it
  }
}

void refuse_foreign_model(const fs::path& path) {
  const ForeignKind kind = foreign_kind(path);
  if (kind.name != nullptr) refuse_at({path}, "this is {}. {}", kind.name, kind.remedy);
}

}  // namespace lamina::io
