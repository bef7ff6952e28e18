#pragma once

// All that training settles besides the weights. It goes wherever they go: into files, into the model that loads them,
// and into a model that is made of their layers.

#include <lamina/io/internal/keras.h>

#include <mutex>

#include "core/datasets/splits.h"
#include "core/encoding/encoding.h"

namespace lamina::detail {

/// It never changes, so models and threads share one.
class Provenance {
 public:
  Provenance(Config attachments, std::shared_ptr<const Fingerprints> trained_rows);
  explicit Provenance(const io::ModelFile& file);
  void add_to(io::ModelFile& file) const;

  /// As files hold them: a map, or null.
  const Config& attachments() const { return attachments_; }
  /// It is read from the attachments when it is first asked for.
  const std::optional<Encoding>& encoding() const;
  const std::shared_ptr<const Fingerprints>& trained_rows() const { return trained_rows_; }

  /// How the run ended that gave the weights (report/outcome.h), or null. Only that run's own model.keras holds it, and
  /// no provenance that is made from this one does, since it would soon be untrue.
  Config outcome;

 private:
  Config attachments_;
  std::shared_ptr<const Fingerprints> trained_rows_;
  mutable std::mutex mutex_;
  mutable std::optional<Encoding> encoding_;
};

/// The reference holds until the model gets another.
const Provenance& provenance_of(const Model& model);
void set_provenance(const Model& model, std::shared_ptr<const Provenance> provenance);

void set_attachments(const Model& model, Config attachments);
void add_trained_rows(const Model& model, Fingerprints rows);
/// A row occurs as often as in the one that has it more often.
std::shared_ptr<const Fingerprints> joined(const Fingerprints& one, const Fingerprints& other);

std::optional<Encoding> encoding_of(const Model& model);
void set_encoding(const Model& model, const Encoding& encoding);
/// For a model that is cut from another: it has the same inputs, but other outputs.
void copy_input_encoding(const Model& from, const Model& to);

/// Gives a new model what these of its layers bring from the models that they were loaded or trained in.
void inherit_provenance(const Model& model, const Layer& layers);
/// Refuses a model whose first layers were trained on different encodings of its inputs.
void require_one_encoding(const Model& model);

}  // namespace lamina::detail
