#include "backends/cpu/backend.h"

#include <array>

#include "backends/cpu/conv/skip_zeros.h"
#include "backends/cpu/elementwise/along_last.h"
#include "backends/cpu/int8/product.h"
#include "backends/cpu/live_rows/live_rows.h"
#include "backends/cpu/matmul/cross_entropy_in_pieces.h"
#include "backends/cpu/rules/chain.h"
#include "backends/cpu/rules/fused_stored_products.h"
#include "backends/cpu/rules/gathered_matmul.h"
#include "backends/cpu/rules/lean_recurrence.h"
#include "backends/cpu/rules/rules.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/sequence/attention_cache.h"
#include "functions/operation_count.h"

namespace lamina::cpu {
namespace {

using detail::RewriteRule;

// The backward rule comes first: it frees the forward values of all readers but one. Chains take what is left.
constexpr std::array rules = {
    RewriteRule{"merge_reversals", merge_reversals},
    RewriteRule{"merge_projected_cross_entropies", merge_projected_cross_entropies},
    RewriteRule{.name = "pack_live_rows", .rewrite = pack_live_rows},
    RewriteRule{"cancel_transposes", cancel_transposes},
    RewriteRule{"fuse_padding", fuse_padding},
    RewriteRule{"fuse_batch_norm_relu_grad", fuse_batch_norm_relu_grad},
    RewriteRule{"gate_before_pool_grad", gate_before_pool_grad},
    RewriteRule{"split_batch_norm", split_batch_norm},
    RewriteRule{"fuse_scale_and_offset", fuse_scale_and_offset},
    RewriteRule{"fuse_normalize_residual", fuse_normalize_residual},
    RewriteRule{"fuse_normalize_relu", fuse_normalize_relu},
    RewriteRule{"fuse_normalize_ceiling", fuse_normalize_ceiling},
    RewriteRule{"fuse_normalize_pool", fuse_normalize_pool},
    RewriteRule{"fuse_bias", fuse_bias},
    RewriteRule{"fuse_addend", fuse_addend},
    RewriteRule{"fuse_relu", fuse_relu},
    RewriteRule{"fuse_ceiling", fuse_ceiling},
    RewriteRule{"gate_by_dropped", gate_by_dropped},
    RewriteRule{"fuse_relu_grad", fuse_relu_grad},
    RewriteRule{"fuse_gelu", fuse_gelu},
    RewriteRule{"fuse_conv_statistics", fuse_conv_statistics},
    RewriteRule{"fuse_gather", fuse_gather},
    RewriteRule{"fuse_gather_grad", fuse_gather_grad},
    RewriteRule{"drop_unread_steps", drop_unread_steps},
    RewriteRule{"skip_zeros", skip_zeros},
    RewriteRule{"fuse_elementwise", fuse_elementwise},
    RewriteRule{.name = "stop_at_live_rows", .rewrite = stop_at_live_rows},
};

void add_kernels(KernelTable& table) {
  add_along_last_kernels(table);
  add_arrange_kernels(table);
  add_attention_cache_kernels(table);
  add_attention_kernels(table);
  add_batch_norm_kernels(table);
  add_chain_kernels(table);
  add_conv_kernels(table);
  add_conv_kernel_grad_kernels(table);
  add_elementwise_kernels(table);
  add_gathered_matmul_kernels(table);
  add_layer_norm_kernels(table);
  add_matmul_kernels(table);
  add_optimizer_kernels(table);
  add_packed_kernels(table);
  add_picture_kernels(table);
  add_pool_kernels(table);
  add_projected_cross_entropy_kernels(table);
  add_random_kernels(table);
  add_recurrence_kernels(table);
  add_reduce_kernels(table);
  add_softmax_kernels(table);
  add_sparse_step_kernels(table);
  add_zero_skipping_kernels(table);
  int8::add_kernels(table);
}

}  // namespace

detail::Backend backend() {
  return {.name = "cpu", .add_kernels = add_kernels, .rules = rules, .operation_count = detail::operation_count};
}

}  // namespace lamina::cpu
