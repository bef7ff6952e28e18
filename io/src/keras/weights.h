#pragma once

// Keras 3's layout of variables in HDF5: `PATH/vars/0`, `PATH/vars/1`, …

#include <lamina/io/detail/model_file.h>

#include <functional>

#include "containers/hdf5_file.h"

namespace lamina::io {

Weights read_weights(const Hdf5Reader& file);
/// Names the groups that have none, as in older files, after the layers of `model`: Keras's JSON, in which they have
/// the order of the groups. `model` lies at `path`.
void name_groups(const Config& model, const std::string& path,
                 const std::function<std::string(const std::string&)>& renamed, Weights& weights);
void add_weights(Hdf5Writer& file, const Weights& weights);

/// Of the group that holds a layer's variables.
inline std::string variables_path(const std::string& owner) { return owner.empty() ? "vars" : owner + "/vars"; }
/// The dataset of one of them.
std::string variable_path(const std::string& owner, size_t index);

/// In its own type where a tensor has it.
Tensor read_variable(const Hdf5Reader& file, const std::string& dataset);

/// Runs `read`, and names the dataset in its errors.
template <class Read>
auto in_dataset(const std::string& dataset, Read&& read) {
  try {
    return read();
  } catch (Error& error) {
    error.add_context("/" + dataset + ": ");
    throw;
  }
}

}  // namespace lamina::io
