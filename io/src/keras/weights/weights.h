#pragma once

// Keras 3's layout of variables in HDF5: `PATH/vars/0`, `PATH/vars/1`, …

#include <functional>

#include "keras/config/model_file.h"
#include "keras/weights/variable_reader.h"

namespace lamina::io {

/// Collects the groups of one file, or of the shards over which Keras has spread them.
class WeightsReader {
 public:
  void add(const VariableReader& file);
  Weights finish() const;

 private:
  struct Group {
    std::string name;
    std::map<std::string, Tensor> members;
  };
  std::map<std::string, Group> groups_;
};

/// Names the groups that have none, as in older files, after the layers of `model`: Keras's JSON, in which they have
/// the order of the groups. `model` lies at `path`.
void name_groups(const Config& model, const std::string& path,
                 const std::function<std::string(const std::string&)>& renamed, Weights& weights);
void add_weights(Hdf5Writer& file, const Weights& weights);

/// The path of the group that holds a layer's variables.
inline std::string variables_path(const std::string& owner) { return owner.empty() ? "vars" : owner + "/vars"; }
/// The dataset of one of them.
std::string variable_path(const std::string& owner, size_t index);

/// Whether the group at `owner` is an optimizer's, or lies in one.
bool is_optimizer_path(const std::string& owner);

}  // namespace lamina::io
