// ResNet as timm has it, where the architecture's name stands for the sizes.

#include <regex>

#include "pretrained/picture_processor.h"
#include "pretrained/residual_blocks.h"

namespace lamina::detail {
namespace {

struct TimmDesign {
  std::vector<int> depths, widths = {64, 128, 256, 512};
  bool has_bottlenecks = true;
  /// A bottleneck's groups, and the width of each in the first stage.
  int groups = 1, group_width = 64;
  /// The name's letter. With any, the stem has three convolutions; with d and t, shortcuts average.
  std::string variant = {};
};

TimmDesign timm_design(const Config& config) {
  static const std::map<std::string, std::vector<int>> depths = {
      {"10", {1, 1, 1, 1}},   {"14", {1, 1, 1, 1}},   {"18", {2, 2, 2, 2}},
      {"26", {2, 2, 2, 2}},   {"34", {3, 4, 6, 3}},   {"50", {3, 4, 6, 3}},
      {"101", {3, 4, 23, 3}}, {"152", {3, 8, 36, 3}}, {"200", {3, 24, 36, 3}}};
  static const std::regex form(R"((resnet|wide_resnet|resnext)(\d{2,3})([cdst]?)(_2|_([1-9]\d?)x([1-9]\d?)d)?)");
  const Config& name = config.at("architecture");
  std::smatch parts;
  const bool is_known = std::regex_match(name.as_text(), parts, form) && depths.contains(parts[2]) &&
                        (parts[1] == "wide_resnet") == (parts[4] == "_2") &&
                        (parts[1] == "resnext") == parts[5].matched;
  if (!is_known) {
    refuse_at(name.where(),
              "timm's architecture {} is not supported. These are: resnet10 to resnet200, also with c, d, s or t; "
              "wide_resnet; and resnext.",
              name);
  }
  TimmDesign design = {.depths = depths.at(parts[2]), .variant = parts[3]};
  design.has_bottlenecks = parts[2] != "10" && parts[2] != "18" && parts[2] != "34";
  if (parts[4] == "_2") design.group_width = 128;
  if (parts[5].matched) design.groups = std::stoi(parts[5]), design.group_width = std::stoi(parts[6]);
  if (const Config* changes = config.find("model_args"); changes != nullptr && !changes->is_null()) {
    changes->allow_only({"layers", "channels", "in_chans", "num_classes"}, "'model_args'");
    design.depths = per_stage(*changes, "layers", design.depths, 256);
    design.widths = per_stage(*changes, "channels", design.widths, 1 << 16);
    require(design.depths.size() == design.widths.size(), "'layers' and 'channels' differ in their number of stages.");
  }
  return design;
}

std::vector<NormalizedConv> timm_stem(const std::string& variant) {
  if (variant.empty()) return {{"conv1", "bn1", 64, 7, 2}};
  const int width = variant == "s" ? 64 : 32;
  return {{"conv1.0", "conv1.1", variant == "t" ? 24 : width, 3, 2},
          {"conv1.3", "conv1.4", width, 3},
          {"conv1.6", "bn1", 2 * width, 3}};
}

ResidualBlock timm_block(const TimmDesign& design, const std::string& at, int width, int stride) {
  const auto unit = [&](int number, int filters, int kernel_size, int own_stride = 1, int groups = 1) {
    return NormalizedConv{format_text("{}conv{}", at, number),
                          format_text("{}bn{}", at, number),
                          filters,
                          kernel_size,
                          own_stride,
                          groups};
  };
  const bool averages = design.variant == "d" || design.variant == "t";
  const int inner = width * design.group_width / 64 * design.groups;
  return {design.has_bottlenecks
              ? std::vector{unit(1, inner, 1), unit(2, inner, 3, stride, design.groups), unit(3, 4 * width, 1)}
              : std::vector{unit(1, width, 3, stride), unit(2, width, 3)},
          at + (averages ? "downsample.1" : "downsample.0"), at + (averages ? "downsample.2" : "downsample.1"),
          averages};
}

Encoded timm_encoder(Assembly& net) {
  const TimmDesign design = timm_design(net.config());
  net.require_option("global_pool", "avg");
  const Pixels pixels = timm_pixels(net);
  ResidualChain chain(net, pixels.scaled, "relu");
  chain.add_stem(timm_stem(design.variant));
  for (int stage = 0; stage < std::ssize(design.depths); ++stage) {
    for (int i = 0; i < design.depths[stage]; ++i) {
      const std::string at = format_text("layer{}.{}.", stage + 1, i);
      chain.add_block(stage, i, timm_block(design, at, design.widths[stage], stage > 0 && i == 0 ? 2 : 1));
    }
  }
  return chain.finish(pixels.input);
}

Head timm_head(Assembly& /*net*/, const Encoded& base) { return {base.features, "fc"}; }

}  // namespace

Family timm_family() { return {"timm", "", "", true, timm_encoder, timm_head}; }

}  // namespace lamina::detail
