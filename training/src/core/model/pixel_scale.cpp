#include "core/model/pixel_scale.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <cmath>

#include "core/model/flat_calls.h"

namespace lamina::detail {
namespace {

constexpr float brightest_pixel = 255;
/// Room for a resizing filter's overshoot at an edge.
constexpr float pixel_slack = 64;

bool scales_pixels(const Layer& layer) {
  if (layer.traits().is_model) return std::ranges::any_of(layer.layers(), scales_pixels);
  return heritage_of(layer).pretrained != nullptr && layer.name() == pixel_scaling_name;
}

/// Else it has layers of its own in front, which are judged together with those outside it.
bool starts_by_scaling(const Network& network) {
  const std::vector<CallSummary> calls = flat_calls_of(network);
  return std::ranges::any_of(calls, [&](const CallSummary& call) {
    return call.layer && scales_pixels(*call.layer) && calls[call.sources.at(0)].sources.empty();
  });
}

/// Pictures whose upper half is black and whose lower half is white, so that a crop or a resize keeps both.
Tensors black_and_white(const Network& network) {
  Tensors pictures;
  for (const Tensor& input : network.inputs()) {
    Shape shape = input.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!shape[axis].known()) shape[axis] = axis == 0 ? 1 : 256;
    }
    std::vector<float> values(int64_t{shape.elements()});
    std::fill(values.begin() + std::ssize(values) / 2, values.end(), brightest_pixel);
    pictures.push_back(converted(tensor(values, shape), input.dtype()));
  }
  return pictures;
}

[[noreturn]] void refuse_in_front(const std::string& cause) {
  refuse("the pretrained model takes pixels from 0 to 255, and scales them itself. But in front of it, {}", cause);
}

bool narrows(const Layer& rescaling) {
  return std::ranges::all_of(rescaling.config().arguments().take("scale").one_or_more(),
                             [](const Config& scale) { return std::abs(scale.as_real()) < 0.5; });
}

/// Finds what a probe would miss: scaling around layers that are yet to learn, and clipping that happens only in
/// training. What comes before the last Rescaling may work in any range.
void check_front_settings(const std::vector<CallSummary>& front, bool has_weights) {
  for (size_t i = front.size(); i-- > 0;) {
    const std::optional<Layer>& layer = front[i].layer;
    if (!layer) continue;
    const bool rescales = front[i].class_name == "Rescaling";
    if (rescales ? has_weights && narrows(*layer) : front[i].class_name.ends_with("Normalization"))
      refuse_in_front(format_text("{} scales them too. Leave it out.", described(front[i])));
    if (rescales) return;
    const Config range = layer->config().arguments().take("value_range");
    if (range.is_list() && range.items().back().as_real() < brightest_pixel - pixel_slack)
      refuse_in_front(format_text("{} clips them to {}. Leave its 'value_range' out.", described(front[i]), range));
  }
}

void check_front_range(const std::vector<CallSummary>& front, const Tensor& pixels, PixelSource source) {
  const auto [low, high] = std::ranges::minmax(pixels.to_vector<float>());
  const bool is_widened = high - low > brightest_pixel + 2 * pixel_slack;
  const bool is_kept = std::abs(low) < pixel_slack && std::abs(high - brightest_pixel) < pixel_slack;
  if (is_kept || (is_widened && source == PixelSource::arrays)) return;
  std::vector<std::string> causes;
  for (const CallSummary& call : front) {
    if (!call.sources.empty() && !passes_through(call, front)) causes.push_back(described(call));
  }
  if (causes.empty()) causes.emplace_back("the layers outside its own model");
  refuse_in_front(format_text("they get the range {} to {}, from {}. Leave that scaling out.",
                              std::round(low * 100.0) / 100, std::round(high * 100.0) / 100, causes));
}

/// `inputs` are what black and white pixels have become on their way to this network.
void check_fronts(const Network& network, const Tensors& inputs, PixelSource source) {
  const std::vector<CallSummary> calls = calls_of(network);
  for (const CallSummary& call : calls) {
    if (!call.layer || !scales_pixels(*call.layer) || call.sources.size() != 1) continue;
    Tensors pixels;
    if (const size_t place = call.sources[0]; place < inputs.size()) {
      pixels = {inputs[place]};
    } else {
      const Network front(network.inputs(), network.output_of(call.inputs[0]));
      const std::vector<CallSummary> front_calls = flat_calls_of(front);
      const bool has_weights = !front.weights().empty();
      check_front_settings(front_calls, has_weights);
      // What learned layers make of pixels is for training to settle.
      if (has_weights) continue;
      pixels = front(inputs, {.training = false});
      if (!call.nested || starts_by_scaling(*call.nested)) check_front_range(front_calls, pixels[0], source);
    }
    if (call.nested) check_fronts(*call.nested, pixels, source);
  }
}

}  // namespace

void require_unscaled_pixels(const Network& model, PixelSource source) {
  if (!model.built() || !scales_pixels(model)) return;
  const EagerScope apart;
  check_fronts(model, black_and_white(model), source);
}

}  // namespace lamina::detail
