#include "ops/along_last.h"
#include "ops/arrange.h"
#include "ops/attention.h"
#include "ops/batch_norm.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gelu.h"
#include "ops/hash_bucket.h"
#include "ops/layer_norm.h"
#include "ops/matmul.h"
#include "ops/optimizer_steps.h"
#include "ops/pass_through.h"
#include "ops/picture.h"
#include "ops/pool.h"
#include "ops/projected_cross_entropy.h"
#include "ops/random.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/round_to.h"
#include "ops/softmax.h"
#include "ops/sparse_gradients.h"
#include "ops/stored_products.h"

namespace lamina {
namespace {

void add_built_in_ops(Registry<OpPtr>& registry) {
  prim::add_arrange_ops(registry);
  prim::add_attention_ops(registry);
  prim::add_batch_norm_ops(registry);
  prim::add_conv_ops(registry);
  prim::add_elementwise_ops(registry);
  prim::add_hash_ops(registry);
  prim::add_layer_norm_ops(registry);
  prim::add_matmul_ops(registry);
  prim::add_optimizer_ops(registry);
  prim::add_picture_ops(registry);
  prim::add_pool_ops(registry);
  prim::add_random_ops(registry);
  prim::add_recurrence_ops(registry);
  prim::add_reduce_ops(registry);
  prim::add_softmax_ops(registry);
  prim::add_sparse_gradient_ops(registry);
  prim::add_stored_product_ops(registry);
  register_ops<prim::CumulativeSum, prim::ProjectedCrossEntropy, prim::Sort>(registry);
  register_ops<prim::Gelu, prim::GeluGrad, prim::RoundTo, prim::Snapshot, prim::EnsureShape, prim::Barrier>(registry);
}

}  // namespace

Registry<OpPtr>& op_registry() {
  static Registry<OpPtr> registry("op", add_built_in_ops);
  return registry;
}

}  // namespace lamina
