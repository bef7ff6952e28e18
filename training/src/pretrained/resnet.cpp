// ResNet as Transformers has it.

#include "pretrained/picture_processor.h"
#include "pretrained/residual_blocks.h"

namespace lamina::detail {
namespace {

ResidualBlock resnet_block(const Assembly& net, const std::string& at, int filters, int stride) {
  const auto unit = [&](int index, int width, int kernel_size, int own_stride) {
    const std::string module = format_text("{}layer.{}.", at, index);
    return NormalizedConv{module + "convolution", module + "normalization", width, kernel_size, own_stride};
  };
  ResidualBlock block = {{}, at + "shortcut.convolution", at + "shortcut.normalization"};
  if (net.option<std::string>("layer_type", "bottleneck") == "basic") {
    block.convs = {unit(0, filters, 3, stride), unit(1, filters, 3, 1)};
    return block;
  }
  net.require_option("layer_type", "bottleneck");
  const bool strides_first = net.option("downsample_in_bottleneck", false);
  block.convs = {unit(0, filters / 4, 1, strides_first ? stride : 1),
                 unit(1, filters / 4, 3, strides_first ? 1 : stride), unit(2, filters, 1, 1)};
  return block;
}

Encoded resnet_encoder(Assembly& net) {
  const Pixels pixels = transformers_pixels(net, "ConvNextImageProcessor");
  const std::vector<int> widths = per_stage(net.config(), "hidden_sizes", {256, 512, 1024, 2048}, 1 << 16),
                         depths = per_stage(net.config(), "depths", {3, 4, 6, 3}, 256);
  require(widths.size() == depths.size(), "'hidden_sizes' has {} stages, but 'depths' has {}.", widths.size(),
          depths.size());
  ResidualChain chain(net, pixels.scaled, net.activation("hidden_act", "relu"));
  chain.add_stem(
      {{"embedder.embedder.convolution", "embedder.embedder.normalization", net.size("embedding_size", 64), 7, 2}});
  for (int stage = 0; stage < std::ssize(depths); ++stage) {
    const bool halves = stage > 0 || net.option("downsample_in_first_stage", false);
    for (int i = 0; i < depths[stage]; ++i) {
      const std::string at = format_text("encoder.stages.{}.layers.{}.", stage, i);
      chain.add_block(stage, i, resnet_block(net, at, widths[stage], halves && i == 0 ? 2 : 1));
    }
  }
  return chain.finish(pixels.input);
}

Head resnet_head(Assembly& /*net*/, const Encoded& base) { return {base.features, "classifier.1"}; }

}  // namespace

Family resnet_family() { return {"resnet", "resnet.", "ResNet", true, resnet_encoder, resnet_head}; }

}  // namespace lamina::detail
