#include "run/onnx/export.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/onnx.h>
#include <lamina/io/internal/output.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>

#include "core/model/pixel_scale.h"
#include "core/model/provenance.h"
#include "run/onnx/columns.h"
#include "run/onnx/failing.h"
#include "run/onnx/metadata.h"
#include "run/onnx/strings.h"

namespace lamina::detail {
namespace {

/// Traces a model behind the inputs that its file has.
class OnnxTracer {
 public:
  /// Each input of the graph is added to `inputs`.
  OnnxTracer(const Model& model, std::vector<OnnxInput>& inputs)
      : model_(model), encoding_(encoding_of(model)), inputs_(inputs) {
    name_unknown_dims(batch_);
  }

  Graph trace() {
    Tensors inputs;
    for (size_t i = 0; i < model_.inputs().size(); ++i) {
      const bool takes_columns = encoding_ && !encoding_->features.empty() && i + 1 == model_.inputs().size();
      inputs.push_back(takes_columns ? add_columns(*encoding_, spec_of(i)) : add_own_input(i));
    }
    return trace_.finish(model_(inputs, {.training = false}, {}));
  }

 private:
  Spec spec_of(size_t input) const {
    Spec spec = without_symbols(model_.inputs()[input].spec());
    if (spec.rank() > 0 && !spec.shape[0].known()) spec.shape[0] = batch_[0];
    return spec;
  }

  Tensor add(OnnxInput input, Spec spec) {
    if (input.strings) spec.dtype = DType::int32;
    inputs_.push_back(std::move(input));
    return trace_.add_input(std::move(spec));
  }

  Tensor add_own_input(size_t input) {
    const std::string name = model_.input_names()[input];
    const Spec spec = spec_of(input);
    const std::optional<Layer> reader = text_layer_of(model_, input);
    if (reader && !reader->traits().splits_text) {
      const bool is_column = encoding_ && !encoding_->source.text.empty() && input < encoding_->texts.size();
      const StringNumbers strings = vocabulary_strings(*reader);
      const Tensor numbers = add({is_column ? encoding_->texts[input] : name, "Strings.", strings}, spec);
      if (strings.other != refused_string) return ops::cast(numbers, spec.dtype);
      const std::string cause = format_text("a string is not in the vocabulary of '{}'", reader->name());
      return ops::cast(failing_where(ops::equal(numbers, refused_string), cause, numbers), spec.dtype);
    }
    const bool takes_tokens = reader || input_tokenizer_of(model_, input);
    return add({name, takes_tokens ? "Token numbers. The metadata says how texts become them." : ""}, spec);
  }

  Tensor add_columns(const Encoding& encoding, const Spec& input) {
    const OnnxColumns columns(model_, encoding, input);
    Tensors raw;
    for (const ColumnEncoding& column : encoding.features)
      raw.push_back(add(columns.input_of(column), columns.spec_of(column)));
    return columns.encoded(raw);
  }

  const Model& model_;
  std::optional<Encoding> encoding_;
  std::vector<OnnxInput>& inputs_;
  /// The one symbol for all inputs' open batch sizes.
  Shape batch_ = {unknown};
  Trace trace_;
};

}  // namespace

void write_onnx(const Model& model, const std::string& path) {
  const EagerScope apart;
  require(model.built(), "the model '{}' has no input yet. Start it with an Input, or call it once.", model.name());
  require_unscaled_pixels(model);
  io::AtomicFile file(path);
  try {
    OnnxInterface interface = {model.name(), {}, model.output_names(), onnx_metadata(model)};
    const Graph graph = OnnxTracer(model, interface.inputs).trace();
    write_onnx_file(graph, interface, [&](std::string_view bytes) { file.write(bytes); });
  } catch (InputError& error) {
    if (error.where().file.empty()) error.add_context("the model cannot be exported: ");
    throw;
  }
  file.commit();
}

}  // namespace lamina::detail
