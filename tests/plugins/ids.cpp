// A plugin whose layer has a trait and a keyword of its own.

#include <lamina/graph/ops.h>
#include <lamina/graph/plugin.h>
#include <lamina/layers/layer.h>

namespace {

using namespace lamina;

struct RankOptions {
  LAMINA_LAYER_OPTIONS()
};

/// How far each id is above the `first`.
struct RankBody : LayerBody<RankOptions> {
  static constexpr auto class_name = "Rank";
  static constexpr std::array keywords = {Keyword::value("first")};
  static constexpr bool reads_ids = true;

  Tensor call(const Tensor& ids, const CallArgs& args) override {
    return ops::cast(ids - args.value("first", 0.0), DType::float32);
  }
};

}  // namespace

void lamina_register_plugin() { register_layer<LayerOf<RankBody>>(); }
