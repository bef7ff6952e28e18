#pragma once

// What ViT and DINOv2 share: a picture's patches as tokens, and blocks that normalize first.

#include "pretrained/family.h"

namespace lamina::detail {

struct PatchOptions {
  /// Transformers' defaults for the family.
  int patch_size;
  double epsilon;
  /// Learned tokens between the first one and the patches, which have no position.
  int registers = 0;
  /// How the table of positions is resized for another size of picture.
  bool antialiases = false;
};

/// The modules of a block that the two families name differently.
struct PatchBlockNames {
  const char *attention_norm, *up, *down, *norm;
};

class PatchEncoder {
 public:
  /// Embeds the patches. `usual_processor` is as for `transformers_pixels`.
  PatchEncoder(Assembly& net, const char* usual_processor, const PatchOptions& options);

  int width() const { return width_; }
  /// A block for `add`, whose feed-forward part has this width.
  EncoderBlock block(int index, int intermediate_size) const;
  void add(EncoderBlock block, int index, const PatchBlockNames& own);
  /// Applies the last normalization.
  Encoded finish() const;

 private:
  /// A weight that no input enters, repeated for each row: (batch, tokens, width). `stored` is its shape in the file.
  Tensor learned_tokens(const std::string& name, const std::string& tensor_name, const Shape& stored) const;
  Tensor positions(const std::vector<int>& patch, const Shape& grid, bool antialiases) const;

  Assembly& net_;
  int width_;
  double epsilon_;
  /// `zeros_` has one for each row.
  Tensor input_, zeros_, x_;
};

/// Some of the tokens, as `x[:, start:stop]`.
Tensor token_range(const Tensor& x, const std::string& name, int start, std::optional<int> stop = {});

}  // namespace lamina::detail
