#pragma once

// The way in: from `hf://…` or a folder to a model.

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// With `with_compile`, a model that has a head gets the loss and the metric to be evaluated with.
/// A model of pictures is built for `picture_size`, their height and width, if that is given.
Model published_model(const std::string& source, bool with_compile, const std::vector<int>& picture_size = {});
/// How that model's inputs are encoded, if they are pictures. It reads no weights.
std::optional<Encoding> published_picture_encoding(const std::string& source,
                                                   const std::vector<int>& picture_size = {});

/// While one lives, this thread builds the hub's models as the checkpoint of a run records them: at the revision that
/// the run began with, with no network, and without values, which the run is about to restore.
class ResumedSources {
 public:
  /// `read` is called at the first `hf://` name. It gives nothing if there is no run to resume.
  explicit ResumedSources(std::function<std::optional<io::ModelFile>()> read);
  ~ResumedSources();
  ResumedSources(const ResumedSources&) = delete;
  ResumedSources& operator=(const ResumedSources&) = delete;

  /// The run's checkpoint without its weights. Null outside any scope, and for a new run.
  static const io::ModelFile* checkpoint();

 private:
  std::function<std::optional<io::ModelFile>()> read_;
  std::optional<io::ModelFile> checkpoint_;
  ResumedSources* outer_;
};

}  // namespace lamina::detail
