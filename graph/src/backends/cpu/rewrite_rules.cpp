#include <array>

#include "backends/backends.h"
#include "backends/cpu/chain.h"
#include "backends/cpu/gathered_matmul.h"
#include "backends/cpu/rules.h"
#include "backends/cpu/skip_zeros.h"

namespace lamina::cpu {
namespace {

using detail::RewriteRule;

// The backward rule comes first: it frees the forward values of all readers but one. Chains take what is left.
constexpr std::array rules = {
    RewriteRule{"fuse_batch_norm_relu_grad", fuse_batch_norm_relu_grad},
    RewriteRule{"split_batch_norm", split_batch_norm},
    RewriteRule{"fuse_scale_and_offset", fuse_scale_and_offset},
    RewriteRule{"fuse_normalize_residual", fuse_normalize_residual},
    RewriteRule{"fuse_normalize_relu", fuse_normalize_relu},
    RewriteRule{"fuse_normalize_ceiling", fuse_normalize_ceiling},
    RewriteRule{"fuse_normalize_pool", fuse_normalize_pool},
    RewriteRule{"fuse_padding", fuse_padding},
    RewriteRule{"fuse_bias", fuse_bias},
    RewriteRule{"fuse_addend", fuse_addend},
    RewriteRule{"fuse_relu", fuse_relu},
    RewriteRule{"fuse_ceiling", fuse_ceiling},
    RewriteRule{"fuse_relu_grad", fuse_relu_grad},
    RewriteRule{"fuse_conv_statistics", fuse_conv_statistics},
    RewriteRule{"fuse_gather", fuse_gather},
    RewriteRule{"fuse_gather_grad", fuse_gather_grad},
    RewriteRule{"skip_zeros", skip_zeros},
    RewriteRule{"fuse_elementwise", fuse_elementwise},
};

}  // namespace

std::span<const RewriteRule> rewrite_rules() { return rules; }

}  // namespace lamina::cpu
