#pragma once

// Layers that take statistics or a vocabulary from data, for the code that has the data.

#include <lamina/layers/network.h>

namespace lamina::detail {

/// A body has this as a second base.
class Adaptable {
 public:
  virtual ~Adaptable() = default;
  /// It was given none, and has neither adapted nor loaded any.
  virtual bool lacks_statistics() const = 0;
  /// Starts anew. Then `see` takes the batches one by one, and `finish` ends it.
  virtual void start_adapting() = 0;
  virtual void see(const Tensor& batch) = 0;
  virtual void finish_adapting() = 0;

  /// The weights after it were trained with whatever statistics it has, even if those are the defaults.
  bool is_from_file = false;
};

/// The part of TextVectorization and StringLookup that comes before the model.
class TextReader {
 public:
  static constexpr bool reads_text = true;

  virtual ~TextReader() = default;
  virtual bool lacks_vocabulary() const = 0;
  virtual void adapt(const std::vector<std::string>& texts) = 0;
  virtual Tensor ids(const std::vector<std::string>& texts) const = 0;
  /// Those of `ids` are less than the first, and padded with the second.
  virtual int32_t number_count() const = 0;
  virtual int32_t padding_number() const = 0;
  /// Whether `ids` pads to the longest text. `fix_length` ends that, for a layer that gives the numbers themselves.
  virtual bool has_open_length() const { return false; }
  virtual void fix_length(int /*length*/) {}
};

/// Null for any other layer.
inline Adaptable* as_adaptable(const Layer& layer) { return dynamic_cast<Adaptable*>(&layer.body()); }
inline TextReader* as_text_reader(const Layer& layer) { return dynamic_cast<TextReader*>(&layer.body()); }

/// The TextVectorization or StringLookup that reads this input, in the model or in one nested in it.
std::optional<Layer> text_layer_of(const Layer& network, size_t input);

/// The entries of a `model` section's `layers` that read the input of this name, by their positions.
std::vector<size_t> readers_of_input(const Config& section, const std::string& input);

/// One call of an Adaptable.
struct AdaptableCall {
  Layer layer;
  /// From the model's inputs to those of the call.
  std::function<Tensor(const Tensors& inputs)> input;
};
/// In the order of the calls, through nested models.
std::vector<AdaptableCall> adaptable_calls(const Network& network);

}  // namespace lamina::detail
